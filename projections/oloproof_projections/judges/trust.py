"""Whether an evaluator's verdicts may decide a release."""

from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from msgspec import structs

from oloproof_events.journal import EvaluatorRetired, EvaluatorValidated, SampleDrawn
from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.trust import Trust, TrustStatus, Validation
from oloproof_events.vocabulary import Reason
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import Labels
from oloproof_projections.journal.samples import repeats_run
from oloproof_projections.judges.later_labels import with_later_labels
from oloproof_projections.run.state import RunState

FLOOR_AGREEMENT = 0.70
FLOOR_BIAS = 0.35
FLOOR_AGREEMENT_ON_FAILED = 0.5


class Bars(NamedTuple):
    """What a policy asks of a judge. None is no bar."""

    agreement: float | None
    bias: float | None
    on_failed: float | None

    @classmethod
    def of(cls, policy: ReleasePolicy) -> "Bars":
        floor = policy.judge_floor != "none" and policy.require_validated_evaluators
        return cls(
            policy.minimum_evaluator_agreement or (FLOOR_AGREEMENT if floor else None),
            policy.maximum_evaluator_bias or (FLOOR_BIAS if floor else None),
            FLOOR_AGREEMENT_ON_FAILED if floor else None,
        )

    def met(self, validation: Validation) -> tuple[bool, bool, bool]:
        """For each bar in turn, whether the whole interval clears it."""
        bias, on_failed = validation.bias, validation.agreement_on_failed
        return (
            self.agreement is None or validation.agreement.lower >= self.agreement,
            self.bias is None or -self.bias < bias.lower <= bias.upper < self.bias,
            self.on_failed is None or bool(on_failed and on_failed.lower > self.on_failed),
        )


def clears_bars(validation: Validation, policy: ReleasePolicy) -> bool:
    return all(Bars.of(policy).met(validation))


def standing_validations(journal: Journal, *versions: str) -> list[EvaluatorValidated]:
    """The latest for each set of served models, oldest first."""
    found: dict[tuple[str, ...], EvaluatorValidated] = {}
    for event in journal.of_type(EvaluatorValidated):
        if event.version in versions:
            found.pop(event.validation.served_models, None)
            found[event.validation.served_models] = event
    return list(found.values())


def trust_in(journal: Journal, *versions: str) -> Trust:
    """In one evaluator, under each of the versions that it has had."""
    if any(event.version in versions for event in journal.of_type(EvaluatorRetired)):
        return Trust(status=TrustStatus.RETIRED)
    found = [event.validation for event in standing_validations(journal, *versions)]
    if not found:
        return Trust()
    return Trust(status=TrustStatus.VALIDATED, validation=found[-1], earlier=tuple(found[:-1]))


def current_trust(journal: Journal, state: RunState) -> dict[str, Trust]:
    """What the journal now says of the run's evaluators, by criterion."""
    known = {
        info.criterion: with_later_labels(journal, state, info, trust_in(journal, *info.versions))
        for info in state.started.evaluators
    }
    for sample in journal.of_type(SampleDrawn):
        if sample.corrects and sample.criterion in known and not known[sample.criterion].sample:
            labels = _correction(journal, state, sample)
            known[sample.criterion] = structs.replace(
                known[sample.criterion],
                sample=labels,
                stratified=sample.stratified and bool(labels),
            )
    return {criterion: trust for criterion, trust in known.items() if trust != Trust()}


def _correction(
    journal: Journal, state: RunState, sample: SampleDrawn
) -> tuple[tuple[int, bool | None], ...]:
    """A sample corrects its own run, and any that repeats its answers to the same cases under the
    same judge: running again must not bring the plain interval back."""
    if sample.run == state.run:
        return Labels(journal, sample.criterion).correction(state)
    answers = Executions(journal, state)
    if not repeats_run(answers, state, sample):
        return ()
    origin = answers.state(sample.run)
    labels = Labels(journal, sample.criterion).correction(origin)
    return tuple((answers.units(state.run, origin.ids[case])[0], said) for case, said in labels)


def covering(trust: Trust, served: AbstractSet[str]) -> list[Validation]:
    """The validations that verdicts from these served models rest on; none if a model lacks one.

    Old cached verdicts and new ones may each have their own. A cascade's stages were validated
    together, so stages from two validations cover nothing.
    """
    known = [trust.validation, *reversed(trust.earlier)] if trust.validation else []
    for validation in known:
        if served <= set(validation.served_models):
            return [validation]
    parts = [v for v in known if v.served_models and set(v.served_models) <= served]
    return parts if served == {model for v in parts for model in v.served_models} else []


def doubt(trust: Trust, served: AbstractSet[str], policy: ReleasePolicy) -> Reason | None:
    """What keeps a judge that is not retired from deciding."""
    if trust.validation is None:
        return Reason.evaluator_not_validated
    grounds = covering(trust, served)
    if not grounds:
        return Reason.evaluator_recalibration_required
    cleared = all(clears_bars(validation, policy) for validation in grounds)
    return None if cleared else Reason.evaluator_below_policy_bar


def _too_harsh(
    trust: Trust, served: AbstractSet[str], rule: Rule, policy: ReleasePolicy
) -> Reason | None:
    """A judge that fails everything would pass any `max` rule, and see no difference between two
    runs. So for those the floor's last bar also holds on the cases that people passed."""
    bar = Bars.of(policy).on_failed
    if bar is None or not (rule.compares or rule.max is not None):
        return None
    from oloproof_projections.judges.validation import lower_bound_on_passed

    cleared = all(v.scale or lower_bound_on_passed(v.counts) > bar for v in covering(trust, served))
    return None if cleared else Reason.evaluator_below_policy_bar


def doubts(
    state: RunState, rule: Rule, trust: Mapping[str, Trust], policy: ReleasePolicy
) -> list[Reason]:
    """What stands against the evaluators behind a rule's metric."""
    found: list[Reason | None] = []
    for evaluator in state.definitions.behind(state.definitions.metrics[rule.metric]):
        known = trust.get(evaluator.criterion, Trust())
        served = state.verdicts[state.definitions.index[evaluator.criterion]].served_models
        if known.status is TrustStatus.RETIRED:
            found.append(Reason.evaluator_retired)
        elif evaluator.judge and policy.require_validated_evaluators:
            found.append(doubt(known, served, policy) or _too_harsh(known, served, rule, policy))
    return list(dict.fromkeys(filter(None, found)))
