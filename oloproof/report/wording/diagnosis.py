"""What each finding of a diagnosis means, and the step that follows from it."""

from collections.abc import Iterator
from typing import NamedTuple

from oloproof.diagnosis.findings import Calls, Cause, Diagnosis, Fault
from oloproof.report.wording import numbers

_CORPUS = (
    "Name a file or a function that has the documents, with `--corpus`; or give the system a "
    "method `passages_of(doc_id)`, or each label its `text`."
)
_FAILURES = "`oloproof inspect {run} --failures` shows why."
_MEANINGS = {
    Cause.not_retrieved: ("never retrieved", "Look at the index and the query, or raise `depth`."),
    Cause.top_k: ("retrieved, but cut by top_k", "Rank it higher, or raise `top_k`."),
    Cause.token_budget: (
        "retrieved, but cut by the token budget",
        "Raise `token_budget`, or make the passages shorter.",
    ),
    Cause.part_missing: (
        "part of the document was missing",
        "Give the labels a `chunk_id` or `text`, to see whether it was cut or never retrieved.",
    ),
    Cause.retrieval_check: (
        "only a retrieval check failed",
        "Look at the ranking. The answer failed no check.",
    ),
    Cause.wrong_answer: (
        "wrong with the right passages",
        "Look at the prompt and the model, and check the labels.",
    ),
    Cause.passed_again: (
        "passed again with the same passages",
        "Lower the temperature, or measure the variation with `replicates`.",
    ),
    Cause.passed_without: (
        "passed again, though it lacked a right passage",
        "Read the answer. If it is a guess, mend retrieval; if another passage has it, the labels.",
    ),
    Cause.no_labels: ("no relevance labels", "Add `expected.relevant` to the row, and run again."),
    Cause.no_text: ("no text for a right passage", "{ids}" + _CORPUS),
    Cause.part_of_document: (
        "only part of the right document is known",
        "The label names a whole document, and the answer may be in a chunk that no case "
        f"retrieved. {_CORPUS}",
    ),
    Cause.call_failed: ("the call failed", _FAILURES),
    Cause.not_judged: ("an evaluator gave no verdict", _FAILURES),
    Cause.erased: ("its content is erased", "Run again, and diagnose that run."),
    Cause.try_failed: (
        "the new answers erred or got no verdict",
        "`oloproof inspect {run} --case {case}` shows why.",
    ),
    Cause.unfinished: ("not yet answered again", "`oloproof diagnose {run}` does the rest."),
}


class Group(NamedTuple):
    stage: Fault
    words: str
    case_ids: list[str]
    next_step: str


def groups(diagnosis: Diagnosis) -> Iterator[Group]:
    """The cases with one stage and cause."""
    ids = diagnosis.without_text
    named = f"No case retrieved {numbers.some(ids, 5, repr)}. " if ids else ""
    alike: dict[tuple[Fault, Cause], list[str]] = {(s, c): [] for s in Fault for c in Cause}
    for finding in diagnosis.findings:
        alike[finding.stage, finding.cause].append(finding.case_id)
    for (stage, cause), cases in alike.items():
        if cases:
            words, step = _MEANINGS[cause]
            step = step.format(run=diagnosis.run_id[-8:], case=cases[0], ids=named)
            if stage is Fault.both:
                words += ", and wrong even with it"
                step += " Then look at the prompt and the model, and check the labels."
            yield Group(stage, words, cases, step)


def calls_made(calls: Calls) -> str:
    if not (calls.control or calls.gold or calls.judge):
        return "Calls: none."
    return (
        f"Calls: {calls.control + calls.gold:,} to generate ({calls.control:,} from the same "
        f"passages, {calls.gold:,} from the right ones), {calls.judge:,} to judges."
    )
