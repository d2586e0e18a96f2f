"""Who has signed a blocked run off in a workspace, and how every output says so."""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum, auto

from oloproof.report.rows import RuleRow
from oloproof_events.results import Result

NEEDED = 2
ERASED = "(erased)"


class Lapse(StrEnum):
    """Why a signature no longer counts."""

    withdrawn = auto()
    removed = auto()
    demoted = auto()
    pushed = auto()
    policy = auto()
    baseline = auto()
    attempt = auto()
    runner = auto()
    judge = auto()
    labels = auto()
    erasure = auto()
    evidence = auto()


_LAPSES = {
    Lapse.withdrawn: "they withdrew it",
    Lapse.removed: "they were removed from the workspace",
    Lapse.demoted: "they were given a role that cannot sign",
    Lapse.pushed: "they have pushed this run too",
    Lapse.policy: "an owner set the policy or the pinned suite again",
    Lapse.baseline: "the baseline changed",
    Lapse.attempt: "another attempt on this commit was pushed or superseded",
    Lapse.runner: "a runner was registered or revoked, or signed",
    Lapse.judge: "an evaluator was validated or retired",
    Lapse.labels: "a review closed, with new labels",
    Lapse.erasure: "content was erased",
    Lapse.evidence: "the evidence changed",
}


class Approval(Result, frozen=True, kw_only=True):
    """One member's latest signature on a run."""

    by: str
    at: datetime
    reason: str | None
    """In their own words, so never markup. None once it is erased."""
    lapsed: Lapse | None

    @property
    def why(self) -> str:
        return ERASED if self.reason is None else self.reason

    @property
    def standing(self) -> str:
        signed = f"signed at {self.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        return f"{signed}, which lapsed because {_LAPSES[self.lapsed]}" if self.lapsed else signed

    @property
    def line(self) -> str:
        return f"{self.by} {self.standing}: {self.why}"


class Signoff(Result, frozen=True, kw_only=True):
    """Only the gate says whether the run may ship."""

    evidence: str
    """Names the run, the policy and all else that the gate now rests on. A signature cites it."""
    policy: int
    """Which of the project's policies, counted from 1."""
    unavailable: str | None
    """Why the run cannot be signed off, or None if it can."""
    pushers: tuple[str, ...]
    """The members who cannot sign, since they pushed it or answer for what did."""
    signatures: tuple[Approval, ...]

    @property
    def counted(self) -> list[Approval]:
        return [one for one in self.signatures if not one.lapsed]

    @property
    def signers(self) -> str:
        return listed([one.by for one in self.counted])

    def way_out(self, run: str) -> str:
        who = "one more member" if self.counted else "two members"
        but = f" other than {listed(self.pushers)}" if self.pushers else ""
        return (
            f"To ship it as it is, {who}{but} must sign: "
            f"`oloproof signoff {run} --evidence {self.evidence} --reason WHY`."
        )


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def waiver(row: RuleRow) -> str:
    """A blocking rule, as its signers accept it."""
    return (
        f"{row.rule.id} is {row.decision.state}: {row.subject} needs {row.demand}; found "
        f"{row.finding} ({row.codes})"
    )
