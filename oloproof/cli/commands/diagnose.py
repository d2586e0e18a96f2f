"""`oloproof diagnose`."""

import re
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import UNFINISHED, AsJson, Config, RunName, out, store_of
from oloproof.config.location import project_file


def command(
    run: RunName = "latest",
    corpus: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Where the right passages' text is: a JSON file, or MODULE:FUNCTION.",
        ),
    ] = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Only the failures on this criterion. Repeatable.")
    ] = None,
    tries: Annotated[
        int,
        typer.Option(metavar="N", help="The most answers of each kind, if the generator varies."),
    ] = 3,
    config: Config = None,
    as_json: AsJson = False,
) -> int:
    """Split a staged RAG run's failures between retrieval and generation. It decides no rule."""
    from msgspec import structs

    from oloproof.api import diagnosing
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.cli.supervisor import ensure_supervised
    from oloproof.diagnosis.corpus import named_function
    from oloproof.report.terminal.diagnosis import show_diagnosis

    ensure_supervised()
    with store_of(config) as store:
        state = diagnosing.diagnosable(store, run)
        request = diagnosing.project_request(state, project_file(config))
        is_function = (
            corpus and re.fullmatch(r"[\w.]+:[\w.]+", corpus) and not Path(corpus).exists()
        )
        with closing(ProgressDisplay(stream_events=False)) as progress:
            diagnosis = diagnosing.diagnose(
                store,
                state,
                request,
                progress,
                corpus=named_function(corpus, request.root) if corpus and is_function else corpus,
                criteria=criterion or (),
                tries=tries,
            )
    if out().is_public:  # the ids of passages are content
        diagnosis = structs.replace(diagnosis, without_text=[])
    if as_json:
        out().json(diagnosis)
    else:
        show_diagnosis(out(), diagnosis)
    return 0 if diagnosis.finished else UNFINISHED
