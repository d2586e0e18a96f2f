"""`oloproof scores`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Config, err, exit_code, group, out, root_of, store_of
from oloproof.errors import ConfigError

T = TypeVar("T")


def _each(option: str, values: Sequence[T] | None, files: int) -> Sequence[T | None]:
    if values and len(values) != files:
        raise ConfigError(f"Give {option} once for each of the {files} file(s), in their order.")
    return values or [None] * files


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, span = text.partition("=")
    try:
        low, high = map(float, span.split(":"))
    except ValueError:
        raise ConfigError(f"--range is NAME=LOW:HIGH, as in tone=1:5, not '{text}'.") from None
    return name, (low, high)


def import_(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="Of two, the baseline is first.")
    ] = None,
    baseline: Annotated[Path | None, typer.Option(help="The baseline's file.")] = None,
    candidate: Annotated[Path | None, typer.Option(help="The candidate's file.")] = None,
    policy: Annotated[Path | None, typer.Option(help="Decide by this policy.")] = None,
    form: Annotated[
        str | None,
        typer.Option("--from", help="oloproof, promptfoo, inspect or deepeval. Usually detected."),
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(help="The system's name. Once for each file.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option(help="What made the scores, which is the default name.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(help="The project's name; by default imported.")
    ] = None,
    answers: Annotated[
        list[Path] | None,
        typer.Option(help="Rows of case_id, input, expected and output. Once for each file."),
    ] = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="One of promptfoo's prompts. Once for each file."),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW:HIGH", help="A score's range. Repeatable."),
    ] = None,
    cases: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The suite's size. Cases that a file lacks are missing."
        ),
    ] = None,
    dataset: Annotated[
        Path | None, typer.Option(help="The suite's dataset, which gives its size.")
    ] = None,
    repeats: Annotated[
        Literal["sampled"] | None,
        typer.Option(help="Equal inputs are separate draws from real traffic, and not copies."),
    ] = None,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If inputs differ, pair the unchanged cases.")
    ] = False,
    config: Config = None,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Store per-case results made elsewhere. One file is measured or gated; two are compared."""
    from oloproof.api import deciding
    from oloproof.api.staleness import IMPORTED_PROJECT
    from oloproof.config.policy import Policy
    from oloproof.importers.importing import ScoreFile, import_scores
    from oloproof.importers.reading import read_scores
    from oloproof.importers.suite import StatedSuite, dataset_suite
    from oloproof.report.terminal.comparison import show_comparison
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import ComparisonView, RunView
    from oloproof_projections.gate.release import Baseline

    output, root = Output(as_json, summary, junit), root_of(config)
    paths = files or list(filter(None, [baseline, candidate]))
    if not paths or (baseline is None) != (candidate is None) or (files and baseline):
        raise ConfigError("Name the files, or else give both --baseline and --candidate.")
    if len(paths) > 2 and (policy or summary or junit):
        raise ConfigError(
            "More than two files are only stored. Leave out --policy, --summary and --junit, and "
            "decide with `oloproof gate` or `oloproof compare`."
        )
    if cases and dataset:
        raise ConfigError("--cases and --dataset both give the suite's size. Keep one.")
    stated = dataset_suite(dataset) if dataset else StatedSuite(cases, "--cases") if cases else None
    chosen = Policy.chosen(policy, root, compares=len(paths) == 2) if policy else Policy()
    options = {"--name": name, "--answers": answers, "--select": select}
    spans, sources = dict(map(_range, ranges or ())), []
    for path, called, answered, selected in zip(
        paths, *(_each(*option, len(paths)) for option in options.items()), strict=True
    ):
        scores = read_scores(path, form, select=selected, ranges=spans)
        default = tool or ("scores" if scores.tool == "oloproof" else scores.tool)
        sources.append(ScoreFile(path, scores, default, called or default, answered))

    with store_of(config, create=True) as store:
        states = import_scores(
            store,
            sources,
            chosen,
            project=project or IMPORTED_PROJECT,
            root=root,
            stated=stated,
            repeats_sampled=bool(repeats),
        )
        for source, state in zip(sources, states, strict=True):
            scores = source.scores
            err().prose(f"Imported {scores.file} as {state.run}: {len(state.ids):,} cases")
            for note in scores.notes:
                err().prose(note, 2)
            for criterion, one in scores.criteria.items():
                if one.kind == "score" and one.range is None:
                    fix = f"--range {criterion}=LOW:HIGH"
                    err().prose(f"{criterion} has no known range, so no interval. Add {fix}.", 2)
        if policy and chosen.value.require_validated_evaluators:
            err().prose(
                "An imported criterion decides only once it is validated against labels, or if "
                "the policy says `require_validated_evaluators: false`."
            )
        partial = any(state.partial for state in states)
        if len(states) == 2:
            against = Baseline(states[0], shared_cases=shared_cases)
            pair = ComparisonView(deciding.compare(store, states[1], against, chosen))
            output.present(pair, pair.document, lambda: show_comparison(out(), pair, chosen.name))
            return exit_code(pair.gate, partial=partial)
    views = [RunView(state) for state in states]
    if len(views) == 1:
        output.present(views[0], views[0].document, lambda: show_run(out(), views[0]))
    elif as_json:
        out().json([view.document() for view in views])
    return exit_code(views[0].gate, partial=partial)


command = group("Gate per-case results that another tool made.", import_)
