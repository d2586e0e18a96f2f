"""What a resumed run takes over: every finished result, errors included, cacheable or not."""

import threading

from msgspec import json

from oloproof.cache.changes import change_since_stop
from oloproof.cache.dependencies import recorded
from oloproof.cache.lookup import Hit, fetch
from oloproof.cache.tracking.tracker import Tracker
from oloproof.calls.steps import Failure
from oloproof.engine.setup.suite import Suite
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.signing import KEY_VARIABLE, signers
from oloproof_events.content import SALT_BYTES, Content
from oloproof_events.event import refs
from oloproof_events.run import CaseExecuted, CaseJudged, EvaluatorInfo, RunStarted, Source
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

_SETTINGS = ("metrics", "replicates", "slices", "min_slice_support")
_STAND_INS: dict[Category, object] = {
    Category.error_detail: Failure("Withheld", "the details were withheld"),
    Category.judge_rationales: None,
    Category.artifacts: {},
    Category.span_names: [],
}
"""What an inherited result is read with in place of content that nothing will be judged on."""


def resumable(store: ProjectStore, name: str) -> RunState:
    state = store.fold(name)
    if not state.sealed:
        raise ConfigError(f"{state.run} is still running.")
    if diagnosed := state.started.diagnoses:
        raise ConfigError(
            f"{state.run} is part of a diagnosis. `oloproof diagnose {diagnosed.run}` finishes it."
        )
    if state.started.part:
        raise ConfigError(f"{state.run} is a part of a suite. Run that part again instead.")
    if state.refused:
        raise ConfigError(f"An error stopped {state.run} with nothing owed. Mend it and run again.")
    if not state.partial:
        raise ConfigError(
            f"{state.run} is complete, so nothing is owed. `oloproof gate` decides it."
        )
    if state.started.against:
        raise ConfigError(
            f"{state.run} only judged pairs. `oloproof prefer` again judges the rest."
        )
    if store.journal.runs[state.run].opened.imported or not state.started.system.was_called:
        raise ConfigError(f"{state.run} was made elsewhere. Resume it there, or run again here.")
    return state


class ResumedWork:
    """The stopped run and those that it resumed in turn, which it may not have copied yet."""

    def __init__(self, store: ProjectStore, parent: RunState) -> None:
        self._pages, self._lock = Pages(store), threading.Lock()
        self._runs, self._store = [parent], store
        while (earlier := self._runs[-1].started.resumes) and earlier.run in store.journal.runs:
            self._runs.append(store.fold(earlier.run))

    def require_signed_by(self, key: bytes) -> None:
        """Or the new signature would vouch for work that anyone could have written."""
        for run in self._runs:
            if key not in signers(run, self._store.evidence(run.run).signatures):
                raise ConfigError(
                    f"{run.run} is not signed by the key in {KEY_VARIABLE}, so a signed run cannot "
                    "take over its work. Start afresh with `oloproof run`, or unset the variable."
                )

    def _fetch(self, run: str, seq: int) -> Hit | None:
        """A job's earlier lease comes back with only the content that `egress` let out."""
        if hit := fetch(self._pages, run, seq):
            return hit
        event, content = self._pages.event(run, seq)
        spare = _STAND_INS.keys() & self._store.journal.runs[run].withheld
        if Category.artifacts not in spare:  # evaluators read them, and the names in them
            spare.discard(Category.span_names)
        absent = [ref for ref in refs(event) if ref.digest not in content]
        if not isinstance(event, CaseExecuted | CaseJudged) or any(
            ref.category not in spare for ref in absent
        ):
            return None
        present = Content({r.digest: content[r.digest] for r in refs(event) if r not in absent})
        for ref in absent:
            present[ref.digest] = bytes(SALT_BYTES) + json.encode(_STAND_INS[ref.category])
        return Hit(event, present, list(present.values()), Source(run, seq))

    def adopt(self, started: RunStarted, suite: Suite, tracker: Tracker) -> None:
        """Refuse, saying what changed, unless the new run is the same experiment."""
        parent = self._runs[0]
        before = parent.started
        if started.rejudges:
            return
        if before.key_id != started.key_id:
            changes = ["the project key changed"]
        else:
            changes = [
                f"`{n}` changed" for n in _SETTINGS if getattr(before, n) != getattr(started, n)
            ]
            if len(before.evaluators) != len(started.evaluators) or not all(
                map(_same_evaluator, before.evaluators, started.evaluators)
            ):
                changes.append("`evaluators` changed")
            if before.system != started.system:
                changes.append("the system's version or declaration changed")
            prints = [suite.fingerprint(case) for case in range(len(suite))]
            known = parent.case_numbers
            differing = [
                suite.ids[c] for c, one in enumerate(prints) if one not in known
            ] or sorted(parent.ids[known[one]] for one in known.keys() - prints)
            if differing:
                changes.append(
                    f"the dataset changed (in {len(differing)} case(s), such as {differing[0]})"
                )
        for run in self._runs:
            used = recorded(self._pages, run.run, run.dependencies_at)
            if not changes and (change := change_since_stop(used, tracker)):
                changes.append(change)
            for dependency in used or ():
                tracker.record.note(dependency)
        if changes:
            raise ConfigError(
                f"{parent.run} cannot be resumed: {'; '.join(changes)}. Undo that, or start afresh "
                "with `oloproof run`, which reuses whatever still stands."
            )

    def results(self, fingerprint: bytes, replicate: int) -> tuple[Hit | None, dict[str, Hit]]:
        """The unit's execution, and by evaluator version the verdicts on that execution."""
        execution, verdicts = None, {}
        with self._lock:
            for run in self._runs:
                unit = run.case_numbers[fingerprint] * run.started.replicates + replicate
                hit = self._fetch(run.run, run.executed_at[unit]) if run.calls[unit] else None
                execution = execution or hit
                if not (hit and execution and _output(hit) == _output(execution)):
                    continue
                for info, column in zip(run.started.evaluators, run.verdicts, strict=True):
                    seq = column.seqs[unit]
                    if seq and info.version not in verdicts and (said := self._fetch(run.run, seq)):
                        verdicts[info.version] = said
        return execution, verdicts


def _output(hit: Hit) -> object:
    return hit.event.output if isinstance(hit.event, CaseExecuted) else None


def _same_evaluator(before: EvaluatorInfo, now: EvaluatorInfo) -> bool:
    return now.is_same_as(before) and now.on_execution_error == before.on_execution_error
