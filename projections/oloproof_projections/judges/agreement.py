"""Pairing people's blind labels with one judge version's verdicts on the same answers."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from oloproof_events.errors import ConfigError
from oloproof_events.journal import EvaluatorCalibrated, LabelRecorded
from oloproof_events.run import CaseJudged
from oloproof_events.trust import Trust, Validation
from oloproof_projections.journal.evaluator_versions import Version, declared_settings
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import ExecutionKey, Labels, person
from oloproof_projections.judges.trust import trust_in
from oloproof_projections.run.state import EXCLUDED

if TYPE_CHECKING:
    from oloproof_projections.judges.validation import Observation


class LabelledCase(NamedTuple):
    case_id: str
    labels: list[int]
    """Each person's latest: a grade, or else True or False. A skipped case has none."""
    judged: CaseJudged | None
    """None if the judge gave no verdict."""

    @property
    def observation(self) -> "Observation":
        judged = self.judged
        labels = tuple(sorted(self.labels))
        if judged is None:
            return None, labels
        return judged.passed if judged.score is None else int(judged.score), labels


def _models(judged: CaseJudged) -> dict[int, str]:
    return {use.stage: use.served_model for use in judged.models if use.served_model is not None}


class JudgeAgreement:
    """The labelled cases that measure a judge as it is served in the first of its runs.

    A case counts once, by the most recently labelled of its answers that the judge has seen.
    """

    def __init__(self, answers: Executions, version: Version, labels: Labels | None = None) -> None:
        self.version, self._answers = version, answers
        self.state = answers.state(version.runs[0])
        self.evaluator = self.state.definitions.index[version.info.criterion]
        self.models = self._served(trust_in(answers.journal, *version.info.versions))
        """The served models that are being measured, by stage."""
        self.cases: list[LabelledCase] = []
        self.left_out = 0
        """Labelled cases whose answer these models have not judged."""
        self.runs_read: set[str] = set()
        """Those without which it would measure the judge otherwise."""
        labels = labels or Labels(answers.journal, version.info.criterion)
        by_case: defaultdict[str, dict[ExecutionKey, list[LabelRecorded]]] = defaultdict(dict)
        for place in labels.given:
            if (blind := labels.blind(place)) and self._is_on_same_scale(place[0]):
                by_case[place[1]][place] = blind
        for case_id, given in by_case.items():
            if found := self._paired(case_id, given):
                self.cases.append(found)
            else:
                self.left_out += 1
        self.skipped = self._skipped(labels)
        """Drawn cases that people passed over. They may be the very ones that it gets wrong."""

    def _is_on_same_scale(self, run: str) -> bool:
        """A criterion may keep its name when it turns from pass/fail to a rating."""
        definitions, info = self._answers.state(run).definitions, self.version.info
        return definitions.evaluators[definitions.index[info.criterion]].scale == info.scale

    def _skipped(self, labels: Labels) -> list[LabelledCase]:
        counted, skipped = {case.case_id for case in self.cases}, []
        for run in filter(self._is_on_same_scale, [r for r, s in labels.samples.items() if s]):
            for place in labels.skipped(self._answers.state(run)):
                if place[1] not in counted and (verdict := self._verdict(place))[0]:
                    counted.add(place[1])
                    skipped.append(LabelledCase(place[1], [], verdict[1]))
        return skipped

    def _served(self, trust: Trust) -> dict[int, str]:
        """Where a stage was served by several models: one not yet validated, else the newest."""
        column = self.state.verdicts[self.evaluator]
        validated = {
            model for v in (trust.validation, *trust.earlier) if v for model in v.served_models
        }
        seen: Counter[tuple[int, str]] = Counter()
        fresh = set[tuple[int, str]]()
        for unit in range(len(column.codes)) if column.served_models else ():
            judged = self._answers.judged(self.state.run, self.evaluator, unit)
            if judged and not judged.error:
                seen.update(_models(judged).items())
                fresh.update(() if judged.source else _models(judged).items())
        return dict(sorted(seen, key=lambda u: (u[1] not in validated, u in fresh, seen[u], u)))

    def _paired(
        self, case_id: str, given: dict[ExecutionKey, list[LabelRecorded]]
    ) -> LabelledCase | None:
        for place in sorted(given, key=lambda place: given[place][-1].at, reverse=True):
            seen, judged = self._verdict(place)
            if seen:
                same = [other for other in given if self._same(place, other)]
                said = sorted((x for other in same for x in given[other]), key=lambda x: x.at)
                latest = {person(label.by): label.value for label in said}
                return LabelledCase(case_id, list(latest.values()), judged)
        return None

    def _same(self, place: ExecutionKey, other: ExecutionKey) -> bool:
        run, case_id, replicate = other
        return self._answers.units(run, case_id)[replicate] in self._answers.repeats(place, run)

    def _verdict(self, place: ExecutionKey) -> tuple[bool, CaseJudged | None]:
        """Whether these models were asked about the answer, and the newest verdict they gave."""
        asked_in = None
        for run in self.version.runs:
            state = self._answers.state(run)
            evaluator = state.definitions.index[self.version.info.criterion]
            column = state.verdicts[evaluator]
            # Beside a superseded model, a cascade's first-stage verdicts are the easy cases whose
            # hard ones no longer count. They would flatter the new model, so they go too.
            unmixed = column.served_models <= set(self.models.values())
            for unit in self._answers.repeats(place, run):
                judged = self._answers.judged(run, evaluator, unit)
                if judged is None or (judged.passed is None and judged.score is None):
                    if column.codes[unit] < EXCLUDED and (unmixed or state is self.state):
                        asked_in = asked_in or run
                    continue
                used = _models(judged)
                if used == self.models or (unmixed and used and used.items() < self.models.items()):
                    self.runs_read.add(run)
                    return True, judged
        self.runs_read.update(filter(None, [asked_in]))
        return bool(asked_in), None

    def _fitted_on(self) -> set[str]:
        """The cases behind the judge's calibration; if its settings are withheld, behind any."""
        criterion = self.version.info.criterion
        fits = self._answers.journal.of_type(EvaluatorCalibrated)
        own = [fit for fit in fits if fit.criterion == criterion]
        settings = declared_settings(self.state, self.evaluator)
        if settings is None:
            return {case for fit in own for case in fit.fitted_on}
        found: set[str] = set()
        for stage in (settings, settings.get("first"), settings.get("then")):
            if isinstance(stage, dict) and (block := stage.get("calibration")):
                matching = [fit for fit in own if calibration_block(fit) == block]
                if not matching:
                    raise ConfigError(
                        f"The `calibration` of '{criterion}' is not one that this store fitted, so "
                        "it is not known which labels it has seen. Remove it, run, and paste the "
                        "block that `oloproof evaluators calibrate` prints, unchanged."
                    )
                found.update(*(fit.fitted_on for fit in matching))
        return found

    def validation(self) -> Validation | None:
        """None if no labelled case has a verdict."""
        from oloproof_projections.judges.validation import validation_of

        fitted = self._fitted_on()
        cases = [case for case in (*self.cases, *self.skipped) if case.case_id not in fitted]
        models = {
            model
            for case in cases
            if case.judged and case.labels
            for model in _models(case.judged).values()
        }
        observed = Counter(case.observation for case in cases)
        return validation_of(observed, self.version.info.scale, models)

    def unmeasured(self, validation: Validation) -> list[str]:
        """Served models that gave no labelled verdict, such as a cascade's seldom used stage."""
        return sorted(set(self.models.values()) - set(validation.served_models))


def calibration_block(fit: EvaluatorCalibrated) -> dict[str, Any]:
    """The fit as a judge's settings hold it."""
    return {"slope": fit.slope, "intercept": fit.intercept, "from_version": fit.version}
