"""Finding the run that a command names: in the store, or as a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from oloproof.cli.shell import store_of

if TYPE_CHECKING:
    from oloproof_projections.journal.fold import Journal
    from oloproof_projections.run.reader import Evidence


@contextmanager
def named_evidence(name: str, config: Path | None) -> Iterator[tuple["Evidence", "Journal | None"]]:
    """A bundle, which needs no store, or a stored run."""
    from oloproof_projections.run.reader import Evidence

    if Path(name).is_file() or Path(name).suffix:
        yield Evidence.bundled(Path(name)), None
    else:
        with store_of(config, any_latest=True) as store:
            yield store.evidence(name), store.journal
