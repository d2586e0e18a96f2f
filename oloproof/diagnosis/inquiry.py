"""Which new answers a diagnosis still needs, and what those that it has show.

A case is first answered from the passages that it had. If that passes, the failure was chance.
Otherwise, if it lacked a right passage, it is answered from the right ones. Both stop at the first
pass, and are tried more than once only if the generator was seen to vary.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256

from msgspec import json, structs

from oloproof.diagnosis.failures import FailedCase
from oloproof.diagnosis.findings import Cause, Fault, Finding
from oloproof.diagnosis.gold import Gold, GoldFinder
from oloproof.diagnosis.tries import Outcome, Try, tally
from oloproof.masking import mask_json
from oloproof.systems.artifacts import RETRIEVAL, Passage, sole
from oloproof_projections.run.cases import CaseView


def _passages(answer: CaseView) -> list[Passage]:
    retrieval = sole(answer, RETRIEVAL)
    return list(retrieval.candidates) if retrieval else []


def _digest(passages: Sequence[Passage]) -> bytes:
    """Of their texts as the store would have them."""
    texts = json.encode([(one.doc_id, one.chunk_id, one.text) for one in passages])
    return sha256(mask_json(texts)).digest()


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
        self._golden: defaultdict[str, list[Outcome]] = defaultdict(list)
        self.runs: set[str] = set()
        """Those whose answers count."""
        self._take_up(filter(self.stands, earlier))

    def stands(self, one: Try) -> bool:
        name = one.view.scenario.id
        return name in self.gold and one.stands_for(self._cases[name].criteria)

    def _take_up(self, earlier: Iterable[Try]) -> None:
        """An earlier answer from the right passages counts unless a corpus now gives other ones."""
        lacking = {name: gold.without_text for name, gold in self.gold.items() if gold.without_text}
        golden = []
        for one in earlier:
            if not one.is_gold or (one.view.execution and one.view.execution.error):
                self.add([one])  # a call that failed records no passages
                continue
            name, passages = one.view.scenario.id, _passages(one.view)
            known = {key for p in passages for key in (p.doc_id, f"{p.doc_id}#{p.chunk_id}")}
            if name in lacking and known.issuperset(lacking[name]):  # its corpus is not named again
                self.gold[name] = structs.replace(
                    self.gold[name], passages=passages, without_text=[]
                )
            golden.append((name, one.run, _digest(passages), self._outcome(one)))
        for name, run, digest, outcome in golden:
            if digest == _digest(self.gold[name].passages):
                self._golden[name].append(outcome)
                self.runs.add(run)

    def _outcome(self, one: Try) -> Outcome:
        case = self._cases[one.view.scenario.id]
        return Outcome.of(one.view, case.view, case.criteria)

    def add(self, tries: Iterable[Try]) -> None:
        for one in tries:
            answers = self._golden if one.is_gold else self._controls
            answers[one.view.scenario.id].append(self._outcome(one))
            self.runs.add(one.run)

    def _tries(self) -> int:
        varies = any(again.differs for answers in self._controls.values() for again in answers)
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
        control, golden = tally(self._controls[case.id]), tally(self._golden[case.id])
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
