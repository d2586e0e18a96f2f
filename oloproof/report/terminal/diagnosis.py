"""A diagnosis, for the terminal."""

from oloproof.diagnosis.findings import Diagnosis
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.costs import show_costs
from oloproof.report.wording.diagnosis import calls_made, groups

_EXAMPLES = 3


def show_diagnosis(out: Terminal, diagnosis: Diagnosis) -> None:
    run, findings = diagnosis.run_id, diagnosis.findings
    if not findings:
        out.prose(f"No case of {run} failed, so there is nothing to diagnose.")
        return
    counts = ", ".join(f"{count:,} {stage}" for stage, count in diagnosis.counts.items() if count)
    out.prose(f"Diagnosis of {run}")
    out.prose(f"{len(findings):,} of {diagnosis.cases:,} cases failed: {counts}")
    alike = list(groups(diagnosis))
    out.table(
        ["Stage", "Cases", "Finding", "Such as"],
        [
            [one.stage, f"{len(one.case_ids):,}", one.words, ", ".join(one.case_ids[:_EXAMPLES])]
            for one in alike
        ],
    )
    out.line("Next:")
    for group in sorted(alike, key=lambda one: -len(one.case_ids)):
        out.prose(f"{group.words.capitalize()} ({len(group.case_ids):,}). {group.next_step}", 2)
    out.prose(calls_made(diagnosis.calls))
    show_costs(out, diagnosis.cost)
    if diagnosis.runs:
        case = max(findings, key=lambda one: (bool(one.gold.passed), one.control.tries)).case_id
        out.prose(f"`oloproof inspect {run[-8:]} --case {case}` shows a case's new answers.")
