"""A gate for a reader who is no statistician: may it be released, why, and what to do next."""

from collections import Counter

from msgspec import Struct, structs

from oloproof.report.rows import Explanation, RuleRow
from oloproof.report.wording.signoff import Signoff
from oloproof_events.results import Gate
from oloproof_events.vocabulary import Action, Reason, State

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
_OTHER_BLOCKS = {
    Reason.workspace_cannot_decide: "Do not release yet: the workspace cannot decide",
    Reason.execution_not_verified: "Do not release yet: no registered runner signed this run",
    Reason.stale_run: "Do not release yet: the project has changed since this run",
}
"""Headlines for the blocks with exit code 3 that more evidence would not lift."""


class Conclusion(Struct, frozen=True):
    tone: str
    """pass, fail, unsure, review or none."""
    headline: str
    because: str
    next_steps: list[str]


def gate_line(gate: Gate) -> str:
    return f"Gate: {gate.release_action} (exit {gate.exit_code})"


def gravity(row: RuleRow) -> int:
    """A sort key that puts the gravest state first."""
    return list(STATE_NAMES).index(row.decision.state)


def _tally(gate: Gate) -> str:
    states, rules = Counter(d.state for d in gate.decisions), len(gate.decisions)
    parts = [(states[state], words) for state, words in _TALLIES.items() if states[state]]
    if len(parts) == 1:
        subject = {1: "The one rule", 2: "Both rules"}.get(rules, f"All {rules} rules")
        return f"{subject} {parts[0][1]}."
    listed = [f"{count} {words}" for count, words in parts]
    return f"Of {rules} rules, {', '.join(listed[:-1])} and {listed[-1]}." if parts else ""


def _blocked(gate: Gate) -> tuple[str, str]:
    tone, headline = _BLOCKED.get(gate.exit_code, _BLOCKED[3])
    reasons = {*gate.reasons, *(reason for d in gate.decisions for reason in d.reasons)}
    instead = (words for reason, words in _OTHER_BLOCKS.items() if reason in reasons)
    return tone, next(instead, headline) if gate.exit_code == 3 else headline


def undecided(blocks: Explanation, step: str | None, *, compares: bool) -> Conclusion:
    """For a run or a comparison that has no gate."""
    if step and not blocks.reasons:
        return Conclusion("none", "Nothing was decided", "These are measurements alone.", [step])
    subject = "a comparison" if compares else "a run"
    no_rule = f"These are measurements alone: the policy has no rule for {subject}."
    steps = blocks.next_steps or ["Add a rule to `release.yaml`."]
    return Conclusion("none", "Nothing was decided", " ".join(blocks.reasons) or no_rule, steps)


def conclude(gate: Gate, rules: list[RuleRow], blocks: Explanation) -> Conclusion:
    """`blocks` explains the gate's own reasons."""
    unsettled = [row for row in rules if row.decision.state is not State.PASS]
    unsettled.sort(key=lambda row: (row.decision.release_action is not Action.BLOCK, gravity(row)))
    if gate.release_action is Action.BLOCK:
        tone, headline = _blocked(gate)
    elif unsettled:
        tone, headline = "unsure", "The policy allows release, but not every rule passed"
    else:
        subject = "comparison" if all(row.rule.compares for row in rules) else "evidence"
        tone, headline = "pass", f"The {subject} supports release"
    because = [_tally(gate), *blocks.reasons]
    if any(Reason.no_observations in row.decision.reasons for row in unsettled):
        because.append("A rule checked nothing, since no case was observed for it.")
    explained = [blocks, *(row.explanation for row in (*unsettled, *rules))]
    steps = dict.fromkeys(step for one in explained for step in one.next_steps)
    return Conclusion(tone, headline, " ".join(because).strip(), list(steps))


def signed_off(conclusion: Conclusion, signoff: Signoff) -> Conclusion:
    """It is never worded as a pass. What would mend the rules is still worth saying."""
    headline = "Signed off to ship, although the evidence does not support release"
    because = f"{conclusion.because} It was signed off by {signoff.signers}."
    return Conclusion("review", headline, because, conclusion.next_steps)


def marked_stale(conclusion: Conclusion) -> Conclusion:
    """A stale pass is not shown as a pass, since it says nothing of the project as it is now."""
    if conclusion.tone == "pass":
        headline = "STALE: this run passed, but the project has changed since"
        steps = [*conclusion.next_steps, "Decide the project as it is now with `oloproof run`."]
        return Conclusion("unsure", headline, conclusion.because, steps)
    return structs.replace(conclusion, headline=f"STALE. {conclusion.headline}")
