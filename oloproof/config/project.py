"""`oloproof.yaml`: the suite, the system and what to measure."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from oloproof.config.pricing import Price, Pricing
from oloproof.config.simulated_user import SimulatedUser
from oloproof.config.variants import Variants
from oloproof.datasets.reading import DatasetSource
from oloproof.errors import ConfigError
from oloproof.evaluators.base import PredictiveSettings
from oloproof.evaluators.registry import BuiltInEvaluator, ExtensibleEvaluator, installed_plug_ins
from oloproof.network.ramp import Auto
from oloproof.settings.loading import Settings, find_settings, read_settings
from oloproof.settings.section import Positive, Section
from oloproof.systems.settings import SystemSettings
from oloproof_events.policy import Name
from oloproof_events.run import MAX_REPLICATES, Measure, OnError, Statistic
from oloproof_events.vocabulary import Category

InFlight = Annotated[int, Meta(ge=1, le=1024)]
_SYSTEM_CALLS, _JUDGE_CALLS = 8, 4


class ConcurrencyConfig(Section, frozen=True, kw_only=True):
    """How many calls may be in flight: to the system, and to each judge's endpoint."""

    system: InFlight | Literal["auto"] = _SYSTEM_CALLS
    judge: InFlight | Literal["auto"] = _JUDGE_CALLS


class Budget(Section, frozen=True, kw_only=True):
    """Limits for one run, checked before each call."""

    model_calls: Positive | None = None
    tokens: Positive | None = None
    usd: Annotated[float, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if not (self.model_calls or self.tokens or self.usd):
            raise ConfigError("a budget needs `model_calls`, `tokens` or `usd`.")


class MetricEntry(Section, frozen=True, kw_only=True, tag_field="type"):
    id: Name

    REFUSED: ClassVar[dict[str, str]] = {
        kind: f"{kind} metrics have no audited interval, so they are not supported. Remove it."
        for kind in ("human_score", "human_preference", "cost_per_accepted")
    }


class QuantileMetric(MetricEntry, frozen=True, kw_only=True, tag="quantile"):
    source: Measure
    quantile: Annotated[float, Meta(gt=0, lt=1)]
    cost_ceiling_usd: Annotated[float, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if self.cost_ceiling_usd and self.source != "cost_usd":
            raise ConfigError(
                "`cost_ceiling_usd` goes with `source: cost_usd`.", "cost_ceiling_usd"
            )


class RankingMetric(MetricEntry, frozen=True, kw_only=True, tag="ranking"):
    criterion: Name
    statistic: Statistic


class EveryReplicateMetric(MetricEntry, frozen=True, kw_only=True, tag="every_replicate"):
    criterion: Name


class EveryCriterionMetric(MetricEntry, frozen=True, kw_only=True, tag="every_criterion"):
    criteria: tuple[Name, ...]
    on_execution_error: OnError = "missing"

    def __post_init__(self) -> None:
        if len(self.criteria) < 2 or len(set(self.criteria)) < len(self.criteria):
            raise ConfigError("`criteria` lists two or more different criteria.", "criteria")


AnyMetric = QuantileMetric | RankingMetric | EveryReplicateMetric | EveryCriterionMetric


class SuiteSettings(Section, frozen=True, kw_only=True):
    """What `oloproof.yaml` and the SDK's arguments have in common."""

    evaluators: tuple[ExtensibleEvaluator, ...] = ()
    metrics: tuple[AnyMetric, ...] = ()
    slices: tuple[str, ...] = ()
    min_slice_support: Positive = 30
    replicates: Annotated[int, Meta(ge=1, le=MAX_REPLICATES)] = 1
    predictive: PredictiveSettings | None = None
    concurrency: ConcurrencyConfig | Literal["auto"] = ConcurrencyConfig()
    pricing: Pricing = ()
    budget: Budget | None = None
    validations: tuple[Name, ...] = ()
    """Files that `evaluators validate --out` wrote, relative to the project."""
    simulated_user: SimulatedUser | None = None
    media_folders: tuple[Name, ...] = ()
    """Where else than in the dataset's folder a case's files may lie, relative to the project."""

    def __post_init__(self) -> None:
        refuse_repeats([p.model for p in self.pricing if isinstance(p, Price)], "priced", "pricing")
        refuse_repeats(list(self.slices), "listed", "slices")

    def _limit(self, part: str, start: int) -> int | Auto:
        limit = getattr(self.concurrency, part, "auto")
        return limit if isinstance(limit, int) else Auto(start)

    @property
    def judge_concurrency(self) -> int | Auto:
        return self._limit("judge", _JUDGE_CALLS)

    @property
    def system_concurrency(self) -> int | Auto:
        """Looking for a server's limit slows some of its answers, so a timed suite does not."""
        limit = self._limit("system", _SYSTEM_CALLS)
        timed = any(
            isinstance(m, QuantileMetric) and m.source.endswith("_ms") for m in self.metrics
        )
        return limit.start if timed and isinstance(limit, Auto) else limit


class ProjectConfig(SuiteSettings, frozen=True, kw_only=True):
    """A project that names only built-in types, as one that arrives from elsewhere must."""

    version: Literal[1] = 1
    project: Name
    dataset: str | Annotated[list[str], Meta(min_length=1)] | DatasetSource
    system: SystemSettings
    evaluators: Annotated[tuple[BuiltInEvaluator, ...], Meta(min_length=1)]
    egress: tuple[Category, ...] = ()
    variants: Variants | None = None
    """The `params` that `sweep` tries: every combination of a mapping of lists, or a list."""

    REFUSED: ClassVar[dict[str, str]] = {
        "export_key": "`export_key` is not supported. Remove it; OLOPROOF_PROJECT_KEY shares a key."
    }


class LocalProject(ProjectConfig, frozen=True, kw_only=True):
    """The project file on this machine, which may also name the types of plug-ins."""

    evaluators: Annotated[tuple[ExtensibleEvaluator, ...], Meta(min_length=1)]


def refuse_repeats(names: list[str], verb: str, *field: str | int) -> None:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            raise ConfigError(f"'{name}' is {verb} twice. Rename or remove one.", *field, index)
        seen.add(name)


def read_project(path: Path) -> Settings[ProjectConfig]:
    file = find_settings(path)
    if file is None:
        raise ConfigError(
            f"There is no {path.name} in {path.parent}. Start a project with `oloproof init`, or "
            "name its file with --config."
        )
    return read_settings(file, LocalProject)


def allow_plug_ins(schema: dict[str, Any]) -> None:
    """Let the JSON Schema of the project file take the installed plug-ins' types, with any keys."""
    if names := sorted(installed_plug_ins()):
        entry = schema["$defs"][ProjectConfig.__name__]["properties"]["evaluators"]["items"]
        plug_in = {"type": "object", "properties": {"type": {"enum": names}}, "required": ["type"]}
        entry["anyOf"].append(plug_in)
