"""Messages about a project's policy and a run's gate."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from oloproof.report.views import View
from oloproof.report.wording.rules import Obstacle, WorkspaceCircumstances
from oloproof.report.wording.signoff import Signoff
from oloproof.workspace.errors import Conflict, Forbidden
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate, Metric, Result
from oloproof_events.run import RunId
from oloproof_events.trust import Trust, Validation
from oloproof_events.vocabulary import Action, Category, Method, Record
from oloproof_projections.run.state import RunState

MAX_REASON = 500
_FORMAT_1_METHODS = list(Method)[: list(Method).index(Method.dirichlet)]


class Ruling(Result, frozen=True, kw_only=True):
    """The workspace's decision on a run."""

    run_id: RunId
    project: str
    url: str = ""
    gate: Gate
    notes: tuple[str, ...]
    """What kept the workspace from deciding, or made it decide otherwise than the metrics say."""
    client_gate: Gate | None
    policy: ReleasePolicy
    baseline: RunId | None
    metrics: tuple[Metric, ...]
    differences: tuple[Metric, ...]
    """From the baseline, as the comparison rules read them."""
    erased: tuple[Category, ...] = ()
    """The categories of which the workspace keeps none or only a part, since it was erased."""
    obstacles: tuple[Obstacle, ...] = ()
    """Those causes in `notes` that have a known way past them."""
    signer: str | None = None
    """The registered runner that signed the run."""
    signoff: Signoff | None = None
    """For a run that its rules block, or that anyone has ever signed off."""

    def check_may_sign(self, member: str) -> None:
        signoff, refused = self.signoff, f"{self.run_id} cannot be signed off."
        if signoff is None:
            raise Conflict(f"{refused} It is not blocked.")
        if signoff.unavailable:
            raise Conflict(f"{refused} {signoff.unavailable}")
        if member in signoff.pushers:
            raise Forbidden(
                f"{member} cannot sign this run off, having pushed it, made the token or "
                "registered the runner that did, or submitted its job. Ask two other members."
            )
        if any(one.by == member for one in signoff.counted):
            raise Conflict(f"{member} has signed this run off already, and counts once.")

    def in_format_1(self) -> dict[str, Any]:
        """Without the newer fields, which a client of that format would refuse to read."""
        document: dict[str, Any] = to_builtins(self)
        del document["erased"], document["obstacles"], document["signer"], document["signoff"]
        if self.signoff and self.gate.release_action is Action.SIGNED_OFF:
            said = (f"Signed off by {one.by}: {one.why}" for one in self.signoff.counted)
            document["gate"]["release_action"] = Action.WARN
            document["notes"] = [*self.notes, *said]
        document["policy"].pop("interval_methods", None)
        for metric in (*document["metrics"], *document["differences"]):
            del metric["output_exclusions"], metric["n_groups"]
            if metric["method"] not in _FORMAT_1_METHODS:
                metric["method"] = None
        return document

    def view(self, runs: Sequence[RunState] = (), trust: Mapping[str, Trust] | None = None) -> View:
        """With the run and the trust in its evaluators, the view can say more."""
        return View(
            list(self.metrics),
            self.gate,
            self.policy,
            differences=self.differences,
            title=f"The workspace's gate for {self.run_id}",
            link=self.url,
            notes=self.notes,
            runs=runs,
            trust=trust,
            workspace=WorkspaceCircumstances(self.run_id, self.baseline, self.obstacles),
            signoff=self.signoff,
        )


class Standing(Struct, frozen=True):
    """As much of a ruling as a list shows. A run that is damaged has no gate."""

    gate: Gate | None
    signoff: Signoff | None = None


class NewPolicy(Record, frozen=True, kw_only=True):
    policy: ReleasePolicy
    like: RunId
    validations: dict[str, Annotated[tuple[Validation, ...], Meta(min_length=1)]] = {}
    """By evaluator version: one for each set of served models, oldest first."""
    require_runner: bool = False
    max_egress: tuple[Category, ...] | None = None
    signoff: bool = True
    """Whether two members may let a blocked run ship."""


class PolicyInForce(Struct, kw_only=True):
    number: int
    at: datetime
    by: str
    policy: ReleasePolicy
    like: RunId
    cases: int
    validated: list[str]
    """The criteria whose judge is validated, by the workspace's labels or an owner's file."""
    require_runner: bool
    max_egress: tuple[Category, ...] | None
    signoff: bool = True


class ProjectSettings(Struct):
    project: str
    in_force: PolicyInForce | None
    baseline: RunId | None


class NewSignoff(Record, frozen=True):
    reason: Annotated[str, Meta(max_length=MAX_REASON)]
    evidence: Annotated[str, Meta(max_length=64)]
    """`signoff.evidence` of the gate that the signer saw."""


class Supersession(Record, frozen=True):
    reason: Annotated[str, Meta(max_length=2000)]
