"""Judges that write out a verdict and a reason."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from msgspec import Meta, structs

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError, within
from oloproof.evaluators.base import ExecutedCase, Setup, Unreadable, Verdict
from oloproof.evaluators.judges import prompts
from oloproof.evaluators.judges.base import ChatJudge
from oloproof.evaluators.judges.files import Attachments
from oloproof.evaluators.judges.reads import passages, sole_artifact
from oloproof.files.text import read_text
from oloproof.masking import without_credentials
from oloproof.settings.section import Positive
from oloproof.systems.artifacts import CITATIONS, CONTEXT

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Tally

_KEPT_CHARACTERS = 2000


class TextJudge(ChatJudge, frozen=True, kw_only=True, dict=True):
    rubric_text: str | None = None
    rubric_file: str | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Positive | None = None

    TASK: ClassVar[str]
    PROMPT: ClassVar[str] = prompts.VERDICT
    SUBJECT: ClassVar[str] = "what passes"
    """What the rubric must say."""
    DEFAULT_RUBRIC: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        if self.rubric_text is not None and self.rubric_file is not None:
            raise ConfigError("give `rubric_text` or `rubric_file`, not both.", "rubric_file")
        if self.rubric_text is None and self.rubric_file is None and not self.DEFAULT_RUBRIC:
            raise ConfigError(f"say {self.SUBJECT}, in `rubric_text` or in a `rubric_file`.")

    def resolved(self, setup: Setup) -> Self:
        """Line ends and outer blanks are dropped, so a checkout on Windows has the same judge."""
        rubric = self.DEFAULT_RUBRIC if self.rubric_text is None else self.rubric_text
        with within("rubric_text" if self.rubric_file is None else "rubric_file"):
            if self.rubric_file is not None:
                rubric = read_text(setup.root / self.rubric_file, 1)
            if not rubric or rubric.isspace():
                raise ConfigError(f"the rubric is blank. Say {self.SUBJECT}.")
        rubric = rubric.replace("\r\n", "\n").strip()
        return structs.replace(super().resolved(setup), rubric_text=rubric, rubric_file=None)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"prompt": [self.TASK, self.PROMPT, prompts.REMINDER]}

    @property
    def wording(self) -> str:
        return self.rubric_text or ""

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        shown = Attachments(self.shown(case), case.read_file)
        passed, why = yield from self.consult(chat, shown, prompts.PASS_FAIL, tally)
        return Verdict(passed=passed, explanation=why)

    def consult(
        self, chat: "Chat", shown: Attachments, form: prompts.ReplyForm, tally: "Tally"
    ) -> Steps[tuple[Any, Any]]:
        """The model's verdict and its explanation.

        An unreadable reply gets one more try, with a reminder and a schema.
        """
        from oloproof.evaluators.judges.replies import read_verdict
        from oloproof.models.chat import Question

        material = prompts.fenced(shown.parts)
        prompt = self.PROMPT.format(
            task=self.TASK + self.parts_note, rubric=self.wording, material=material
        )
        for reminder, schema in (("", None), (prompts.REMINDER, form.schema)):
            text = without_credentials(prompt) + reminder
            question = Question(
                prompt=text,
                messages=shown.messages(text),
                temperature=self.temperature,
                max_tokens=self.max_tokens,
                schema=schema,
            )
            answer = yield from chat.ask(question, tally)
            shown.check_seen(answer.text)
            try:
                verdict, rationale = read_verdict(answer.text, material, form)
            except Unreadable as error:
                said = without_credentials(answer.text)[:_KEPT_CHARACTERS]
                fault = f"asked twice, the judge's reply {error}: {said}"
                continue
            rationale = rationale and without_credentials(rationale)
            why = {"rationale": rationale, "sent": answer.sent} if answer.sent else rationale
            return verdict, why
        raise Unreadable(fault.removesuffix(": "))


class RubricJudge(TextJudge, frozen=True, kw_only=True, dict=True, tag="rubric_judge"):
    """A model reads the input, the reference and the output, and holds them to your rubric."""

    TASK: ClassVar[str] = prompts.RUBRIC


class PassageJudge(TextJudge, frozen=True, kw_only=True, dict=True):
    """With no passage to check against, a case fails and the model is not asked."""

    KINDS: ClassVar[tuple[str, ...]] = (CONTEXT,)

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return *self.KINDS, *super().artifact_kinds

    def read(self, case: ExecutedCase) -> Any:
        contexts = [
            [[item["doc_id"], item["chunk_id"], item["text"]] for item in context["items"]]
            for context in case.artifacts(CONTEXT)
        ]
        others = [case.artifacts(kind) for kind in self.KINDS if kind != CONTEXT]
        added = [self.parts_read(case)] if self.reads else []
        return [case.scenario.input, case.output, contexts, others, *added]

    def shown_by_type(self, case: ExecutedCase) -> dict[str, Any]:
        given = passages(case.execution.artifacts)
        return {"input": case.scenario.input, "passages": given, "output": case.output}

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        if not any(passage["text"].strip() for passage in passages(case.execution.artifacts)):
            return Verdict(passed=False, explanation="The context is empty, so it backs nothing.")
        return (yield from super().ask(chat, case, tally))


class GroundednessJudge(
    PassageJudge, frozen=True, kw_only=True, dict=True, tag="groundedness_judge"
):
    """Whether the passages that the generator was given back every claim in the output."""

    TASK: ClassVar[str] = prompts.GROUNDEDNESS
    DEFAULT_RUBRIC: ClassVar[str | None] = prompts.GROUNDEDNESS_RUBRIC

    @property
    def default_criterion(self) -> str:
        return "groundedness"


class CitationSupportJudge(
    PassageJudge, frozen=True, kw_only=True, dict=True, tag="citation_support_judge"
):
    """Whether each cited passage is in the context, and backs what it is cited for."""

    TASK: ClassVar[str] = prompts.CITATION_SUPPORT
    DEFAULT_RUBRIC: ClassVar[str | None] = prompts.CITATION_SUPPORT_RUBRIC
    KINDS: ClassVar[tuple[str, ...]] = (CONTEXT, CITATIONS)

    @property
    def default_criterion(self) -> str:
        return "citation_support"

    def shown_by_type(self, case: ExecutedCase) -> dict[str, Any]:
        cited = sole_artifact(case.execution.artifacts, CITATIONS)["ids"]
        return super().shown_by_type(case) | {"citations": cited}
