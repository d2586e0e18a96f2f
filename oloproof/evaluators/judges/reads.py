"""`reads:`, the parts of a case that a judge and its labellers see beside the input and output."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from oloproof.errors import ConfigError, nearest
from oloproof.evaluators.base import Unreadable, whole_conversation
from oloproof.systems.artifacts import CONTEXT, checked_kind
from oloproof.values.paths import ABSENT, lookup
from oloproof_projections.run.artifacts import TRAJECTORY
from oloproof_projections.run.conversation import CONVERSATION

Artifacts = Mapping[str, list[Any]]

ABOUT_STEPS = re.compile(
    r"\b(tools?|trajectory|hand-?offs?|calls|called|(agent|agent.s|its|the|of) steps?)\b", re.I
)
"""Words by which a rubric asks about what an agent did, and not only about what it answered."""

_KINDS = {"trajectory": TRAJECTORY, "passages": CONTEXT}
_ALWAYS_SHOWN = ("input", "expected", "output")
_NAMED_PART = re.compile(
    r"metadata(\.[^.\"<>\n]+)*|artifacts\..+|conversation(\.([1-9][0-9]{0,5}|last))?"
)
_UNSHOWN_STEP_FIELDS = ("latency_ms", "call_id")
"""They differ from run to run, so showing them would keep every verdict from being reused."""


def checked_reads(reads: Sequence[str] | None) -> tuple[str, ...] | None:
    """In one order and spelling, so that two ways of writing a list make one version."""
    if reads is None:
        return None
    names = set()
    for index, name in enumerate(reads):
        if name not in (*_KINDS, *_ALWAYS_SHOWN) and not _NAMED_PART.fullmatch(name):
            hint = nearest(name, [*_KINDS, "metadata", "conversation"])
            raise ConfigError(
                f"a judge cannot read {name!r}.{hint} `reads` "
                "lists trajectory, passages, metadata, metadata.KEY, artifacts.KIND, "
                "conversation or conversation.TURN.",
                "reads",
                index,
            )
        if name.startswith("artifacts."):
            kind = checked_kind(name.removeprefix("artifacts."), "reads", index)
            name = next((short for short in _KINDS if _KINDS[short] == kind), f"artifacts.{kind}")
        names.add(name)
    return tuple(sorted(names.difference(_ALWAYS_SHOWN)))


def kind_read(name: str) -> str | None:
    """The kind of artifact that holds this part. Metadata is in the row."""
    if name.startswith("conversation"):
        return CONVERSATION
    return name.removeprefix("artifacts.") if name.startswith("artifacts.") else _KINDS.get(name)


def _payloads(artifacts: Artifacts, kind: str) -> list[Any]:
    name = kind.partition("/")[0]
    return [one for k, some in artifacts.items() if k.partition("/")[0] == name for one in some]


def _of_all_turns(payloads: list[Any]) -> Any:
    """Their steps, passages or citations, one turn's after another's."""
    lists = [name for name, value in payloads[0].items() if isinstance(value, list)]
    joined = {name: [item for one in payloads for item in one[name]] for name in lists}
    return joined | {"truncated": any(one.get("truncated") for one in payloads)}


def _turns(artifacts: Artifacts, which: str) -> Any:
    turns = [
        {"turn": number, "user": turn.user, "reply": turn.reply}
        for number, turn in enumerate(whole_conversation(artifacts).turns, 1)
    ]
    if which.isdigit():
        return turns[int(which) - 1] if int(which) <= len(turns) else None
    return turns[-1] if which else turns


def sole_artifact(artifacts: Artifacts, kind: str) -> Any:
    payloads = _payloads(artifacts, kind)
    if len(payloads) > 1 and CONVERSATION in artifacts:
        return _of_all_turns(payloads)
    if len(payloads) != 1:
        raise Unreadable(f"the judge needs one {kind} artifact, and the case has {len(payloads)}")
    return payloads[0]


def passages(artifacts: Artifacts) -> list[dict[str, Any]]:
    listed = []
    for number, item in enumerate(sole_artifact(artifacts, CONTEXT)["items"], 1):
        name = "#".join(filter(None, (item["doc_id"], item["chunk_id"])))
        if item["text"] is None:
            raise Unreadable(f"the passage {name} has no `text` for the judge to read")
        listed.append({"number": number, "id": name, "text": item["text"]})
    return listed


def _steps(artifacts: Artifacts) -> list[dict[str, Any]]:
    trajectory = sole_artifact(artifacts, TRAJECTORY)
    if trajectory["truncated"]:
        raise Unreadable("the judge reads the trajectory, and steps were left out of this one")
    return [
        {k: v for k, v in step.items() if k not in _UNSHOWN_STEP_FIELDS and v not in (None, {})}
        for step in trajectory["steps"]
    ]


def part(name: str, metadata: Any, artifacts: Artifacts) -> Any:
    """A part that is absent or empty is `Unreadable`: a judge would find no fault in it."""
    value: Any
    if name == "trajectory":
        value = _steps(artifacts)
    elif name == "passages":
        listed = passages(artifacts)
        value = listed if any(passage["text"].strip() for passage in listed) else None
    elif kind_read(name) == CONVERSATION:
        value = _turns(artifacts, name.partition(".")[2])
    elif kind := kind_read(name):
        payloads = _payloads(artifacts, kind)
        value = payloads[0] if len(payloads) == 1 else payloads or None
    else:
        value = lookup({"metadata": metadata or None}, name)
    if value is ABSENT or value is None or (name == "trajectory" and not value):
        raise Unreadable(f"the judge reads {name}, and this case has none")
    return value


def parts(reads: Sequence[str], metadata: Any, artifacts: Artifacts) -> dict[str, Any]:
    return {name: part(name, metadata, artifacts) for name in reads}


def parts_present(reads: Sequence[str], metadata: Any, artifacts: Artifacts) -> dict[str, Any]:
    """For a cache key or a labeller. A run from elsewhere may hold artifacts of any shape."""
    present = {}
    for name in reads:
        try:
            present[name] = part(name, metadata, artifacts)
        except (Unreadable, LookupError, TypeError, AttributeError):
            continue
    return present
