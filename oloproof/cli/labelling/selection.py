"""Which cases of a run are to be labelled: the options that `labels export` and `review` share."""

from pathlib import Path

from msgspec import Struct

from oloproof.cli.labelling.options import deciding_policy
from oloproof.cli.shell import out
from oloproof.errors import ConfigError
from oloproof.labels.choices import Choices
from oloproof.labels.labelling import chosen_units, draw_sample
from oloproof.labels.lifecycle import Trial
from oloproof.labels.material import require_outputs
from oloproof.labels.needs import validation_advice
from oloproof.labels.plan import LabelPlan
from oloproof.store.project import ProjectStore
from oloproof_events.journal import SampleDrawn
from oloproof_events.trust import TrustStatus
from oloproof_projections.journal.evaluator_versions import find_version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import Labels
from oloproof_projections.journal.samples import frame, labelled_evaluator, labelled_run
from oloproof_projections.judges.trust import trust_in
from oloproof_projections.run.cases import Cases

_NO_RULE = "No `min` or `max` rule reads this criterion, so --correct decides nothing."


class Selector(Struct, frozen=True):
    size: int | None = None
    seed: int | None = None
    correct: bool = False
    force: bool = False
    cases: str | None = None
    failures: bool = False

    def __post_init__(self) -> None:
        if self.by_hand and (self.size or self.seed is not None or self.correct):
            raise ConfigError(
                "--sample, --seed and --correct are for a blind sample, and --cases and --failures "
                "show the verdicts. Choose one kind."
            )
        if not self.size and (self.seed is not None or self.correct):
            raise ConfigError(
                "--seed and --correct go with --sample N. `oloproof labels plan` says how many."
            )

    @property
    def by_hand(self) -> bool:
        return bool(self.cases or self.failures)


class LabelTarget:
    """One criterion of one run, as something to label."""

    def __init__(
        self,
        store: ProjectStore,
        run: str,
        criterion: str | None,
        policy: Path | None,
        config: Path | None,
    ) -> None:
        self.journal, self.state = store.journal, store.fold(run)
        if (labelled := labelled_run(self.journal, self.state, criterion)) != self.state.run:
            paired = (e.criterion for e in self.state.started.evaluators if e.is_pairwise)
            self.state, criterion = store.fold(labelled), criterion or next(paired)
        self.answers = Executions(store.journal, self.state)
        self.cases = Cases(store, self.state)
        self.evaluator = labelled_evaluator(self.state, criterion)
        self.info = self.state.started.evaluators[self.evaluator]
        self.choices = Choices(self.state, self.evaluator)
        self.policy = deciding_policy(policy, config)
        self.plan = LabelPlan(self.answers, self.state, self.evaluator, self.policy.value)

    @property
    def labels(self) -> Labels:
        return Labels(self.journal, self.info.criterion)

    @property
    def can_be_validated(self) -> bool:
        retired = trust_in(self.journal, *self.info.versions).status is TrustStatus.RETIRED
        return self.info.judge and not retired

    def trial(self) -> Trial:
        version = find_version(self.journal, self.info.criterion, self.state.run)
        return Trial(self.answers, version, self.policy.value)

    def show_needs(self) -> None:
        """How many labels each way of deciding takes. It draws nothing."""
        if not self.can_be_validated:
            out().prose(f"'{self.info.criterion}' is no judge in service: labels decide nothing.")
            return
        trial = self.trial()
        if trial.cleared:
            out().prose("The labels given so far are enough to validate the judge.")
        elif words := validation_advice(trial):
            out().prose(words)
        if self.plan.obstacle is None:
            for line in self.plan.need_sentences("With --correct, rule") or [_NO_RULE]:
                out().prose(line)

    def select(self, selector: Selector) -> tuple[list[int], SampleDrawn | None]:
        """The units to label and, if they are blind, their sample, which is then on record."""
        if not selector.size:
            named = selector.cases or ""
            whole = [named] if self.answers.units(self.state.run, named) else []
            ids = whole or [name.strip() for name in named.split(",") if name.strip()]
            units = chosen_units(self.answers, self.state, self.evaluator, ids, selector.failures)
            if not units:
                raise ConfigError(f"No case of {self.state.run} failed '{self.info.criterion}'.")
            require_outputs(self.cases, self.evaluator, units)
            return units, None
        if units := frame(self.answers, self.state, self.evaluator):
            require_outputs(self.cases, self.evaluator, units)
        self.show_needs()
        if selector.correct and not selector.force:
            remedy = "Draw more, drop --correct, or add --force."
            self.plan.check_correcting_size(selector.size, remedy)
        sample = draw_sample(
            self.answers,
            self.state,
            self.evaluator,
            selector.size,
            seed=selector.seed,
            corrects=selector.correct,
        )
        if sample.corrects:
            out().prose(
                "This sample corrects the run's interval, from now on and for good. Label every "
                "case: one left out counts as missing, and only a case's first label counts."
            )
        return list(sample.units), sample
