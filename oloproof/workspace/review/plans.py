"""Planning and drawing a run's one sample, and what its labels then say of the judge."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from oloproof.errors import ConfigError
from oloproof.labels import lifecycle
from oloproof.labels.labelling import fresh_seed
from oloproof.labels.needs import validation_advice
from oloproof.labels.plan import LabelPlan
from oloproof.report.cases.scorecard import Scorecard
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
)
from oloproof.workspace.gate import rulings
from oloproof.workspace.protocol.review import Draw, ReviewProgress, SamplePlan
from oloproof.workspace.review.samples import Reviews, sample_id
from oloproof.workspace.storage.review_table import SampleCases
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.journal import ReviewOpened
from oloproof_events.policy import ReleasePolicy
from oloproof_projections.gate.label_needs import MOST_LABELS
from oloproof_projections.journal.evaluator_versions import Version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import CaseNote
from oloproof_projections.journal.samples import (
    drawn,
    labelled_evaluator,
    labelled_run,
    reuses,
)


class ReviewTarget:
    """One judge in one pushed run. It reads the writers' journal, so make it with `subject`."""

    def __init__(self, space: Workspace, journal: Journal, run: str, criterion: str) -> None:
        self._space, self.summary, self.state = space, space.summary(run), space.fold(run)
        self.evaluator = labelled_evaluator(self.state, criterion or None)
        self.info = self.state.started.evaluators[self.evaluator]
        if not self.info.judge:
            raise ConfigError(f"'{self.info.criterion}' is no judge, so labels decide nothing.")
        self.reviews = Reviews(space)
        self.review = self.reviews.of_run(run, self.info.criterion)
        self._alike = [
            other
            for other in reversed(self.reviews.of_project(self.summary.project.name))
            if other.sample.criterion == self.info.criterion
        ]
        self._answers = Executions(journal, self.state)

    @property
    def policy(self) -> ReleasePolicy:
        if not (in_force := self.summary.project.in_force):
            raise Conflict("The project has no policy yet. Set one with `oloproof policy set`.")
        return in_force.policy

    @cached_property
    def version(self) -> Version:
        """With only the runs that were reviewed, so a later push cannot say what the judge said."""
        others = [
            other.sample.run
            for other in self._alike
            if other is not self.review
            and any(
                map(self.info.is_same_as, self._answers.state(other.sample.run).started.evaluators)
            )
        ]
        return Version(self.info, [self.state.run, *others])

    def trial(self) -> lifecycle.Trial:
        if any(not other.closed for other in self._alike):
            raise Conflict(
                f"A sample for '{self.info.criterion}' is still open. The judge is measured once "
                "every one has closed.",
            )
        return lifecycle.Trial(self._answers, self.version, self.policy)

    @cached_property
    def _plan(self) -> LabelPlan:
        return LabelPlan(self._answers, self.state, self.evaluator, self.policy)

    @property
    def drawn_size(self) -> int:
        return len(self.review.sample.units) if self.review else 0

    @property
    def can_enlarge(self) -> bool:
        """A closed sample that only validates may grow, since it keeps every label that it had."""
        review = self.review
        is_free = bool(review and review.closed and not review.sample.corrects)
        return is_free and self.drawn_size < self._plan.cases

    def disagreements(self) -> list[tuple[CaseNote, str]]:
        """Each label of the closed sample that contradicts the judge, with the judge's verdict."""
        verdicts, criterion = Scorecard(self.state), self.info.criterion
        numbers = {case_id: number for number, case_id in enumerate(self.state.ids)}
        return [
            (label, verdict)
            for label in self.reviews.answers(self.state)
            if label.criterion == criterion and label.answer != "skip"
            for verdict in [verdicts.answer(criterion, numbers[label.case_id], label.replicate)]
            if verdict and verdict != label.answer
        ]

    def _check_first(self) -> None:
        """A run gets one sample, or one could draw again and again and keep the one that suits."""
        if self.review and not self.can_enlarge:
            raise Conflict(f"This run has its one sample for '{self.info.criterion}' already.")
        for other in (other for other in self._alike if not other.closed):
            is_attempt = other.summary in self.summary.attempts
            single = self._answers.state(other.sample.run).started.replicates == 1
            if is_attempt or (single and reuses(self._answers, self.state, other.sample)):
                same = "commit and system version" if is_attempt else "answers"
                raise Conflict(
                    f"Run {other.sample.run[-8:]} has the same {same}, and its sample is still "
                    "open. Finish or close that one first.",
                )

    def plan(self) -> SamplePlan:
        self._check_first()
        plan, trial = self._plan, None
        if not plan.cases:
            raise ConfigError(f"This run has no output to label for '{self.info.criterion}'.")
        with suppress(ConfigError):
            trial = self.trial()
        advice = validation_advice(trial) if trial else ""
        return SamplePlan(
            criterion=self.info.criterion,
            cases=plan.cases,
            can_correct=bool(plan.needs),
            can_decide=plan.can_decide,
            suggested=min(self.drawn_size + plan.suggested_size(trial), plan.cases),
            needs=[*plan.need_sentences(), *filter(None, [advice])],
            cautions=list(self._cautions()),
        )

    def _cautions(self) -> Iterator[str]:
        if self.review:
            yield (
                f"This run's sample of {self.drawn_size} cases can be enlarged, to validate the "
                "judge. The new size counts those cases, whose labels stay."
            )
        elif not self._plan.needs:
            why = self._plan.obstacle or "no `min` or `max` rule reads this criterion"
            yield f"A sample of this run can validate the judge, but corrects nothing: {why}."
        has_gate = not self.state.started.against
        if has_gate and not rulings.rule_on(self._space, self.state.run).finding.decided:
            yield "As things stand the workspace cannot decide this run, whatever the labels say."
        if not self.reviews.has_content(self.summary):
            yield (
                "Reviewers cannot read these cases yet. Run `oloproof collect` beside the content, "
                "and have an owner register its address on the Review page."
            )

    def open(self, by: str, draw: Draw) -> None:
        self._check_first()
        if not 0 < draw.size <= MOST_LABELS:
            raise ConfigError(f"A sample has from 1 to {MOST_LABELS:,} cases.")
        if draw.size <= self.drawn_size:
            raise ConfigError(f"The sample has {self.drawn_size} cases already. Ask for more.")
        if draw.corrects and not self._plan.needs:
            raise ConfigError(f"Nothing was drawn. {next(self._cautions())}")
        if draw.corrects and not draw.force:
            remedy = "Draw more, only validate with it, or force it."
            self._plan.check_correcting_size(draw.size, remedy)
        sample = drawn(
            self._answers,
            self.state,
            self.evaluator,
            draw.size,
            at=now(),
            fresh_seed=fresh_seed(),
            corrects=draw.corrects,
        )
        store, name = self._answers.journal.store, sample_id(sample.run, sample.criterion)
        store.record(ReviewOpened(at=sample.at, by=by, sample=sample))
        SampleCases(store, name).add(len(sample.units))


