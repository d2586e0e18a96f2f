"""The JSON documents of a run and a comparison."""

from typing import Any

from msgspec import Struct

from oloproof.report.cases.changes import Changes
from oloproof.report.rows import Explanation
from oloproof.store.costs import Costs
from oloproof_events.results import Gate, Metric
from oloproof_events.vocabulary import Completeness, RunStatus, StopCause
from oloproof_projections.run.model_calls import ModelCallCounts
from oloproof_projections.run.state import CacheCounts


class MissCount(Struct, frozen=True):
    count: int
    reason: str | None


class RunDocument(Struct, frozen=True, kw_only=True):
    """What `inspect --json` and `replay --json` print, and `run --json` ends with."""

    run_id: str
    status: RunStatus
    completeness: Completeness
    stop_cause: StopCause | None
    verdict: Gate | None
    metrics: list[Metric]
    cache: CacheCounts
    cache_misses: list[MissCount]
    model_calls: ModelCallCounts
    cost: Costs
    project: str
    system: str
    system_version: str | None
    name: str | None
    params: dict[str, Any] | None
    """None where content is not shown."""
    part: bool
    cases: int
    events: int
    head: str
    explanations: list[Explanation]
    changed_since_run: list[str]
    """If this is not empty, the result is STALE."""
    notes: list[str]


class ComparisonDocument(Struct, frozen=True, kw_only=True):
    """What `compare --json` prints."""

    id: str
    differences: list[Metric]
    gate: Gate | None
    candidate: str
    baseline: str
    paired_cases: int
    changes: dict[str, Changes]
    now_crashing: list[str]
    """The cases whose call now fails, although the baseline answered them."""
    advice: dict[str, str]
    candidate_metrics: list[Metric]
    """Those that a run rule reads."""
    explanations: list[Explanation]
    changed_since_run: list[str]
    notes: list[str]
