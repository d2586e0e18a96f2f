"""A RAG system in stages: retrieve, assemble, generate. Each stage is cached on its own."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from numbers import Integral
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from msgspec import convert, structs, to_builtins

from oloproof.calls.steps import Call, Steps
from oloproof.errors import ConfigError
from oloproof.settings.loading import convert_settings
from oloproof.systems.artifacts import (
    CITATIONS,
    CONTEXT,
    RETRIEVAL,
    STAGE_TIMINGS,
    Passage,
    Retrieval,
    payload,
)
from oloproof.systems.attempts import failed, total_spent
from oloproof.systems.base import NO_USAGE, Execution, Task
from oloproof.systems.callable import CODE, PythonSystem, name_of
from oloproof.systems.loading import loaded_code, source_file, takes
from oloproof.systems.media import input_for_python
from oloproof.systems.recorder import CaseRecorder, total_usage
from oloproof.systems.settings import DECLARED, SystemSettings
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.run import Stage

C = TypeVar("C", bound=type)
_STAGES: tuple[Stage, Stage] = ("retrieve", "generate")
Given = Retrieval | Sequence[Passage] | None
"""In place of retrieving: a retrieval to assemble the context from, or the right passages."""


def rag_system(
    *,
    name: str,
    depth: int,
    top_k: int,
    token_budget: int | None = None,
    index_version: str | None = None,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    citations_path: str = "citations",
    replay: str | Sequence[str] = "auto",
) -> Callable[[C], C]:
    """Declare a class with `retrieve(input, depth)` and `generate(input, context)` as a system."""

    def declare(cls: C) -> C:
        rag = {
            "object": cls.__qualname__,
            "depth": depth,
            "top_k": top_k,
            "token_budget": token_budget,
            "index_version": index_version,
            "citations_path": citations_path,
        }
        declared = {
            "name": name,
            "version": version,
            "config": config,
            "params": params or {},
            "rag": rag,
            "replay": replay,
        }
        setattr(cls, DECLARED, convert_settings(declared, SystemSettings))
        methods = [name for name in (*_STAGES, "count_tokens") if hasattr(cls, name)]
        setattr(cls, CODE, {name: loaded_code(getattr(cls, name)) for name in methods})
        return cls

    return declare


def _retrieval(result: object, recorder: CaseRecorder) -> Any:
    try:
        return payload(RETRIEVAL, result)
    except ConfigError as error:
        recorder.violation = ConfigError(f"retrieve must return a Retrieval: {error}")


def _passages(candidates: list[Any]) -> list[Passage]:
    """Copies, since the user's code may change them."""
    return [convert(candidate, Passage) for candidate in to_builtins(candidates)]


