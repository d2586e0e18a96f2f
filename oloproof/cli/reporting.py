"""`report` and `scores import`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Commands, Config, err, exit_code, home_of, out, root_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof_events.policy import Rule
from oloproof_events.results import Gate, Metric

if TYPE_CHECKING:
    from oloproof.report.views import View
    from oloproof.store.project import Home
    from oloproof_projections.gate.comparison import Comparison
    from oloproof_projections.run.state import RunState

T = TypeVar("T")


def _is_bundle(name: str) -> bool:
    return Path(name).is_file() or bool(Path(name).suffix.strip("."))


@contextmanager
def _opened(names: list[str], config: Path | None) -> Iterator[tuple["Home", list[str]]]:
    """The project's store; or a store of the moment, if the names are those of bundles."""
    from tempfile import TemporaryDirectory

    from oloproof.store.project import Home
    from oloproof.store.transfer import import_run
    from oloproof_projections.run.reader import Evidence

    bundles = [Path(n) for n in names if _is_bundle(n)]
    if not bundles:
        with home_of(config) as home:
            yield home, names
        return
    if len(bundles) < len(names):
        raise ConfigError(f"Name two runs or two files. `oloproof import {bundles[0]}` stores it.")
    with TemporaryDirectory() as folder, Home(Path(folder)) as home:
        yield home, [import_run(home, Evidence.bundled(path))[0].run for path in bundles]


def _as_now_trusted(home: "Home", state: "RunState") -> "View":
    """The run under its own policy, and what the store now knows of its evaluators."""
    from oloproof.report.views import RunView
    from oloproof_projections.gate.release import assess
    from oloproof_projections.judges.trust import current_trust

    trust, policy = current_trust(home.journal, state), state.started.policy
    concluded = state.gate or (state.sealed and not policy.run_rules)
    if trust == state.trust or not concluded:
        return RunView(state)
    view = RunView(state, assess(state, policy, trust))
    view.notes.append(_decided_again("run", state.gate))
    return view


def _decided_again(subject: str, recorded: Gate | None) -> str:
    then = (
        f" It recorded {recorded.release_action} (exit {recorded.exit_code})." if recorded else ""
    )
    return (
        f"This {subject} was decided again, by its own policy, because this store's validations, "
        f"retirements or correcting labels are not those that it was decided with.{then}"
    )


def _view(
    home: "Home", names: list[str], config: Path, policy: Path | None, shared: bool, bundled: bool
) -> "View":
    """A bundle comes with no journal, so it is shown with the trust that it cited."""
    from oloproof.api import deciding
    from oloproof.config.policy import Policy
    from oloproof.report.views import ComparisonView, RunView

    root = config.parent
    criteria: Sequence[str] = ()
    view: View
    if len(names) == 1 and (event := home.journal.comparison(names[0])):
        if policy is None:
            view = ComparisonView(deciding.recalled(home, event))
            if view.gate != event.gate:
                view.notes.append(_decided_again("comparison", event.gate))
            return view
        names = [event.candidate.run, event.baseline.run]
        criteria, shared = event.criteria, event.shared_cases
    if len(names) == 2:
        chosen = Policy.chosen(policy, root, compares=True)
        ours, theirs = (deciding.checked(home, name) for name in names)
        return ComparisonView(
            deciding.compare(home, ours, theirs, chosen, criteria=criteria, shared_cases=shared)
        )
    named = Policy.chosen(policy, root, compares=False) if policy else None
    state = deciding.checked(home, names[0])
    if named:
        view = RunView(state, deciding.gate(home, state, named), named.value)
    else:
        view = RunView(state) if bundled else _as_now_trusted(home, state)
    if changed := deciding.changed_since(home, state, config):
        view.notes.append(
            f"{len(changed)} file(s) that the system used have changed since this run. "
            "`oloproof run` decides the code as it is now."
        )
    return view


