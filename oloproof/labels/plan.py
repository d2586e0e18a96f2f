"""How many labels a run needs, and whether a sample may correct it.

Local samples and a workspace's review queue both follow this plan.
"""

from functools import cached_property

from oloproof.errors import ConfigError
from oloproof.labels.labelling import draw_sample
from oloproof.labels.lifecycle import Trial
from oloproof.labels.needs import correction_words, is_hopeless, need_of
from oloproof_events.policy import ReleasePolicy
from oloproof_projections.gate.label_needs import MOST_LABELS, CorrectionNeed, correction_needs
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import Labels, place_of
from oloproof_projections.journal.samples import frame, why_uncorrectable
from oloproof_projections.run.state import RunState

FIRST_DRAW, FURTHER_DRAW = 20, 10
_SUGGESTED_WITHOUT_A_NEED = 50


class LabelPlan:
    """For one evaluator of one run, under the policy that will decide it."""

    def __init__(
        self, answers: Executions, state: RunState, evaluator: int, policy: ReleasePolicy
    ) -> None:
        self._answers, self._state, self._evaluator = answers, state, evaluator
        self._policy = policy

    @cached_property
    def cases(self) -> int:
        """The most that a sample can hold."""
        units, width = (
            frame(self._answers, self._state, self._evaluator),
            self._state.started.replicates,
        )
        return min(len({unit // width for unit in units}), MOST_LABELS)

    @cached_property
    def obstacle(self) -> str | None:
        """What keeps a sample from correcting the run's interval, if anything does."""
        return why_uncorrectable(self._answers, self._state, self._evaluator)

    @cached_property
    def needs(self) -> list[CorrectionNeed]:
        """One for each rule that a correcting sample would bear on."""
        return [] if self.obstacle else correction_needs(self._policy, self._state, self._evaluator)

    def need_sentences(self, opening: str = "Rule") -> list[str]:
        return [f"{opening} '{need.rule.id}' {correction_words(need)}." for need in self.needs]

    def _undecided_by(self, size: int) -> list[str]:
        """The rules that this many labels would leave undecided, even if all of them agreed."""
        return [n.rule.id for n in self.needs if n.agreeing is None or size < n.agreeing]

    @property
    def can_decide(self) -> bool:
        """Whether a correcting sample of some size would decide every rule that reads it."""
        return bool(self.needs) and not self._undecided_by(self.cases)

    def check_correcting_size(self, size: int, remedy: str) -> None:
        for rule in self._undecided_by(size):
            raise ConfigError(
                f"Nothing was drawn: {size} agreeing labels would leave rule '{rule}' undecided, "
                "and a sample that corrects the interval cannot be enlarged or taken back. "
                + remedy
            )

    def suggested_size(self, trial: Trial | None) -> int:
        """Enough to decide the rules, or else to validate the judge."""
        sizes = [need.usual or self.cases for need in self.needs if need.agreeing]
        wanted = max(sizes) if sizes else need_of(trial).sample if trial else None
        return min(wanted or _SUGGESTED_WITHOUT_A_NEED, self.cases)

    def draw_for_validation(self, trial: Trial) -> list[int]:
        """The drawn cases that would add to the trial. If they are few, the sample is enlarged."""
        state, labels = self._state, Labels(self._answers.journal, trial.version.info.criterion)
        correcting = labels.correcting(state.run)
        owed = set(correcting.units if correcting else ())
        counted = {case.case_id for case in trial.labelled.cases}
        need = need_of(trial)
        useful = 0 if is_hopeless(trial) else need.sample or need.labels or 0
        enough = max(useful, FURTHER_DRAW if counted else FIRST_DRAW)
        sample = labels.unseeded(state.run) or draw_sample(
            self._answers, state, self._evaluator, enough
        )
        while True:
            pending = [
                unit
                for unit in labels.unlabelled(state, sample)
                if unit in owed or place_of(state, unit)[1] not in counted
            ]
            if len(pending) >= enough or len(sample.units) < sample.size:
                return pending
            size = sample.size + enough - len(pending)
            sample = draw_sample(self._answers, state, self._evaluator, size)
