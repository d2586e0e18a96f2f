"""Validating and retiring an evaluator version."""

from oloproof.errors import ConfigError
from oloproof.labels.labelling import checked_name
from oloproof.store.writer import now
from oloproof_events.content import Piece, Ref, keep_value
from oloproof_events.journal import EvaluatorRetired, EvaluatorValidated
from oloproof_events.policy import ReleasePolicy
from oloproof_events.trust import TrustStatus, Validation
from oloproof_events.vocabulary import Category, ValueKind
from oloproof_projections.journal.evaluator_versions import Version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.judges.agreement import JudgeAgreement
from oloproof_projections.judges.later_labels import with_later_labels
from oloproof_projections.judges.trust import clears_bars, doubt, trust_in


def _check_in_service(journal: Journal, version: Version) -> None:
    if trust_in(journal, *version.info.versions).status is TrustStatus.RETIRED:
        raise ConfigError(
            f"{version.name} is retired, and that is final. Replace it and run again."
        )


def _reason(text: str | None, pieces: list[Piece]) -> Ref | None:
    return keep_value(Category.label_notes, text, pieces) if text else None


class Trial:
    """A judge held to people's labels and a policy's bars. Only `validate` records anything."""

    def __init__(self, answers: Executions, version: Version, policy: ReleasePolicy) -> None:
        self._journal = answers.journal
        _check_in_service(self._journal, version)
        if not version.info.judge:
            raise ConfigError(f"{version.name} is no model judge, so it needs no validation.")
        if version.info.kind is not ValueKind.binary and not version.info.scale:
            raise ConfigError(
                f"{version.name} gives a score, and only pass/fail verdicts can be validated. Make "
                "it pass/fail or a rating_judge, or set `require_validated_evaluators: false`."
            )
        self.version, self.policy = version, policy
        self.labelled = JudgeAgreement(answers, version)
        self.validation: Validation | None = self.labelled.validation()

    @property
    def cleared(self) -> bool:
        validation = self.validation
        return bool(
            validation
            and clears_bars(validation, self.policy)
            and not self.labelled.unmeasured(validation)
        )

    @property
    def in_doubt(self) -> bool:
        """Whether the validations on record, and the labels since, keep the judge from deciding."""
        state, info = self.labelled.state, self.version.info
        trust = with_later_labels(
            self._journal, state, info, trust_in(self._journal, *info.versions)
        )
        return bool(
            doubt(trust, state.verdicts[self.labelled.evaluator].served_models, self.policy)
        )

    def validate(self, by: str, reason: str | None = None) -> None:
        if not (self.validation and self.cleared):
            raise ConfigError(f"{self.version.name} is not validated. Nothing was stored.")
        pieces: list[Piece] = []
        event = EvaluatorValidated(
            at=now(),
            version=self.version.info.version,
            by=checked_name(by),
            validation=self.validation,
            reason=_reason(reason, pieces),
        )
        self._journal.store.record(event, pieces=pieces)


def retire(journal: Journal, version: Version, by: str, reason: str | None = None) -> None:
    _check_in_service(journal, version)
    pieces: list[Piece] = []
    event = EvaluatorRetired(
        at=now(), version=version.info.version, by=checked_name(by), reason=_reason(reason, pieces)
    )
    journal.store.record(event, pieces=pieces)
