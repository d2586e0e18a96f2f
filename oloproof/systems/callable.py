"""A system that is one Python callable."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, update_wrapper
from inspect import isfunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec import json

from oloproof.calls.steps import Call, Steps
from oloproof.capture.hooks import can_see_calls
from oloproof.errors import ConfigError, TransientError
from oloproof.settings.loading import convert_settings
from oloproof.settings.merging import merged
from oloproof.systems.artifacts import RETRIEVAL, checked_kind
from oloproof.systems.attempts import attempt, failed
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.loading import loaded_code, matched_files, source_file, takes
from oloproof.systems.media import input_for_python
from oloproof.systems.params import Keywords, known_params
from oloproof.systems.recorder import CaseRecorder, recording
from oloproof.systems.settings import DECLARED, SystemSettings
from oloproof_events.run import Stage
from oloproof_projections.run.artifacts import TRAJECTORY

if TYPE_CHECKING:
    from oloproof.capture.tape import TapeResult

TIMEOUT_S = 120.0
_MOST_REPEATS = 50
CODE = "__oloproof_code__"

F = TypeVar("F", bound=Callable[..., Any])


@overload
def system(function: F, /) -> F: ...
@overload
def system(
    *,
    name: str | None = None,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    timeout_s: float | None = None,
    records: Iterable[str] | None = None,
    replay: str | Sequence[str] | None = None,
) -> Callable[[F], F]: ...
def system(function: Any = None, /, **declared: Any) -> Any:
    """Declare a function as a system. It stays callable as it was."""

    def declare(target: Any) -> Any:
        if not hasattr(target, "__dict__") or hasattr(target, "__self__"):
            target = _wrapped(target)
        given = {key: value for key, value in declared.items() if value is not None}
        if not isinstance(given.get("records", ""), str):
            given["records"] = list(given["records"])
        setattr(
            target, DECLARED, convert_settings({"name": name_of(target), **given}, SystemSettings)
        )
        # As it is now: a list that it goes on to fill is no change of version.
        setattr(target, CODE, loaded_code(target))
        return target

    return declare if function is None else declare(function)


def _wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
    return update_wrapper(partial(method), method)  # a bound method takes no attribute


def name_of(target: object) -> str:
    return str(getattr(target, "__name__", type(target).__name__))


class PythonSystem(System):
    """What the systems that run in this process share."""

    def __init__(self, settings: SystemSettings, target: Any, root: Path) -> None:
        self.target = target
        self.settings: SystemSettings = merged(settings, getattr(target, DECLARED, None))
        self.name, self.version = self.settings.name, self.settings.version
        self.timeout_s = self.settings.timeout_s or TIMEOUT_S
        self.replay = self.settings.replay
        self.code_paths = matched_files(root, self.settings.code_paths)
        self.declaration = {
            "name": self.name,
            "version": self.version,
            "config": self.settings.config,
        }
        declared = getattr(target, DECLARED, settings)
        self.params = declared.params | settings.params
        self._keywords: dict[Stage | None, Keywords] = {}
        if self.params:
            self.declaration["params"] = self.params

    def accept(self, stage: Stage | None, function: Any, arguments: int, words: str) -> bool:
        """Whether the function can be called with so many arguments and the `params` it names."""
        keywords = self._keywords[stage] = Keywords.of(function, arguments)
        keywords.require(self.params, name_of(function), words)
        self.known_params = known_params(self._keywords.values(), self.params)
        return callable(function) and takes(function, arguments, keywords.among(self.params))

    def call(self, recorder: CaseRecorder, args: tuple[Any, ...]) -> Call:
        """A call of the function, or of the method for the recorder's stage."""
        if self.params:  # a copy, since the function may change a list or a mapping in them
            recorder.params = json.decode(json.encode(self.params))
        if self.elsewhere:
            return self.elsewhere(recorder, args)
        function = getattr(self.target, recorder.stage) if recorder.stage else self.target
        if self.params:
            function = partial(
                function, **self._keywords[recorder.stage].among({**recorder.params})
            )
        return Call(recording, (recorder, function, args), self.timeout_s)

    def invoke(
        self,
        task: Task,
        stage: Stage | None,
        args: Callable[[], tuple[Any, ...]],
        read: Callable[..., Any] | None = None,
    ) -> Steps[Execution]:
        """Call the function or a stage, and call it again if replay got in its way."""
        recorder = CaseRecorder(task.replicate, stage, task.tape_setup)
        tapes: tuple[TapeResult, ...] = ()
        while True:
            execution = yield from attempt(
                lambda: self.call(recorder, args()),  # noqa: B023
                recorder,
                partial(read, recorder=recorder) if read else None,
            )
            tapes += recorder.tapes
            if not (recorder.tapes and tapes[-1].repeat):
                break
            if len(tapes) > _MOST_REPEATS:
                execution = failed(TransientError("its model calls could not be replayed"), 0)
                break
            # The first recorder stays with any thread that is still running the earlier call.
            recorder = CaseRecorder(task.replicate, stage, task.tape_setup, recorder.memory)
        if not tapes:
            return execution
        from oloproof.systems.taped import with_model_calls

        return with_model_calls(execution, tapes, self.timeout_s, staged=stage is not None)


class CallableSystem(PythonSystem):
    """`imported` means that it was loaded before we could watch, so no file need describe it."""

    kind = "callable"

    def __init__(self, settings: SystemSettings, function: Any, root: Path, imported: bool) -> None:
        super().__init__(settings, function, root)
        if not self.accept(None, function, 1, "one argument, the case's input"):
            raise ConfigError(
                f"{name_of(function)} must be callable with one argument, the case's input.",
                "callable",
            )
        if not isfunction(function) and not self.version:
            raise ConfigError(
                f"{name_of(function)} is no plain function, so its state is unknown to the cache. "
                "Declare a `version`, and change it when that state changes.",
                "callable",
            )
        self.records = frozenset(map(checked_kind, self.settings.records or ()))
        if can_see_calls():
            spans = "opentelemetry.sdk.trace" in sys.modules
            self.observed = frozenset([TRAJECTORY, RETRIEVAL] if spans else [TRAJECTORY])
        self.declaration |= {
            "callable": settings.callable or getattr(function, "__qualname__", name_of(function)),
            "records": sorted(self.records),
        }
        self.unstored = getattr(function, CODE, None) if imported else None
        self.sources = [(file, None) for file in [source_file(function)] if file]

    def execute(self, task: Task) -> Steps[Execution]:
        return self.invoke(task, None, lambda: (input_for_python(task),))
