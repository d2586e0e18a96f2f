"""What a run will measure: the settings, resolved and held against each other."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import json, structs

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
from oloproof.evaluators.custom import CustomEvaluator
from oloproof.evaluators.registry import PlugInEntry, load_plug_in
from oloproof.evaluators.spelling import refuse_near_misses
from oloproof.systems.base import System
from oloproof_events.case import Case
from oloproof_events.journal import VersionCarriedOver
from oloproof_events.keys import ProjectKey
from oloproof_events.run import EvaluatorInfo, MetricInfo
from oloproof_events.trust import PREFERENCE
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.artifacts import TRAJECTORY
from oloproof_projections.run.conversation import CONVERSATION
from oloproof_projections.run.definitions import OWN_METRIC, Definitions

_MAX_EARLIER = 32


def _plain_digest(identity: dict[str, Any]) -> str:
    from hashlib import sha256

    return "sha256:" + sha256(json.encode(identity, order="sorted")).hexdigest()


def plain_version(evaluator: Evaluator) -> str:
    """The unkeyed digest of an evaluator, for files that lie beside its settings anyway."""
    return _plain_digest(evaluator.identity())


def plain_earlier_versions(evaluator: Evaluator) -> list[str]:
    """The unkeyed digests that earlier releases would give it, as far as its settings tell."""
    if isinstance(evaluator, CustomEvaluator):
        return [_plain_digest(evaluator.format_1_identity())]
    return [_plain_digest(identity) for identity in evaluator.earlier_identities()]


def keyed_version(plain: str, key: ProjectKey) -> str:
    """The version that events carry."""
    return key.digest(plain.encode()).hex()


def earlier_versions(evaluator: Evaluator, key: ProjectKey, journal: Journal | None) -> list[str]:
    """The keyed versions under which what was recorded of this evaluator still holds.

    Format 1 versioned a custom evaluator by its own file, blind to any helper. Such a version
    therefore stands only for the code that the journal first saw with it.
    """
    earlier = [keyed_version(plain, key) for plain in plain_earlier_versions(evaluator)]
    if not isinstance(evaluator, CustomEvaluator):
        return earlier
    if journal is None:
        return []
    version, successors = keyed_version(plain_version(evaluator), key), dict[str, str]()
    for event in journal.of_type(VersionCarriedOver):
        successors.setdefault(event.earlier, event.version)
    successors.setdefault(earlier[0], version)
    return [old for old, new in successors.items() if new == version][:_MAX_EARLIER]


class Plan:
    """The evaluators and slices of a run, ready for use. Its errors name fields of the settings."""

    def __init__(self, settings: SuiteSettings, root: Path, *, paired: bool = False) -> None:
        """With `paired`, it is of a preference run, which has a baseline's answers too."""
        self.settings = settings
        setup = Setup(root, settings.predictive)
        self.evaluators: list[Evaluator] = []
        for index, evaluator in enumerate(settings.evaluators):
            if isinstance(evaluator, PlugInEntry):
                evaluator = load_plug_in(evaluator, ("evaluators", index))
            with within("evaluators", index):
                self.evaluators.append(evaluator.resolved(setup))
        self.idle = {
            index
            for index, evaluator in enumerate(self.evaluators)
            if evaluator.grading == PREFERENCE and not paired
        }
        """The pairwise judges of an ordinary run, which records them and never calls them."""
        paths = (path for evaluator in self.evaluators for path in evaluator.expected_paths)
        self._expected_paths = tuple(dict.fromkeys(paths))
        refuse_repeats([e.criterion for e in self.evaluators], "used as a criterion", "evaluators")
        score_field = (settings.predictive or PredictiveSettings()).score_field
        self.dimensions: list[Dimension] = []
        for index, name in enumerate(settings.slices):
            with within("slices", index):
                self.dimensions.append(dimension(name, score_field))

    def check_system(self, system: System) -> None:
        """Refuse now what would otherwise leave every case missing."""

        def need(kind: str | None, what: str, *field: str | int) -> None:
            if kind and kind not in system.records | system.observed | {CONVERSATION}:
                raise ConfigError(
                    f"{what} reads the artifact {kind}, which the system does not declare. Record "
                    f"it, and list it in the system's `{system.artifacts_setting}`.",
                    *field,
                )

        read = {kind for evaluator in self.evaluators for kind in evaluator.artifact_kinds}
        has_steps = TRAJECTORY in system.records | read
        for index, evaluator in enumerate(self.evaluators):
            for kind in evaluator.artifact_kinds:
                need(kind, f"'{evaluator.criterion}'", "evaluators", index)
            if evaluator.asks_about_unseen_steps and has_steps:
                raise ConfigError(
                    f"'{evaluator.criterion}' seems to ask about the agent's steps, but is not "
                    "shown them. Add `reads: [trajectory]`; or `reads: []`, if it is only about "
                    "the answer.",
                    "evaluators",
                    index,
                )
        for index, (name, part) in enumerate(
            zip(self.settings.slices, self.dimensions, strict=True)
        ):
            need(part.needs, f"the slice {name}", "slices", index)
            if part.staged_only and not system.stages:
                raise ConfigError(f"the slice {name} needs a staged `rag` system.", "slices", index)
        for index, entry in enumerate(self.settings.metrics):
            if isinstance(entry, QuantileMetric) and entry.source.startswith("agent_"):
                need(TRAJECTORY, f"'{entry.id}'", "metrics", index)
            timed = isinstance(entry, QuantileMetric) and entry.source.endswith("_ms")
            if isinstance(entry, QuantileMetric) and timed and entry.source not in system.timings:
                raise ConfigError(
                    f"a `{system.kind}` system has no {entry.source}. Remove the metric.",
                    "metrics",
                    index,
                )
        if system.reads_outputs and self.settings.replicates > 1:
            raise ConfigError(
                "a recorded output is one draw, and cannot be repeated. Remove it.", "replicates"
            )

    def check_row(self, row: Case) -> None:
        """Refuse a row that misspells a key which an evaluator reads."""
        if self._expected_paths:
            refuse_near_misses(row.expected, self._expected_paths)

    def definitions(
        self, rows: Iterable[Case], key: ProjectKey, journal: Journal | None = None
    ) -> Definitions:
        """`rows` can be read again and again: some evaluators' kinds depend on the suite."""
        evaluators = []
        for index, evaluator in enumerate(self.evaluators):
            with within("evaluators", index):
                evaluators.append(_described(evaluator, evaluator.survey(rows), key, journal))
        kinds = {evaluator.criterion: evaluator.kind for evaluator in evaluators}
        replaced = {m.criterion for m in self.settings.metrics if isinstance(m, RankingMetric)}
        metrics = [own_metric(e) for e in evaluators if e.criterion not in replaced]
        idle = {evaluators[index].criterion for index in self.idle}
        metrics = [structs.replace(m, type="preference") if m.id in idle else m for m in metrics]
        for index, entry in enumerate(self.settings.metrics):
            with within("metrics", index):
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


def _described(
    evaluator: Evaluator, kind: ValueKind, key: ProjectKey, journal: Journal | None
) -> EvaluatorInfo:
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
        revision=evaluator.REVISION,
        earlier=tuple(earlier_versions(evaluator, key, journal)),
        reads=evaluator.also_shown,
        scale=evaluator.grading,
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
