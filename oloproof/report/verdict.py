"""A gate for a reader who is no statistician: may it be released, why, and what to do next."""

from collections import Counter

from msgspec import Struct

from oloproof.report.terminal import run as run_text
from oloproof.report.terminal.gate import caveats
from oloproof.report.views import View
from oloproof_events.policy import Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_projections.gate.reasons import MEANINGS

STATE_NAMES = {
    State.FAIL: "Failed",
    State.MANUAL_REVIEW: "Needs review",
    State.INSUFFICIENT_EVIDENCE: "Not enough evidence",
    State.PASS: "Passed",
}
"""The gravest first."""

_TALLIES = {
    State.FAIL: "failed",
    State.MANUAL_REVIEW: "must be decided by a person",
    State.INSUFFICIENT_EVIDENCE: "could not be settled by this evidence",
    State.PASS: "passed",
}
_BLOCKED = {
    1: ("fail", "Do not release: the evidence shows a failure"),
    3: ("unsure", "Do not release yet: there is not enough evidence"),
    4: ("review", "Do not release yet: a person must decide"),
    5: ("unsure", "Do not release yet: a run did not finish"),
}
_UNVERIFIED = {
    Reason.workspace_cannot_decide: "Do not release yet: the workspace cannot decide",
    Reason.execution_not_verified: "Do not release yet: no registered runner signed this run",
}
"""More evidence would not lift these blocks."""


class Conclusion(Struct, frozen=True):
    tone: str
    """pass, fail, unsure, review or none."""
    headline: str
    because: str
    next_steps: list[str]
    notes: list[str]


def _tally(gate: Gate) -> str:
    states, rules = Counter(d.state for d in gate.decisions), len(gate.decisions)
    parts = [(states[state], words) for state, words in _TALLIES.items() if states[state]]
    if len(parts) == 1:
        subject = {1: "The one rule", 2: "Both rules"}.get(rules, f"All {rules} rules")
        return f"{subject} {parts[0][1]}."
    listed = [f"{count} {words}" for count, words in parts]
    return f"Of {rules} rules, {', '.join(listed[:-1])} and {listed[-1]}." if parts else ""


def _notes(view: View) -> list[str]:
    whose = ("Candidate: ", "Baseline: ") if view.is_comparison else ("",)
    runs = zip(whose, view.runs, strict=False)
    found = view.notes + [name + note for name, run in runs for note in run_text.notes(run)]
    if view.gate and view.runs and (skipped := len(view.policy.rules) - len(view.gate.decisions)):
        found.append(f"The policy has {skipped} more rule(s), which `oloproof compare` decides.")
    return found


def _blocked(gate: Gate) -> tuple[str, str]:
    tone, headline = _BLOCKED.get(gate.exit_code, _BLOCKED[3])
    reasons = {*gate.reasons, *(reason for d in gate.decisions for reason in d.reasons)}
    instead = (words for reason, words in _UNVERIFIED.items() if reason in reasons)
    return tone, next(instead, headline) if gate.exit_code == 3 else headline


def verdict(view: View) -> Conclusion:
    gate = view.gate
    if gate is None:
        if any(run.partial for run in view.runs):
            why, step = MEANINGS[Reason.partial_run]
        else:
            kind = "a comparison" if view.is_comparison else "a run"
            why = f"These are measurements alone: the policy has no rule for {kind}."
            step = "Add a rule to `release.yaml`."
        return Conclusion("none", "Nothing was decided", why, [step], _notes(view))
    unsettled = [d for d in gate.decisions if d.state is not State.PASS]
    unsettled.sort(key=lambda d: (d.release_action is not Action.BLOCK, gravity(d)))
    if gate.release_action is Action.BLOCK:
        tone, headline = _blocked(gate)
    elif unsettled:
        tone, headline = "unsure", "The policy allows release, but not every rule passed"
    else:
        subject = "comparison" if view.is_comparison else "evidence"
        tone, headline = "pass", f"The {subject} supports release"
    reasons = [*gate.reasons, *(d.reasons[0] for d in unsettled if d.reasons)]
    steps = dict.fromkeys(view.addressed(MEANINGS[reason].next_step) for reason in reasons)
    because = [_tally(gate), *(MEANINGS[reason].sentence for reason in gate.reasons)]
    if any(Reason.no_observations in d.reasons for d in unsettled):
        because.append("A rule checked nothing, since no case was observed for it.")
    return Conclusion(tone, headline, " ".join(because).strip(), list(steps), _notes(view))


def gravity(decision: Decision) -> int:
    return list(STATE_NAMES).index(decision.state)


def gravest_first(view: View) -> list[tuple[Rule, Decision, Metric]]:
    return sorted(view.rulings, key=lambda ruling: gravity(ruling[1]))


def grounds(view: View, rule: Rule, decision: Decision, metric: Metric) -> list[str]:
    """Why a rule is in its state, as sentences. What to do about it is in the verdict."""
    sentences = [MEANINGS[reason].sentence for reason in decision.reasons]
    sentences += [words for words in caveats(decision, metric) if words not in sentences]
    if decision.state is not State.PASS and decision.release_action is not Action.BLOCK:
        sentences.append("The policy does not block on this.")
    if advice := view.advice.get(rule.id):
        sentences.append(advice[0].upper() + advice[1:].rstrip(".") + ".")
    return [view.addressed(words) for words in sentences]
