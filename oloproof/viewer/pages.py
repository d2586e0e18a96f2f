"""What the viewer answers at each address."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qs

from jinja2 import FileSystemLoader
from msgspec import DecodeError, Struct, ValidationError, convert, json

from oloproof.api.listing import listed_run
from oloproof.errors import ConfigError, StoreError, VerificationError
from oloproof.labels.labelling import checked_name
from oloproof.viewer.local_runs import LocalRuns, OpenRuns
from oloproof.viewer.run_list import RunList, RunQuery, run_title
from oloproof.viewer.server import ViewerReply, ViewerRequest
from oloproof.web.explorer import Explorer, ExplorerQuery
from oloproof.web.rendering import STATIC, environment
from oloproof_events.journal import ComparisonRecorded

# What measures runs is imported when it is first needed, since SciPy would double the start.
if TYPE_CHECKING:
    from oloproof.viewer.labelling import LocalJudge, Sitting

Query = TypeVar("Query")
_MOST_SIDE_BY_SIDE = 50
_FILES = {file.name: file for file in STATIC.iterdir()}
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class JudgeForm(Struct):
    criterion: str
    by: str = ""
    validate: bool = False


def _query(request: ViewerRequest, kind: type[Query]) -> Query:
    """From the address, or from a posted form."""
    fields = request.query | parse_qs(request.body.decode(errors="replace"))
    try:
        return convert({name: values[-1] for name, values in fields.items()}, kind, strict=False)
    except ValidationError as error:
        raise ConfigError(f"The address is not valid: {error}.") from None


class ViewerPages:
    """`root` is the path that every address starts with."""

    def __init__(self, store: LocalRuns, root: str) -> None:
        self._store, self._root = store, root
        self._sittings: dict[str, Sitting] = {}
        self._last_name = ""
        self._templates = environment(FileSystemLoader(Path(__file__).with_name("templates")))

    def respond(self, request: ViewerRequest) -> ViewerReply:
        try:
            return self._routed(request)
        except ConfigError as error:
            return self._problem(str(error), HTTPStatus.NOT_FOUND)
        except VerificationError as error:
            words = f"The evidence fails verification, so it is not shown. {error}."
            return self._problem(words, HTTPStatus.CONFLICT)
        except StoreError as error:
            return self._problem(str(error), HTTPStatus.CONFLICT)

    def _routed(self, request: ViewerRequest) -> ViewerReply:
        store, resolve = self._store, self._store.journal.resolve
        match request.method, *request.path:
            case ["GET"]:
                store.seal_abandoned()
                return self._page("runs.html", runs=RunList(store, _query(request, RunQuery)))
            case ["GET", "static", name] if name in _FILES:
                return ViewerReply(_FILES[name].read_bytes(), _MEDIA_TYPES[Path(name).suffix])
            case ["GET", "runs", run]:
                store.seal_abandoned()
                return self._summary(store.run(resolve(run)))
            case ["GET", "runs", run, "cases"]:
                return self._cases(request, store.run(resolve(run)))
            case ["GET", "runs", run, "against", baseline]:
                return self._summary(store.comparison(resolve(run), resolve(baseline)))
            case ["GET", "runs", run, "against", baseline, "cases"]:
                return self._cases(request, store.comparison(resolve(run), resolve(baseline)))
            case ["GET", "runs", run, "judge"]:
                return self._judge(self._named_judge(run, _query(request, JudgeForm)))
            case ["POST", "runs", run, "judge"]:
                return self._act_on_judge(resolve(run), _query(request, JudgeForm))
            case ["GET", "labelling", name]:
                return self._page("queue.html", sitting=self._sitting(name), name=name)
            case ["POST", "labelling", name, "turn" | "answers" | "undo" as action]:
                return self._label(name, action, request.body)
            case ["GET", "sweeps", sweep]:
                return self._sweep(sweep)
            case ["GET", "sweeps", sweep, "cases"]:
                return self._sweep_cases(request, sweep)
            case ["GET", "grid", runs]:
                return self._cases(request, self._grid(runs.split(",")))
            case ["GET", "compare"]:
                return self._picked(list(map(resolve, request.query.get("run", []))))
            case ["GET", *_]:
                raise ConfigError("There is no such page.")
        return self._problem(
            "The viewer changes nothing but labels.", HTTPStatus.METHOD_NOT_ALLOWED
        )

    def _page(self, template: str, **values: Any) -> ViewerReply:
        page = self._templates.get_template(template)
        folder = self._store.file.parent.name
        return ViewerReply(page.render(values, root=self._root, folder=folder).encode())

    def _problem(self, words: str, status: HTTPStatus) -> ViewerReply:
        return self._page("problem.html", problem=words)._replace(status=status)

    def _redirect(self, path: str) -> ViewerReply:
        return ViewerReply(b"", status=HTTPStatus.SEE_OTHER, location=self._root + path)

    def _grid(self, names: list[str]) -> OpenRuns:
        if len(names) > _MOST_SIDE_BY_SIDE:
            raise ConfigError(f"At most {_MOST_SIDE_BY_SIDE} runs fit side by side.")
        journal = self._store.journal
        entries = (journal.runs[journal.resolve(name)] for name in names)
        return self._store.grid(
            {e.opened.run: run_title(listed_run(self._store, e)) for e in entries}
        )

    def _picked(self, runs: list[str]) -> ViewerReply:
        """Two runs are compared, the older as the baseline. Any others go side by side."""
        if len(runs := sorted(set(runs), reverse=True)) < 2:
            raise ConfigError("Tick two runs to compare them, or more to see them side by side.")
        if len(runs) == 2:
            with suppress(ConfigError):  # they may have no metric in common
                self._store.comparison(*runs)
                return self._redirect(f"/runs/{runs[0]}/against/{runs[1]}")
        return self._redirect(f"/grid/{','.join(run[-8:] for run in runs)}")

    def _heading(self, opened: OpenRuns) -> dict[str, Any]:
        table = opened.table
        compared = self._store.journal.of_type(ComparisonRecorded)
        baselines = [e.baseline.run for e in compared if e.candidate.run == table.state.run]
        baselines = [run for run in baselines if run in self._store.journal.runs]
        return {"runs": table.runs, "baselines": list(dict.fromkeys(reversed(baselines)))[:3]}

    def _named_judge(self, run: str, form: JudgeForm) -> "LocalJudge":
        from oloproof.viewer.labelling import LocalJudge

        return LocalJudge(self._store, run, form.criterion)

    def _judge(self, judge: "LocalJudge", problem: str | None = None) -> ViewerReply:
        from oloproof.labels.needs import figure_rows, validation_advice

        trial = judge.trial()
        return self._page(
            "judge.html",
            judge=judge,
            trial=trial,
            figures=figure_rows(trial.validation, trial.policy) if trial.validation else [],
            advice=None if trial.cleared else validation_advice(trial),
            by=self._last_name,
            problem=problem,
        )

    def _act_on_judge(self, run: str, form: JudgeForm) -> ViewerReply:
        judge, name = self._named_judge(run, form), token_hex(4)
        try:
            self._last_name = checked_name(form.by)
            if form.validate:
                judge.trial().validate(form.by)
                return self._redirect(f"/runs/{run}")
            self._sittings[name] = judge.sitting(form.by)
        except ConfigError as error:
            return self._judge(judge, str(error))._replace(status=HTTPStatus.BAD_REQUEST)
        return self._redirect(f"/labelling/{name}")

    def _sitting(self, name: str) -> "Sitting":
        if name not in self._sittings:
            raise ConfigError("There is no such labelling. Start one from a run's page.")
        return self._sittings[name]

    def _label(self, name: str, action: str, body: bytes) -> ViewerReply:
        from oloproof.viewer.labelling import GivenAnswer

        try:
            sitting = self._sitting(name)
            if action == "answers":
                sitting.answer(json.decode(body, type=GivenAnswer))
            elif action == "undo":
                sitting.undo(json.decode(body, type=GivenAnswer).position)
            return ViewerReply(json.encode(sitting.turn()), "application/json")
        except (ConfigError, StoreError, DecodeError) as error:
            problem = {"error": "invalid_request", "error_description": str(error)}
            return ViewerReply(json.encode(problem), "application/json", HTTPStatus.BAD_REQUEST)

    def _sweep_cases(self, request: ViewerRequest, name: str) -> ViewerReply:
        from oloproof.report.terminal.leaderboard import variant_label

        board = self._store.leaderboard(name)
        variants = board.variants[:_MOST_SIDE_BY_SIDE]
        opened = self._store.grid({one.run_id: variant_label(board, one) for one in variants})
        return self._cases(request, opened, board.sweep_id)

    def _sweep(self, name: str) -> ViewerReply:
        from oloproof.report.terminal.leaderboard import leaderboard_columns, leaderboard_sentences

        board = self._store.leaderboard(name)
        return self._page(
            "sweep.html",
            view=None,
            sweep=board.sweep_id,
            runs=[self._store.fold(variant.run_id) for variant in board.variants],
            board=board,
            columns=leaderboard_columns(board),
            sentences=leaderboard_sentences(board),
        )

    def _summary(self, opened: OpenRuns) -> ViewerReply:
        """A run that was held to the project's baseline shows that gate, which is the release's."""
        store, run, decided = self._store, opened.table.state.run, opened.view
        if (event := store.journal.against_baseline(run)) and not opened.table.comparison:
            decided = store.comparison(run, event.baseline.run).view
        assert decided
        return self._page(
            "run.html",
            view=opened.view,
            decided=store.present(decided),
            controls=Explorer(opened.table).controls(),
            classifiers=store.classifiers(run) if opened.table.state.sealed else None,
            **self._heading(opened),
        )

    def _cases(
        self, request: ViewerRequest, opened: OpenRuns, sweep: str | None = None
    ) -> ViewerReply:
        explorer, query = Explorer(opened.table), _query(request, ExplorerQuery)
        cases = explorer.answer(query)
        if query.only:
            return ViewerReply(json.encode(cases), "application/json")
        return self._page(
            "cases.html",
            view=opened.view,
            controls=explorer.controls(),
            cases=cases,
            sweep=sweep,
            **self._heading(opened),
        )
