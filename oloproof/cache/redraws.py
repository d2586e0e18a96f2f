"""Which earlier results a run with `--no-cache` replaces."""

from collections.abc import Callable, Iterable

from oloproof_projections.run.state import RunState


class Redraws:
    """`suite` gives the fingerprints of the cases that are being run now, and `fold` gives a stored
    run, or None if it is damaged."""

    def __init__(
        self, suite: Callable[[], Iterable[bytes]], fold: Callable[[str], RunState | None]
    ) -> None:
        self._suite, self._fold = suite, fold
        self._left_out: dict[str, set[bytes]] = {}
        self._replaced: dict[tuple[str, str], bool] = {}

    def replaces(self, fresh: str, earlier: str) -> bool:
        """Not if the fresh run left out cases that the earlier one had and that are being run now,
        since it may have been made of the failures alone."""
        if (fresh, earlier) not in self._replaced:
            if fresh not in self._left_out:
                self._left_out[fresh] = set(self._suite()).difference(self._cases(fresh))
            left_out = self._left_out[fresh]
            self._replaced[fresh, earlier] = not (left_out and self._may_have(earlier, left_out))
        return self._replaced[fresh, earlier]

    def _may_have(self, run: str, cases: set[bytes]) -> bool:
        state = self._fold(run)
        return bool(state and state.lacks_cases) or not cases.isdisjoint(self._cases(run))

    def _cases(self, run: str) -> Iterable[bytes]:
        state = self._fold(run)
        return map(state.fingerprint, range(len(state.ids))) if state else ()