@contextmanager
def subject(space: Workspace, run: str, criterion: str) -> Iterator[ReviewTarget]:
    """Whatever it records is recorded whole, or not at all."""
    state = space.fold(run)  # the slow part, before other writers have to wait
    with space.reading() as ledger:
        labelled = labelled_run(ledger.journal, state, criterion or None)
    if labelled != run and space.summary(labelled).project is space.summary(run).project:
        paired = (info.criterion for info in state.started.evaluators if info.is_pairwise)
        run, criterion = space.fold(labelled).run, criterion or next(paired)
    with space.writing():
        yield ReviewTarget(space, space.writer.journal, run, criterion)


def draw_sample(space: Workspace, by: str, run: str, draw: Draw) -> ReviewProgress:
    with subject(space, run, draw.criterion) as target:
        target.open(by, draw)
    reviews = Reviews(space)
    return reviews.progress(reviews.get(sample_id(target.state.run, target.info.criterion)))


def validate(space: Workspace, by: str, run: str, criterion: str) -> None:
    """Trust this version of the judge in every run, if the labels clear the policy's bars."""
    with subject(space, run, criterion) as target:
        target.trial().validate(by)
    rulings.decide(space, by, run)


def retire(space: Workspace, by: str, run: str, criterion: str) -> None:
    with subject(space, run, criterion) as target:
        lifecycle.retire(space.writer.journal, target.version, by)
    rulings.decide(space, by, run)
