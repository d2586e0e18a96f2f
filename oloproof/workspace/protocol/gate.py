"""Messages about a project's policy and a run's gate."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from oloproof.report.views import View
from oloproof.report.wording.rules import Obstacle, WorkspaceCircumstances
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate, Metric, Result
from oloproof_events.run import RunId
from oloproof_events.trust import Trust, Validation
from oloproof_events.vocabulary import Category, Method, Record
from oloproof_projections.run.state import RunState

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

    def in_format_1(self) -> dict[str, Any]:
        """Without the newer fields, which a client of that format would refuse to read."""
        document: dict[str, Any] = to_builtins(self)
        del document["erased"], document["obstacles"], document["signer"]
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
        )


class NewPolicy(Record, frozen=True, kw_only=True):
    policy: ReleasePolicy
    like: RunId
    validations: dict[str, Annotated[tuple[Validation, ...], Meta(min_length=1)]] = {}
    """By evaluator version: one for each set of served models, oldest first."""
    require_runner: bool = False
    max_egress: tuple[Category, ...] | None = None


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


class ProjectSettings(Struct):
    project: str
    in_force: PolicyInForce | None
    baseline: RunId | None


class Supersession(Record, frozen=True):
    reason: Annotated[str, Meta(max_length=2000)]
