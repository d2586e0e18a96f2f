"""Whether an evaluator's verdicts may decide a release."""

from collections.abc import Mapping

from oloproof_events.journal_events import EvaluatorRetired, EvaluatorValidated
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run_events import MetricInfo
from oloproof_events.trust import Trust, TrustStatus, Validation
from oloproof_events.vocabulary import Reason
from oloproof_projections.journal import Journal
from oloproof_projections.run_state import RunState

FLOOR_AGREEMENT = 0.70
FLOOR_BIAS = 0.35
FLOOR_AGREEMENT_ON_FAILED = 0.5


def current_trust(journal: Journal, state: RunState) -> dict[str, Trust]:
    """What the journal now says of the run's evaluators, by criterion."""
    known: dict[str, Trust] = {}
    for validated in journal.of_type(EvaluatorValidated):
        known[validated.version] = Trust(
            status=TrustStatus.VALIDATED, validation=validated.validation
        )
    for retired in journal.of_type(EvaluatorRetired):
        known[retired.version] = Trust(status=TrustStatus.RETIRED)
    return {e.criterion: known[e.version] for e in state.started.evaluators if e.version in known}


def clears_bars(validation: Validation, policy: ReleasePolicy) -> bool:
    floor = policy.judge_floor != "none" and policy.require_validated_evaluators
    agreement = policy.minimum_evaluator_agreement or (FLOOR_AGREEMENT if floor else None)
    bias = policy.maximum_evaluator_bias or (FLOOR_BIAS if floor else None)
    on_failed = validation.agreement_on_failed
    return (
        (agreement is None or validation.agreement.lower >= agreement)
        and (bias is None or -bias < validation.bias.lower <= validation.bias.upper < bias)
        and (not floor or bool(on_failed and on_failed.lower > FLOOR_AGREEMENT_ON_FAILED))
    )


def doubts(
    state: RunState, metric: MetricInfo, trust: Mapping[str, Trust], policy: ReleasePolicy
) -> list[Reason]:
    """What stands against the evaluators behind a metric."""
    found = []
    for evaluator in state.definitions.behind(metric):
        known = trust.get(evaluator.criterion, Trust())
        served = state.verdicts[state.definitions.index[evaluator.criterion]].served_models
        if known.status is TrustStatus.RETIRED:
            found.append(Reason.evaluator_retired)
        elif not (evaluator.judge and policy.require_validated_evaluators):
            continue
        elif known.validation is None:
            found.append(Reason.evaluator_not_validated)
        elif not served <= set(known.validation.served_models):
            found.append(Reason.evaluator_recalibration_required)
        elif not clears_bars(known.validation, policy):
            found.append(Reason.evaluator_below_policy_bar)
    return list(dict.fromkeys(found))
