"""`oloproof import`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import Config, err, out, store_of


def command(
    bundle: Annotated[Path, typer.Argument(help="An exported run.")], config: Config = None
) -> None:
    """Check an exported run and add it to the store. The cache never reuses it."""
    from oloproof.store.transfer import import_run
    from oloproof_projections.run.reader import Evidence

    evidence = Evidence.bundled(bundle)
    with store_of(config, create=True) as store:
        state, is_new = import_run(store, evidence)
        out().line(f"{'Imported' if is_new else 'Already here:'} {state.run}")
        if state.started.key_id != store.key.id:
            err().prose(
                "oloproof: It was made with another project key, so it cannot be compared with "
                "runs made here. Set OLOPROOF_PROJECT_KEY to what `oloproof key` prints there."
            )
