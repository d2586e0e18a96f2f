"""A case as a custom evaluator sees it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

from msgspec import structs

from oloproof.errors import ConfigError
from oloproof.evaluators.base import ExecutedCase
from oloproof.systems.media import MediaFile
from oloproof.values.json import from_json, to_json
from oloproof_events.media import replace_files
from oloproof_projections.run.conversation import CONVERSATION, Conversation, conversation_of

ROOTS = ("input", "output", "expected", "metadata")


class DeclaredReads(Protocol):
    """What an evaluator declares of its reading."""

    @property
    def criterion(self) -> str: ...
    @property
    def reads(self) -> tuple[str, ...]: ...
    @property
    def cacheable(self) -> bool: ...
    def declared(self, root: str) -> list[str]: ...


class _Guarded:
    """A view that refuses the attributes in `hidden`, and remembers having done so."""

    def __init__(
        self, target: object, hidden: dict[str, str], refuse: Callable[[str], Any]
    ) -> None:
        self.__dict__.update(_target=target, _hidden=hidden, _refuse=refuse)

    def __getattr__(self, name: str) -> Any:
        return (
            self._refuse(self._hidden[name])
            if name in self._hidden
            else getattr(self._target, name)
        )


class _Metadata(dict[str, Any]):
    """Only the declared keys."""

    def __init__(
        self, whole: dict[str, Any], keys: list[str], refuse: Callable[[str], Any]
    ) -> None:
        super().__init__({key: whole[key] for key in keys if key in whole})
        self._keys, self._refuse = keys, refuse

    def _check(self, key: object) -> None:
        if key not in self._keys:
            self._refuse(f"metadata.{key}")

    def __getitem__(self, key: str) -> Any:
        self._check(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._check(key)
        return super().get(key, default)

    def __contains__(self, key: object) -> bool:
        self._check(key)
        return super().__contains__(key)


class EvaluatedCase:
    """What a custom evaluator is given: its own copy of the case.

    A cacheable one may read only what it declares, or it would be handed another case's verdict.
    """

    def __init__(self, case: ExecutedCase, evaluator: DeclaredReads) -> None:
        self._evaluator, self._case = evaluator, case
        self.violation: ConfigError | None = None

    def _refuse(self, what: str) -> Any:
        fix = (
            "Add it to `reads`"
            if what.split(".")[0] in (*ROOTS, "artifacts", "conversation")
            else "Drop `cacheable`"
        )
        self.violation = ConfigError(
            f"the evaluator '{self._evaluator.criterion}' read {what}, which it does not declare. "
            f"{fix}."
        )
        raise self.violation

    def _hidden(self, *names: str) -> dict[str, str]:
        reads = {read.partition(".")[0] for read in self._evaluator.reads}
        return {name: name for name in names if self._evaluator.cacheable and name not in reads}

    def _own_copy(self, value: Any) -> Any:
        media, read = self._case.media, self._case.read_file
        if media is None:
            return to_json(value)[1]
        return replace_files(
            value,
            lambda file: MediaFile(file, media.path(file), read) if "media_type" in file else file,
        )

    @cached_property
    def output(self) -> Any:
        return (
            self._refuse("output")
            if self._hidden("output")
            else from_json(self._case.execution.data)
        )

    @cached_property
    def expected(self) -> Any:
        return (
            self._refuse("expected")
            if self._hidden("expected")
            else self._own_copy(self._case.expected)
        )

    @cached_property
    def scenario(self) -> Any:
        row, reads = self._case.scenario, self._evaluator.reads
        given, expected, metadata = map(self._own_copy, (row.input, row.expected, row.metadata))
        if self._evaluator.cacheable and "metadata" not in reads:
            metadata = _Metadata(metadata, self._evaluator.declared("metadata"), self._refuse)
        row = structs.replace(row, input=given, expected=expected, metadata=metadata)
        return _Guarded(
            row, self._hidden("id", "input", "expected", "group_id", "time_order"), self._refuse
        )

    @cached_property
    def conversation(self) -> Conversation | None:
        """None for an ordinary case."""
        if self._hidden("conversation"):
            self._refuse("conversation")
        return conversation_of({CONVERSATION: self._own_copy(self._case.artifacts(CONVERSATION))})

    @cached_property
    def execution(self) -> Any:
        execution = self._case.execution
        copy = structs.replace(execution, output=from_json(execution.data))
        hidden = self._hidden("output", "latency_ms", "usage", "attempts")
        return _Guarded(
            copy, hidden | {"artifacts": "artifacts.KIND", "data": "data"}, self._refuse
        )

    def artifacts(self, kind: str) -> list[Any]:
        """Plain JSON payloads, in the order recorded."""
        declared = [name.partition("/")[0] for name in self._evaluator.declared("artifacts")]
        if kind.partition("/")[0] not in declared:
            self._refuse(f"artifacts.{kind}")
        copies: list[Any] = to_json(self._case.artifacts(kind))[1]
        return copies
