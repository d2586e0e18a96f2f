"""A conversation's calls of a system: what each is given, and the one result that they make."""

from collections.abc import Sequence
from typing import Any

from msgspec import json, structs, to_builtins

from oloproof.calls.steps import Failure
from oloproof.models.messages import Message
from oloproof.systems.attempts import total_spent
from oloproof.systems.base import NO_USAGE, Execution
from oloproof.systems.recorder import total_usage
from oloproof_events.case import TURNS, Case
from oloproof_projections.run.conversation import (
    CONVERSATION,
    Conversation,
    Ending,
    Turn,
    TurnCost,
    conversation_of,
)
from oloproof_projections.run.spending import NOTHING_SPENT


def history(said: Sequence[Any]) -> list[Message]:
    """The user speaks first, and then each in turn."""
    roles = "user", "assistant"
    return [{"role": roles[place % 2], "content": content} for place, content in enumerate(said)]


def rehearsal(row: Case) -> Case:
    """An ordinary case with the input of the last scripted turn, for a system to check."""
    said = [one for turn in row.input.get(TURNS) or ["Hello."] for one in (turn, "Yes.")]
    return structs.replace(row, input=history(said[:-1]))


class Transcript:
    """The turns so far, each with its call. A rerun starts from those of an `earlier` result
    that an outage cut short: drawing them again would favour the conversations that end soon."""

    def __init__(self, earlier: Execution | None) -> None:
        self.turns: list[Turn] = []
        self._calls: list[Execution] = []
        self._masked = bool(earlier and earlier.masked)
        if not (earlier and (cut := conversation_of(earlier.artifacts))):
            return
        recorded = cut.artifacts_by_turn(earlier.artifacts)
        for turn, cost, artifacts in zip(cut.turns, cut.costs, recorded, strict=True):
            call = Execution(turn.reply, json.encode(turn.reply), cost.latency_ms, 1, cost.usage)
            call.artifacts, call.first_token_ms = artifacts, cost.first_token_ms
            call.spent = NOTHING_SPENT
            self.add(turn.user, call, simulated=turn.simulated)

    def add(self, user: Any, call: Execution, *, simulated: bool) -> None:
        recorded = {kind: len(payloads) for kind, payloads in call.artifacts.items()}
        self.turns.append(Turn(user, call.output, simulated, recorded))
        self._calls.append(call)

    def finished(self, ended: Ending) -> Execution:
        """Its output is the last reply."""
        return self._whole(self._calls, Conversation(self.turns, ended))

    def system_failed(self, call: Execution) -> Execution:
        assert call.error
        message = f"in turn {len(self.turns) + 1}: {call.error.message}"
        call = structs.replace(call, error=structs.replace(call.error, message=message))
        return self._whole([*self._calls, call], self._cut_short(Ending.system_failed))

    def user_failed(self, failure: Failure) -> Execution:
        """It has no latency or usage, since half a conversation must not look quick or cheap."""
        cut = self._cut_short(Ending.user_failed, f"{failure.type}: {failure.message}")
        whole = self._whole(self._calls or [Execution(None, b"null", spent=NOTHING_SPENT)], cut)
        spent = whole.spent or (None if whole.usage is NO_USAGE else whole.usage)
        return structs.replace(whole, timed=False, first_token_ms=None, usage=NO_USAGE, spent=spent)

    def _cut_short(self, ended: Ending, error: str | None = None) -> Conversation:
        costs = [TurnCost(call.latency_ms, call.first_token_ms, call.usage) for call in self._calls]
        return Conversation(self.turns, ended, error, costs)

    def _whole(self, calls: Sequence[Execution], conversation: Conversation) -> Execution:
        """The last call, with the usage of all. Its latency is that of the slowest, since a
        time-out is for each call, and a longer conversation is no slower to the user."""
        artifacts: dict[str, list[Any]] = {}
        for call in self._calls:
            for kind, payloads in call.artifacts.items():
                artifacts.setdefault(kind, []).extend(payloads)
        first_tokens = [call.first_token_ms for call in calls if call.first_token_ms is not None]
        return structs.replace(
            calls[-1],
            latency_ms=max(call.latency_ms for call in calls),
            first_token_ms=max(first_tokens, default=None),
            attempts=1 + sum(call.attempts - 1 for call in calls),
            usage=total_usage(call.usage for call in calls),
            spent=total_spent(calls),
            artifacts=artifacts | {CONVERSATION: [to_builtins(conversation)]},
            masked=self._masked,
            tape=None,
        )
