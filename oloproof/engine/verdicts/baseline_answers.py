"""The stored answers of a baseline, for a preference run to hold the candidate's against."""

import threading

from oloproof.cache.lookup import Hit, fetch
from oloproof.calls.steps import Failure
from oloproof.errors import ConfigError
from oloproof.evaluators.base import Verdict
from oloproof.store.project import ProjectStore
from oloproof_events.vocabulary import Exclusion
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import ANSWERED, RunState

_UNANSWERED = Verdict(error=Failure("NoBaseline", "the baseline gave no answer to this case"))


class BaselineAnswers:
    def __init__(self, store: ProjectStore, baseline: RunState) -> None:
        self._pages, self._lock, self._baseline = Pages(store), threading.Lock(), baseline

    def of(self, fingerprint: bytes, replicate: int) -> Hit | Verdict:
        """Its answer to a case; or, if it has none, the verdict on the pair.

        A baseline with fewer replicates than the candidate gives its own again, in turn.
        """
        baseline, width = self._baseline, self._baseline.started.replicates
        if (case := baseline.case_numbers.get(fingerprint)) is None:
            return Verdict(excluded=Exclusion.no_baseline)
        unit = case * width + replicate % width
        if baseline.calls[unit] != ANSWERED:
            return _UNANSWERED
        with self._lock:
            hit = fetch(self._pages, baseline.run, baseline.executed_at[unit])
        if hit is None:
            raise ConfigError(f"An output of {baseline.run} is withheld or erased.")
        return hit