def report(
    html: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")],
    target: Annotated[
        str, typer.Argument(metavar="[RUN|COMPARISON|BUNDLE]", help="What to report on.")
    ] = "latest",
    baseline: Annotated[str | None, typer.Argument(help="A run to compare it with.")] = None,
    include_content: Annotated[
        bool, typer.Option("--include-content", help="Show the cases' inputs and outputs.")
    ] = False,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
    ] = False,
    policy: Annotated[Path | None, typer.Option(help="Decide again, by this policy.")] = None,
    config: Config = None,
) -> None:
    """Write a run or a comparison as one offline page."""
    from oloproof.web import page

    if html.suffix.lower() not in (".html", ".htm") and html.is_file():
        raise ConfigError(f"{html} exists and is no web page. Give --html a name like report.html.")
    if html.is_dir():
        raise ConfigError(f"--html takes a file, and {html} is a folder.")
    with _opened([target, *filter(None, [baseline])], config) as (home, names):
        view = _view(home, names, project_file(config), policy, shared_cases, _is_bundle(target))
        text = page(view, home.store, include_content=include_content)
    html.parent.mkdir(parents=True, exist_ok=True)
    html.write_text(text, "utf-8")
    holds = "with the cases' content" if include_content else "with no case's content"
    out().prose(f"Wrote {html}, {holds}.")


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


def _present_pair(output: Output, pair: "Comparison", policy_name: str | None) -> Gate | None:
    """With one gate: that of the candidate's run rules and the comparison rules together."""
    from oloproof.report.comparison_text import show_comparison
    from oloproof.report.gate_text import gate_line
    from oloproof.report.run_text import show_run
    from oloproof.report.views import ComparisonView, RunView
    from oloproof_projections.gate.decisions import gate

    class PairView(ComparisonView):
        def metric_of(self, rule: Rule) -> Metric:
            return super().metric_of(rule) if rule.compares else candidate.metric_of(rule)

    candidate, view = RunView(pair.candidate), PairView(pair)
    if not (candidate.gate and view.gate):
        output.present(view, view.document, lambda: show_comparison(out(), view, policy_name))
        return view.gate
    decisions = [*candidate.gate.decisions, *view.gate.decisions]
    view.gate = both = gate(decisions, view.policy, partial=any(run.partial for run in view.runs))

    def show() -> None:
        out().prose("The candidate, by the run rules:")
        show_run(out(), candidate)
        out().line("")
        show_comparison(out(), ComparisonView(pair), policy_name)
        out().line("")
        out().prose("By the run rules and the comparison rules together:")
        out().line(gate_line(both))

    output.present(view, view.document, show)
    return both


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
    project: Annotated[str, typer.Option(help="The project's name.")] = "imported",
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
    from oloproof.config.policy import Policy
    from oloproof.importers.importing import Source, import_scores
    from oloproof.importers.readers import read_scores
    from oloproof.report.run_text import show_run
    from oloproof.report.views import RunView

    output, root = Output(as_json, summary, junit), root_of(config)
    paths = files or list(filter(None, [baseline, candidate]))
    if not paths or (baseline is None) != (candidate is None) or (files and baseline):
        raise ConfigError("Name the files, or else give both --baseline and --candidate.")
    if len(paths) > 2 and (policy or summary or junit):
        raise ConfigError(
            "More than two files are only stored. Leave out --policy, --summary and --junit, and "
            "decide with `oloproof gate` or `oloproof compare`."
        )
    chosen = Policy.chosen(policy, root, compares=len(paths) == 2) if policy else Policy()
    options = {"--name": name, "--answers": answers, "--select": select}
    spans, sources = dict(map(_range, ranges or ())), []
    for path, called, answered, selected in zip(
        paths, *(_each(*option, len(paths)) for option in options.items()), strict=True
    ):
        scores = read_scores(path, form, select=selected, ranges=spans)
        default = tool or ("scores" if scores.tool == "oloproof" else scores.tool)
        sources.append(Source(scores, default, called or default, answered))

    with home_of(config, create=True) as home:
        states = import_scores(home, sources, chosen, project=project, root=root)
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
            pair = deciding.compare(home, states[1], states[0], chosen, shared_cases=shared_cases)
            return exit_code(_present_pair(output, pair, chosen.name), partial=partial)
    views = [RunView(state) for state in states]
    if len(views) == 1:
        output.present(views[0], views[0].document, lambda: show_run(out(), views[0]))
    elif as_json:
        out().json([view.document() for view in views])
    return exit_code(views[0].gate, partial=partial)


COMMANDS: Commands = {"report": report, "scores": {"import": import_}}
