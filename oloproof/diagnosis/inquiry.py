"""Which new answers a diagnosis still needs, and what those that it has show.

A case is first answered from the passages that it had. If that passes, the failure was chance.
Otherwise, if it lacked a right passage, it is answered from the right ones. Both stop at the first
pass, and are tried more than once only if the generator was seen to vary.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import json, structs

from oloproof.diagnosis.failures import FailedCase
from oloproof.diagnosis.findings import Cause, Fault, Finding
from oloproof.diagnosis.gold import Gold, GoldFinder
from oloproof.diagnosis.tries import Try, tally
from oloproof.masking import mask_json
from oloproof.systems.artifacts import RETRIEVAL, Passage, sole
from oloproof_projections.run.cases import CaseView


def _passages(answer: CaseView) -> list[Passage]:
    retrieval = sole(answer, RETRIEVAL)
    return list(retrieval.candidates) if retrieval else []


def _texts(passages: Sequence[Passage]) -> bytes:
    """As the store would have them."""
    return mask_json(json.encode([(one.doc_id, one.chunk_id, one.text) for one in passages]))


def _obstacle(case: FailedCase) -> Cause | None:
    """Why the case cannot be answered again to any purpose."""
    if case.view.execution and case.view.execution.error:
        return Cause.call_failed
    if not case.criteria:
        return Cause.retrieval_check if case.retrieval_criteria else Cause.not_judged
    if "raw_inputs" in case.view.absent or not (case.retrieval and case.context):
        return Cause.erased
    return None if case.labels else Cause.no_labels


class Inquiry:
    def __init__(
        self, cases: Sequence[FailedCase], finder: GoldFinder, earlier: Iterable[Try], tries: int
    ) -> None:
        self._cases, self._most_tries = {case.id: case for case in cases}, tries
        self.gold = {case.id: finder.of(case) for case in cases if not _obstacle(case)}
        self._controls = {name: list(self._cases[name].replicates) for name in self.gold}
        self._golden: defaultdict[str, list[CaseView]] = defaultdict(list)
        self.runs: set[str] = set()
        """Those whose answers count."""
        standing = list(filter(self.stands, earlier))
        for one in reversed(standing):
            self._recall_text(one)
        self.add(filter(self._had_these_passages, standing))

    def stands(self, one: Try) -> bool:
        name = one.view.scenario.id
        return name in self.gold and one.stands_for(self._cases[name].criteria)

    def _recall_text(self, one: Try) -> None:
        """A corpus that an earlier diagnosis was given need not be named again."""
        gold, passages = self.gold[one.view.scenario.id], _passages(one.view)
        known = {name for p in passages for name in (p.doc_id, f"{p.doc_id}#{p.chunk_id}")}
        if one.is_gold and gold.without_text and known.issuperset(gold.without_text):
            self.gold[one.view.scenario.id] = structs.replace(
                gold, passages=passages, without_text=[]
            )

    def _had_these_passages(self, one: Try) -> bool:
        """Another corpus may since have given other ones. A call that failed records none."""
        if not one.is_gold or (one.view.execution and one.view.execution.error):
            return True
        return _texts(_passages(one.view)) == _texts(self.gold[one.view.scenario.id].passages)

    def add(self, tries: Iterable[Try]) -> None:
        for one in tries:
            answers = self._golden if one.is_gold else self._controls
            answers[one.view.scenario.id].append(one.view)
            self.runs.add(one.run)

    def _tries(self) -> int:
        varies = any(
            again.execution and not again.execution.error and again.execution.output != first.output
            for name, answers in self._controls.items()
            if (first := self._cases[name].view.execution)
            for again in answers
        )
        return self._most_tries if varies else 1

    def owed(self) -> tuple[bool, list[FailedCase]]:
        """The cases to answer next, and whether from the right passages."""
        tries, controls, golden = self._tries(), list[FailedCase](), list[FailedCase]()
        for name in self.gold:
            finding = self._finding(self._cases[name], tries)
            if finding.cause is Cause.unfinished:
                (controls if finding.control.tries < tries else golden).append(self._cases[name])
        return not controls, controls or golden

    def findings(self) -> list[Finding]:
        tries = self._tries()
        return [self._finding(case, tries) for case in self._cases.values()]

    def _finding(self, case: FailedCase, tries: int) -> Finding:
        if obstacle := _obstacle(case):
            stage = Fault.retrieval if obstacle is Cause.retrieval_check else Fault.undetermined
            return Finding(case.id, stage, obstacle, case.criteria or case.retrieval_criteria)
        control, golden = (
            tally(of[case.id], case.criteria) for of in (self._controls, self._golden)
        )
        finding = Finding(
            case.id, Fault.undetermined, Cause.unfinished, case.criteria, control, golden
        )
        stage, cause = _conclusion(finding, self.gold[case.id], tries)
        return structs.replace(finding, stage=stage, cause=cause)


def _conclusion(finding: Finding, gold: Gold, tries: int) -> tuple[Fault, Cause]:
    if finding.control.passed:
        return Fault.unstable, Cause.passed_without if gold.surely_lost else Cause.passed_again
    if gold.without_text:
        return Fault.undetermined, Cause.no_text
    for answers in (finding.control, finding.gold) if gold.lost else (finding.control,):
        if gold.lost and answers.passed:
            return Fault.retrieval, gold.lost
        if answers.tries < tries:
            return Fault.undetermined, Cause.unfinished
        if not answers.failed:
            return Fault.undetermined, Cause.try_failed
    if not gold.is_whole:
        return Fault.undetermined, Cause.part_of_document
    if gold.lost and gold.surely_lost:
        return Fault.both, gold.lost
    return Fault.generation, Cause.wrong_answer
