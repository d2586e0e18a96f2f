"""What a run will measure: the settings, resolved and held against each other."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import json

from oloproof.config.project import (
    AnyMetric,
    EveryCriterionMetric,
    QuantileMetric,
    RankingMetric,
    SuiteSettings,
    refuse_repeats,
)
from oloproof.config.slices import Dimension, dimension
from oloproof.errors import ConfigError, nearest, within
from oloproof.evaluators.base import Evaluator, PredictiveSettings, Setup
from oloproof.systems.base import System
from oloproof_events.case import Case
from oloproof_events.keys import ProjectKey
from oloproof_events.run import EvaluatorInfo, MetricInfo
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.run.artifacts import TRAJECTORY
from oloproof_projections.run.definitions import OWN_METRIC, Definitions


def plain_version(evaluator: Evaluator) -> str:
    """The unkeyed digest of an evaluator, for files that lie beside its settings anyway."""
    from hashlib import sha256

    return "sha256:" + sha256(json.encode(evaluator.identity(), order="sorted")).hexdigest()


def keyed_version(plain: str, key: ProjectKey) -> str:
    """The version that events carry."""
    return key.digest(plain.encode()).hex()


class Plan:
    """Its errors name fields of the settings."""

    def __init__(self, settings: SuiteSettings, root: Path) -> None:
        self.settings = settings
        setup = Setup(root, settings.predictive)
        self.evaluators: list[Evaluator] = []
        for at, evaluator in enumerate(settings.evaluators):
            with within("evaluators", at):
                self.evaluators.append(evaluator.resolved(setup))
        refuse_repeats([e.criterion for e in self.evaluators], "used as a criterion", "evaluators")
        score_field = (settings.predictive or PredictiveSettings()).score_field
        self.dimensions: list[Dimension] = []
        for at, name in enumerate(settings.slices):
            with within("slices", at):
                self.dimensions.append(dimension(name, score_field))

    @property
    def errors_are_results(self) -> bool:
        """If a crash counts as a failure, drawing only the crashes again would raise the rate."""
        entries = [m for m in self.settings.metrics if isinstance(m, EveryCriterionMetric)]
        return "fail" in [e.on_execution_error for e in self.evaluators] + [
            m.on_execution_error for m in entries
        ]

    def check_system(self, system: System) -> None:
        """Refuse now what would otherwise leave every case missing."""
        how = "`http.artifacts`" if system.kind == "http" else "`records`"

        def need(kind: str | None, what: str, *field: str | int) -> None:
            if kind and kind not in system.records:
                raise ConfigError(
                    f"{what} reads the artifact {kind}, which the system does not declare. Record "
                    f"it, and list it in the system's {how}.",
                    *field,
                )

        for at, evaluator in enumerate(self.evaluators):
            for kind in evaluator.artifact_kinds:
                need(kind, f"'{evaluator.criterion}'", "evaluators", at)
        for at, (name, part) in enumerate(zip(self.settings.slices, self.dimensions, strict=True)):
            need(part.needs, f"the slice {name}", "slices", at)
            if part.staged_only and system.kind != "rag":
                raise ConfigError(f"the slice {name} needs a staged `rag` system.", "slices", at)
        for at, entry in enumerate(self.settings.metrics):
            if isinstance(entry, QuantileMetric) and entry.source.startswith("agent_"):
                need(TRAJECTORY, f"'{entry.id}'", "metrics", at)

    def definitions(self, rows: Iterable[Case], key: ProjectKey) -> Definitions:
        """`rows` can be read again and again: some evaluators' kinds depend on the suite."""
        evaluators = []
        for at, evaluator in enumerate(self.evaluators):
            with within("evaluators", at):
                evaluators.append(_described(evaluator, evaluator.survey(rows), key))
        kinds = {evaluator.criterion: evaluator.kind for evaluator in evaluators}
        replaced = {m.criterion for m in self.settings.metrics if isinstance(m, RankingMetric)}
        metrics = [own_metric(e) for e in evaluators if e.criterion not in replaced]
        for at, entry in enumerate(self.settings.metrics):
            with within("metrics", at):
                if any(metric.id == entry.id for metric in metrics):
                    raise ConfigError(f"there is a metric '{entry.id}' already. Rename one.", "id")
                metrics.append(_entry(entry, kinds))
        return Definitions(evaluators, metrics)


def own_metric(evaluator: EvaluatorInfo) -> MetricInfo:
    return MetricInfo(
        id=evaluator.criterion,
        type=OWN_METRIC[evaluator.kind],
        criteria=(evaluator.criterion,),
        statistic="roc_auc" if evaluator.kind is ValueKind.ranking else None,
    )


def _described(evaluator: Evaluator, kind: ValueKind, key: ProjectKey) -> EvaluatorInfo:
    if evaluator.on_execution_error == "fail" and kind is not ValueKind.binary:
        raise ConfigError(
            f"'{evaluator.criterion}' gives a score, so a failed call cannot count as a fail. "
            "Remove `on_execution_error`.",
            "on_execution_error",
        )
    return EvaluatorInfo(
        criterion=evaluator.criterion,
        type=evaluator.type_name,
        version=keyed_version(plain_version(evaluator), key),
        kind=kind,
        range=evaluator.value_range if kind is ValueKind.score else None,
        on_execution_error=evaluator.on_execution_error,
        judge=evaluator.needs_validation,
    )


def _entry(entry: AnyMetric, kinds: dict[str, ValueKind]) -> MetricInfo:
    def criteria(names: Sequence[str], kind: ValueKind, field: str) -> tuple[str, ...]:
        for name in names:
            if name not in kinds:
                raise ConfigError(
                    f"no evaluator has the criterion '{name}'.{nearest(name, kinds)}", field
                )
            if kinds[name] is not kind:
                wanted = "pass/fail" if kind is ValueKind.binary else "predictive_ranking"
                raise ConfigError(
                    f"this metric needs a {wanted} criterion; '{name}' is not.", field
                )
        return tuple(names)

    match entry:
        case QuantileMetric():
            return MetricInfo(
                id=entry.id,
                type="quantile",
                source=entry.source,
                quantile=entry.quantile,
                cost_ceiling_usd=entry.cost_ceiling_usd,
            )
        case RankingMetric():
            ranked = criteria([entry.criterion], ValueKind.ranking, "criterion")
            return MetricInfo(
                id=entry.id, type="ranking", criteria=ranked, statistic=entry.statistic
            )
        case EveryCriterionMetric():
            return MetricInfo(
                id=entry.id,
                type="every_criterion",
                criteria=criteria(entry.criteria, ValueKind.binary, "criteria"),
                on_execution_error=entry.on_execution_error,
            )
    one = criteria([entry.criterion], ValueKind.binary, "criterion")
    return MetricInfo(id=entry.id, type="every_replicate", criteria=one)
