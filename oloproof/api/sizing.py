"""Which rules `plan` sizes, and from what."""

from pathlib import Path

from oloproof.api import deciding
from oloproof.config.location import POLICY_FILE
from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof_events.policy import Rule
from oloproof_projections.gate import planning
from oloproof_projections.gate.history import current_history
from oloproof_projections.gate.planning import Size
from oloproof_projections.gate.release import decide_release
from oloproof_projections.metrics.methods import Methods

_SHARES_OF_THE_GAP = (0.25, 0.5, 0.75)
_DISCORDANCES = (0.05, 0.1, 0.2)
_GAIN = 0.05


def from_results(
    store: ProjectStore, name: str, root: Path, named: Path | None, *, only_runs: bool
) -> list[Size]:
    event = None if only_runs else store.journal.comparison(name)
    if event:
        policy = Policy(event.policy)
        if named or not event.policy.comparison_rules:
            policy = Policy.chosen(named, root, compares=True, needed=True)
        comparison = deciding.recalled(store, event, policy).comparison
        if not (comparison and policy.value.comparison_rules):
            raise ConfigError(f"{policy.name} has no comparison rule to plan for. Add one.")
        return [planning.for_comparison(comparison, rule) for rule in policy.value.comparison_rules]
    state = deciding.checked(store, name)
    policy = Policy(state.started.policy)
    if named or not policy.value.run_rules:
        policy = Policy.chosen(named, root, compares=False, needed=True)
    policy.check_rules(state.definitions.check_rule, compares=False)
    history = current_history(store.journal, state)
    release = decide_release(state, None, policy.value, {}, history=history)
    return [planning.for_run(release, rule) for rule in policy.value.run_rules]


def ahead(
    root: Path,
    named: Path | None,
    rate: float | None,
    difference: float | None,
    discordance: float | None,
) -> list[Size]:
    """Before any run, each metric is taken to be a pass rate: as given, or a few likely ones."""
    policy = Policy.read(named or root / POLICY_FILE).value
    if any(given != given for given in (rate, difference, discordance)):
        raise ConfigError("--rate, --difference and --discordance take a number, such as 0.1.")
    if difference is not None and discordance is not None and abs(difference) > discordance:
        raise ConfigError("--discordance cannot be less than the size of --difference.")

    methods = Methods.of(policy, stopping=policy.early_stopping)

    def sizes(rule: Rule) -> list[Size]:
        limit = next((x for x in (rule.min, rule.max, rule.margin) if x is not None), 0)
        if refusal := planning.unplanned(rule):
            return [refusal]
        if not 0 <= limit <= 1:
            note = "it is no pass rate, so plan it from a small run: `oloproof plan latest`"
            return [Size(rule_id=rule.id, metric=rule.metric, note=note)]
        if rule.compares:
            gain = difference if difference is not None else _GAIN * (rule.kind == "superiority")
            shares = {
                max(s, abs(gain)) for s in (_DISCORDANCES if discordance is None else [discordance])
            }
            return [planning.for_difference(rule, methods, gain, share) for share in sorted(shares)]
        best = 1 if rule.min is not None else 0
        likely = [limit + share * (best - limit) for share in _SHARES_OF_THE_GAP]
        return [
            planning.for_rate(rule, methods, one) for one in (likely if rate is None else [rate])
        ]

    return [size for rule in policy.rules for size in sizes(rule)]
