"""Plays one conversation: the scripted turns, and then the simulated user's."""

from typing import TYPE_CHECKING, Any

from msgspec import convert, json, structs

from oloproof.cache.lookup import Hit
from oloproof.cache.policy import UNSEEN, Use
from oloproof.calls.steps import EARLIER_FAILURE, Failure, Steps
from oloproof.datasets.conversations import most_turns
from oloproof.engine.simulated_user import Utterance
from oloproof.systems.base import Execution
from oloproof.systems.conversation import Transcript, history
from oloproof_events.case import GOAL, TURNS
from oloproof_events.content import keep_value
from oloproof_events.run import UserSimulated
from oloproof_events.vocabulary import CallStatus, Category
from oloproof_projections.run.conversation import Ending, Turn

if TYPE_CHECKING:
    from oloproof.engine.task import CaseTask


def play(task: "CaseTask", earlier: Execution | None) -> Steps[Execution]:
    given, system, transcript = task.input(), task.context.system, Transcript(earlier)
    script, turns = given.get(TURNS, []), transcript.turns
    while len(turns) < most_turns(given):
        if simulated := len(turns) >= len(script):
            utterance = yield from _next_utterance(task, given[GOAL], turns)
            if utterance is None:
                task.key = None
                return Execution(status=CallStatus.ERROR, error=EARLIER_FAILURE)
            if utterance.error:
                task.user_was_away = utterance.error.outage
                return transcript.user_failed(utterance.error)
            if (user := utterance.message) is None:
                return transcript.finished(Ending.user)
        else:
            user = script[len(turns)]
        said = [one for turn in turns for one in (turn.user, system.as_message(turn.reply))]
        call = yield from task.take_turn(len(turns) + 1, history([*said, user]))
        if call.error:
            return transcript.system_failed(call)
        transcript.add(user, call, simulated=simulated)
    return transcript.finished(Ending.limit if GOAL in given else Ending.script)


def _next_utterance(task: "CaseTask", goal: Any, turns: list[Turn]) -> Steps[Utterance | None]:
    """The same history gets the same message, and the same failure unless that was an outage.
    Otherwise a system whose calls are replayed would have some conversations drawn again.

    None means that the case did not pass and its messages were erased, so that it stays failed.
    """
    context = task.context
    asked = [context.system.declaration, context.suite.input_digest(task.case), task.replicate]
    said = [[turn.user, turn.reply] for turn in turns]
    key = context.key.digest(json.encode(["simulated user", asked, said], order="sorted"))
    stored = context.cache.find(key, Use.simulated_user) if context.cache else UNSEEN
    if not isinstance(stored, Hit):
        return None if stored.failure_stands else (yield from _asked(task, goal, turns, key))
    event, content = stored.event, stored.content
    assert isinstance(event, UserSimulated)
    task.events.append(task.reuse(stored, event))
    error = convert(content.value(event.error), Failure) if event.error else None
    return Utterance(content.value(event.message), error)


def _asked(task: "CaseTask", goal: Any, turns: list[Turn], key: bytes) -> Steps[Utterance]:
    context, user = task.context, task.context.simulator
    assert user
    utterance = yield from user.speak(goal, turns, context.suite.media.read)
    for use in utterance.models:
        if use.usage:
            context.meter.spend(use.usage, user.settings.model, "simulated user")
    event = UserSimulated(
        case=task.case, replicate=task.replicate, turn=len(turns) + 1, models=utterance.models
    )
    if error := utterance.error:
        detail = keep_value(Category.error_detail, error, task.pieces)
        kept_key = None if error.outage else key
        event = structs.replace(event, error=detail, outage=error.outage, key=kept_key)
    else:  # it may quote both the goal and the system's replies
        message = keep_value(Category.raw_inputs, utterance.message, task.pieces)
        message = structs.replace(message, also=(Category.raw_outputs,))
        event = structs.replace(event, message=message, key=key)
    task.events.append(event)
    task.save(costly=True)
    return utterance