class StagedSystem(PythonSystem):
    kind = "rag"
    stages = _STAGES
    takes_turns = False
    records = frozenset({RETRIEVAL, CONTEXT, CITATIONS, STAGE_TIMINGS})
    _given: Mapping[str, Given] | None = None

    def __init__(self, settings: SystemSettings, target: Any, root: Path, imported: bool) -> None:
        super().__init__(settings, target, root)
        rag = self.settings.rag
        if rag is None or rag.depth is None or rag.top_k is None:
            raise ConfigError("a staged system needs `depth` and `top_k`.", "rag")
        if rag.top_k > rag.depth:
            raise ConfigError(
                f"top_k is {rag.top_k}, but only {rag.depth} are retrieved. Raise `depth`.",
                "rag",
                "top_k",
            )
        needed = {"retrieve": 2, "generate": 2} | ({"count_tokens": 1} if rag.token_budget else {})
        for name, arguments in needed.items():
            method = getattr(target, name, None)
            stage = next((stage for stage in _STAGES if stage == name), None)
            if not callable(method) or not (
                self.accept(stage, method, arguments, "two arguments")
                if stage
                else takes(method, arguments)
            ):
                raise ConfigError(
                    f"{name_of(target)} needs a method {name} that takes {arguments} argument(s).",
                    "rag",
                    "object",
                )
        self.target, self._rag, self._top_k = target, rag, rag.top_k
        self._code = getattr(target, CODE, {}) if imported else {}
        self.unstored = [self._code, name_of(type(target))]
        self._identity = [dict(self.declaration), rag.object, name_of(type(target))]
        self.index_unversioned = not rag.index_version
        self.declaration["rag"] = to_builtins(rag)
        first, second = (source_file(getattr(target, stage)) for stage in _STAGES)
        own = second not in (first, source_file(target))
        self.sources = [(file, None) for file in (source_file(target), first) if file]
        if second and own:
            self.sources = [*self.sources, (second, "generate")]

    @property
    def corpus(self) -> Callable[[str], Any] | None:
        """Its own way of looking up a document's passages, if it has one."""
        method = getattr(self.target, "passages_of", None)
        return method if callable(method) else None

    def answering_from(self, given: Mapping[str, Given]) -> "StagedSystem":
        """One that retrieves nothing, but takes what is `given` for each case id. Every answer is
        drawn afresh, and none gets a key in the cache."""
        other = copy(self)
        other._given, other.replay = given, "never"
        other.not_reusable = "a diagnosis draws its answers afresh"
        return other

    def _stage(
        self, task: Task, stage: Stage, argument: Callable[[], Any], depends_on: object
    ) -> Steps[Execution]:
        read = _retrieval if stage == "retrieve" else None
        run = partial(self.invoke, task, stage, lambda: (input_for_python(task), argument()), read)
        return task.stage(stage, [self._identity, self._code.get(stage), depends_on], run)

    def execute(self, task: Task) -> Steps[Execution]:
        rag, given = self._rag, self._given[task.case_id] if self._given else None
        gold = False
        if not (given is None or isinstance(given, Retrieval)):
            given, gold = Retrieval(depth=max(rag.depth or 1, len(given)), candidates=given), True
        if given:
            found = Execution(output=payload(RETRIEVAL, given))
        else:
            found = yield from self._stage(
                task, "retrieve", lambda: rag.depth, [rag.index_version, rag.depth]
            )
        if found.error:
            return found
        candidates, start = found.output["candidates"], perf_counter()
        try:
            counts = rag.token_budget and not gold
            tokens = (yield from self._count_tokens(candidates[: self._top_k])) if counts else []
        except (GeneratorExit, ConfigError):
            raise
        except BaseException as error:
            return structs.replace(
                failed(error, found.latency_ms), usage=found.usage, spent=found.spent
            )
        context = self._assemble(candidates, tokens, gold=gold)
        assembly_ms = round((perf_counter() - start) * 1000, 3)
        kept = candidates[: len(context["items"])]
        answer = yield from self._stage(
            task, "generate", partial(_passages, kept), [kept, task.replicate]
        )
        whole = structs.replace(
            answer,
            latency_ms=round(found.latency_ms + assembly_ms + answer.latency_ms, 3),
            attempts=found.attempts + answer.attempts - 1,
        )
        if found.spent or answer.spent or found.usage is not NO_USAGE:
            whole.usage = total_usage([found.usage, answer.usage])
            whole.spent = total_spent([found, answer])
        if not answer.error:
            timings = {
                "retrieval_ms": found.latency_ms,
                "assembly_ms": assembly_ms,
                "generation_ms": answer.latency_ms,
            }
            whole.artifacts = {
                RETRIEVAL: [found.output],
                CONTEXT: [context],
                STAGE_TIMINGS: [timings],
            }
            cited = lookup(answer.output, rag.citations_path or "citations")
            if cited is not ABSENT:
                whole.artifacts[CITATIONS] = [payload(CITATIONS, {"ids": cited})]
        return whole

    def _count_tokens(self, candidates: list[Any]) -> Steps[list[int]]:
        passages = _passages(candidates)
        count = self.target.count_tokens
        counts = yield Call(lambda: [count(p) for p in passages], (), self.timeout_s, metered=False)
        if not all(type(n) is not bool and isinstance(n, Integral) and int(n) >= 0 for n in counts):
            raise ConfigError("count_tokens must be sync, and return a whole number of 0 or more.")
        return list(map(int, counts))

    def _assemble(self, candidates: list[Any], tokens: list[int], *, gold: bool) -> Any:
        """The first `top_k`, less the last ones for as long as they are over the budget. Neither
        limit cuts the right passages, since it may be the limit that is at fault."""
        budget = None if gold else self._rag.token_budget
        kept = len(candidates) if gold else min(self._top_k, len(candidates))
        while budget and sum(tokens[:kept]) > budget:
            kept -= 1
        counted = len(tokens)
        items = [
            {
                "doc_id": passage["doc_id"],
                "chunk_id": passage["chunk_id"],
                "position": at + 1,
                "tokens": tokens[at] if at < counted else None,
                "text": passage["text"] if at < kept else None,
            }
            for at, passage in enumerate(candidates)
        ]
        for at in range(kept, len(items)):
            items[at]["reason"] = "token_budget" if at < self._top_k else "top_k"
        return {
            "items": items[:kept],
            "dropped": items[kept:],
            "token_budget": budget,
            "source": "gold_context" if gold else "retrieval",
        }
