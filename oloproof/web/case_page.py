"""One case in full, as a tree of panels that explorer.js draws."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from oloproof.report.cases.artifacts import ENDINGS, passage_name
from oloproof.report.cases.exhibits import data_address
from oloproof.report.cases.losses import WORDS, Stage, places, relevant_labels
from oloproof.report.cases.model_calls import answer_parts, call_heading, sent
from oloproof.report.cases.view import ArtifactBlock, CaseSheet, JudgmentRow, NoOutput, Tag, telling
from oloproof.report.wording.text import printable
from oloproof.systems.artifacts import (
    TYPED,
    AgentStep,
    AgentTrajectory,
    Context,
    ContextItem,
    Passage,
    Retrieval,
)
from oloproof.systems.relevance import first_relevant
from oloproof.web.differences import Marked, shown
from oloproof_events.media import FILE
from oloproof_events.model_calls import ModelCallStatus
from oloproof_projections.journal.labels import CaseNote
from oloproof_projections.run.cases import shown_as
from oloproof_projections.run.conversation import CONVERSATION, Conversation
from oloproof_projections.run.media import StoredFile
from oloproof_projections.run.model_calls import ModelCallView

_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*")
"""SVG is left out, since it can hold script."""

_BRIEF = 1000
"""Under a tighter limit on values, media and the requests of model calls are left out."""

_MEDIA_ALLOWANCE = 110
"""A file may have this many times the bytes that a value may have characters."""


class Panel(Struct, frozen=True, omit_defaults=True):
    """A titled part of a page. Its `kind` is a class in explorer.css."""

    title: str = ""
    kind: str = ""
    tone: str = ""
    facts: str = ""
    tags: Sequence[Tag] = []
    text: Marked = []
    media: str = ""
    """A `data:` address of a type that can hold no script."""
    children: Sequence["Panel"] = []
    folded: bool | None = None
    """Whether it starts closed. None is a panel that does not fold."""

    def __post_init__(self) -> None:
        for field in ("title", "facts"):
            if not (words := getattr(self, field)).isprintable():
                structs.force_setattr(self, field, printable(words))


def _facts(*facts: object) -> str:
    return " · ".join(map(str, filter(None, facts)))


def _is_conversation(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(one, dict) and "role" in one for one in value)


class CasePanels:
    """`limit` is the most characters of one value that are shown."""

    def __init__(self, limit: int) -> None:
        self._limit, self._is_brief = limit, limit < _BRIEF
        self._media_bytes = 0 if self._is_brief else limit * _MEDIA_ALLOWANCE

    def page(
        self,
        titles: Sequence[str],
        tags: Sequence[Sequence[Tag]],
        runs: Sequence[Sequence[CaseSheet]],
        people: Sequence[CaseNote],
        pair_verdicts: Sequence[JudgmentRow],
    ) -> list[Panel]:
        """`runs` holds each run's replicates. Two runs are marked against each other."""
        first = telling(runs[0])
        given = [
            self._value(name.capitalize(), value, *self._against_expected(name, first))
            for name, value in first.given.items()
            if name != "metadata"
        ]
        given += map(self._file, first.files)
        sides = []
        for number, (title, sheets) in enumerate(zip(titles, runs, strict=True)):
            other = runs[1 - number] if len(runs) == 2 else ()
            tries = self._replicates(sheets, telling(other) if other else None)
            sides.append(Panel(title, "side", tags=tags[number], children=tries))
        panels = [Panel(kind="given", children=given), Panel(kind="sides", children=sides)]
        if pair_verdicts:
            verdicts = list(map(self._verdict, pair_verdicts))
            panels.insert(1, Panel("Which is better", children=verdicts))
        if people:
            panels.append(Panel("What people said", children=list(map(self._note, people))))
        if "metadata" in first.given:
            panels.append(self._value("Metadata", first.given["metadata"]))
        if first.case.absent:
            away = ", ".join(category.replace("_", " ") for category in first.case.absent)
            panels.append(Panel(facts=f"Withheld or erased: {away}"))
        return panels

    @staticmethod
    def _against_expected(name: str, sheet: CaseSheet) -> list[Any]:
        return [sheet.output] * (name == "expected" and sheet.case.failed and not sheet.no_output)

    def _text(self, value: Any, *others: Any) -> Marked:
        return [] if value is None else shown(value, self._limit, *others)

    def _value(self, title: str, value: Any, *others: Any) -> Panel:
        """Messages are drawn as turns, and an inline image as itself."""
        images: list[Panel] = []
        turns: list[Panel] = []

        def without_media(part: Any) -> Any:
            if isinstance(part, str) and _IMAGE.fullmatch(part) and len(part) < self._media_bytes:
                images.append(Panel(media=part))
                return f"(image {len(images)})"
            if _is_conversation(part):
                turns.extend(map(self._turn, part))
                return f"({len(part)} messages)"
            if isinstance(part, dict) and isinstance(part.get(FILE), str):
                return f"(file {part[FILE]})"
            if isinstance(part, dict):
                return {key: without_media(child) for key, child in part.items()}
            return list(map(without_media, part)) if isinstance(part, list) else part

        rest = without_media(value)
        text = [] if _is_conversation(value) else shown(rest, self._limit, *others)
        return Panel(title, title.lower(), text=text, children=[*turns, *images])

    def _file(self, file: StoredFile) -> Panel:
        if file.data is None:
            return Panel(file.name, facts=NoOutput.absent.value)
        if len(file.data) > self._media_bytes:
            return Panel(file.name, facts=f"{len(file.data):,} bytes, too large to show here")
        return Panel(file.name, media=data_address(file))

    def _conversation(self, conversation: Conversation) -> Panel:
        children = []
        for number, turn in enumerate(conversation.turns, 1):
            user = f"{number}. {'simulated user' if turn.simulated else 'user'}"
            for title, said in ((user, turn.user), ("reply", turn.reply)):
                children.append(structs.replace(self._value("", said), title=title, kind="step"))
        if conversation.error:
            children.append(Panel("Error", "error", text=self._text(conversation.error)))
        facts = ENDINGS[conversation.ended]
        return Panel("Conversation", facts=facts, children=children, folded=False)

    def _turn(self, message: dict[str, Any]) -> Panel:
        said = {key: value for key, value in message.items() if key != "role" and value}
        panel = self._value("", said["content"] if said.keys() == {"content"} else said)
        return structs.replace(panel, title=str(message["role"]), kind="step")

    def _note(self, note: CaseNote) -> Panel:
        tone = note.answer if note.answer in ("pass", "fail") else ""
        facts = _facts(
            f"{note.criterion}: {note.answer}", note.replicate and f"replicate {note.replicate}"
        )
        return Panel(note.by, "step", tone, facts, text=self._text(note.text or None))

    def _replicates(self, sheets: Sequence[CaseSheet], other: CaseSheet | None) -> list[Panel]:
        if len(sheets) == 1:
            return list(self._execution(sheets[0], other))
        return [
            Panel(
                f"Replicate {sheet.case.replicate}",
                "step",
                "fail" if sheet.case.failed else "pass",
                _facts(
                    "did not pass" if sheet.case.failed else "no failure",
                    *(f"{r.criterion} {r.verdict}" for r in sheet.judgments if r.tone == "none"),
                ),
                children=list(self._execution(sheet, other)),
                folded=sheet is not telling(sheets),
            )
            for sheet in sheets
        ]

    def _execution(self, sheet: CaseSheet, other: CaseSheet | None) -> Iterator[Panel]:
        if sheet.error:
            yield Panel("Error", "error", facts=sheet.call, text=self._text(sheet.error))
            if sheet.raised and sheet.raised.traceback:
                text = self._text(sheet.raised.traceback.rstrip())
                yield Panel("Traceback", "code", facts=sheet.raised.place or "", text=text)
        elif sheet.no_output:
            yield Panel("Output", facts=sheet.no_output.value)
        else:
            against = [other.output] if other and not other.no_output else []
            if sheet.case.failed and "expected" in sheet.given:
                against.append(sheet.given["expected"])
            yield structs.replace(self._value("Output", sheet.output, *against), facts=sheet.call)
        if rival := sheet.baseline_answer:
            yield self._value("The baseline's output", rival[0], sheet.output)
        verdicts = list(map(self._verdict, sorted(sheet.judgments, key=lambda r: not r.is_problem)))
        if sheet.no_output not in (NoOutput.unrun, NoOutput.error):
            verdicts += [Panel(name, "step", "none", "not judged") for name in sheet.unjudged]
        if sheet.loss and sheet.loss.stage is not Stage.retrieved:
            verdicts.append(Panel("Relevant passage", "step", "unsure", str(sheet.loss)))
        for step, words in sheet.wrong_arguments.items():
            verdicts.append(Panel(f"Step {step}", "step", "fail", text=self._text(words)))
        if verdicts:
            yield Panel("Verdicts", children=verdicts)
        for artifact in sorted(sheet.artifacts, key=lambda one: one.kind != CONVERSATION):
            yield self._artifact(sheet, artifact)
        if calls := sheet.model_calls:
            numbered = [self._model_call(*pair) for pair in enumerate(calls, 1)]
            yield Panel("Model calls", children=numbered, folded=False)

    def _verdict(self, row: JudgmentRow) -> Panel:
        why = self._text(row.judgment.explanation)
        return Panel(
            row.criterion,
            "step",
            row.tone,
            row.verdict.replace("_", " "),
            text=self._text(row.error),
            children=[Panel(text=why)] if why else [],
        )

    def _model_call(self, number: int, call: ModelCallView) -> Panel:
        """An agent sends its whole history each time, so only the last message starts open."""
        said = sent(call.request) if call.request and not self._is_brief else None
        children = []
        if isinstance(said, list) and len(said) > 1:
            earlier = self._value("Earlier messages", said[:-1])
            children, said = [structs.replace(earlier, folded=True)], said[-1:]
        if said:
            children.append(self._value("", said))
        if answer := "\n".join(answer_parts(call)):
            children.append(Panel("reply", "step", text=self._text(answer)))
        tone = "" if call.status is ModelCallStatus.OK else "unsure"
        return Panel(f"Call {number}", "step", tone, call_heading(call), children=children)

    def _artifact(self, sheet: CaseSheet, artifact: ArtifactBlock) -> Panel:
        kind, payload = artifact.kind, artifact.payload
        match shown_as(TYPED[kind], payload, None) if kind in TYPED else None:
            case Retrieval() as retrieval:
                return self._retrieval(sheet, retrieval)
            case Context() as context:
                return self._context(sheet, context)
            case AgentTrajectory() as trajectory:
                return self._trajectory(sheet, trajectory)
        if kind == CONVERSATION and (talk := shown_as(Conversation, payload, None)):
            return self._conversation(talk)
        if artifact.lines:
            title, _, facts = artifact.lines[0].partition(": ")
            return Panel(title.capitalize(), facts=facts)
        return structs.replace(self._value("", payload), title=kind, folded=False)

    def _passage(
        self, sheet: CaseSheet, passage: Passage | ContextItem, rank: str, *facts: object
    ) -> Panel:
        relevant = first_relevant(relevant_labels(sheet.case), [structs.asdict(passage)])
        return Panel(
            rank + passage_name(passage),
            "step",
            "pass" if relevant else "",
            _facts("relevant" if relevant else None, *facts),
            text=self._text(passage.text),
        )

    def _retrieval(self, sheet: CaseSheet, retrieval: Retrieval) -> Panel:
        known = relevant_labels(sheet.case)
        children = [
            Panel(passage_name(label), "step", "fail", "relevant, but not retrieved")
            for label, place in zip(known, places(known, retrieval.candidates), strict=True)
            if place == 0
        ]
        for rank, passage in enumerate(retrieval.candidates, 1):
            score = passage.score is not None and f"score {passage.score:.4g}"
            children.append(self._passage(sheet, passage, f"{rank}. ", score))
        facts = f"{len(retrieval.candidates)} of {retrieval.depth} asked for"
        query = self._text(retrieval.query)
        return Panel("Retrieved passages", facts=facts, text=query, children=children, folded=False)

    def _context(self, sheet: CaseSheet, context: Context) -> Panel:
        children = [
            self._passage(sheet, item, "", item.tokens and f"{item.tokens} tokens")
            for item in context.items
        ]
        children += [self._passage(sheet, d, "", WORDS[Stage(d.reason)]) for d in context.dropped]
        budget = context.token_budget and f"budget {context.token_budget} tokens"
        facts = _facts(f"{len(context.items)} kept", f"{len(context.dropped)} dropped", budget)
        return Panel("Context", facts=facts, children=children, folded=True)

    def _step(self, step: AgentStep, is_wrong: bool) -> Panel:
        fields = ("arguments", "result", "error", "metadata")
        values = {name: getattr(step, name) for name in fields}
        values = {name: value for name, value in values.items() if value not in (None, {})}
        kind = step.kind.replace("_", " ")
        return Panel(
            f"{step.index}. {step.tool_name or kind}",
            "step",
            "fail" if is_wrong or step.error else "",
            _facts(
                step.tool_name and kind,
                step.agent,
                step.to_agent and f"to {step.to_agent}",
                step.latency_ms and f"{step.latency_ms:,.0f} ms",
            ),
            text=self._text(values or None),
        )

    def _trajectory(self, sheet: CaseSheet, trajectory: AgentTrajectory) -> Panel:
        children = [self._step(one, one.index in sheet.wrong_arguments) for one in trajectory.steps]
        children += [
            Panel(
                f"Constraint {check.name}",
                "step",
                "pass" if check.passed else "fail",
                _facts(
                    "held" if check.passed else "broken",
                    check.step_index and f"step {check.step_index}",
                ),
                text=self._text(check.detail),
            )
            for check in trajectory.constraints
        ]
        facts = _facts(
            trajectory.terminal_status != "unknown" and f"ended in {trajectory.terminal_status}",
            trajectory.truncated and "truncated",
        )
        return Panel("Steps", facts=facts, children=children, folded=False)
