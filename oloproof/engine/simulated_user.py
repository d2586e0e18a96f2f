"""Asks a model what the user says next."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from oloproof.calls.steps import Failure, Steps
from oloproof.config.simulated_user import END, PROMPT, SimulatedUser
from oloproof.datasets.media import FileBytes
from oloproof.evaluators.base import Services, Unreadable
from oloproof.evaluators.judges.files import Attachments
from oloproof.evaluators.judges.prompts import fenced
from oloproof.masking import without_credentials
from oloproof.models.chat import CutOff, PromptTruncated, Question, Refused
from oloproof.models.endpoint import CALL_ERRORS, Limits, Tally
from oloproof_events.run import ModelUse
from oloproof_projections.run.conversation import Turn

_UNLIMITED = 1 << 20
"""It is asked by the threads that call the system, so their number is its limit."""


class Utterance(Struct, frozen=True):
    """With neither a `message` nor an `error`, the user has ended the conversation."""

    message: str | None = None
    error: Failure | None = None
    models: tuple[ModelUse, ...] = ()


class UserSimulator:
    def __init__(self, settings: SimulatedUser, services: Services) -> None:
        self.settings = settings
        settings.check()
        limits = Limits(_UNLIMITED, services.warn)
        access = settings.access(
            services.network, limits, services.root, role="simulated user", name=settings.model
        )
        self._chat = settings.open_chat(access)
        services.on_close.append(self._chat.close)

    def speak(self, goal: Any, turns: Sequence[Turn], read: FileBytes) -> Steps[Utterance]:
        tally = Tally()
        try:
            said = [{"user": turn.user, "reply": turn.reply} for turn in turns]
            shown = Attachments({"goal": goal, "conversation": said}, read)
            answer = yield from self._chat.ask(self._question(shown), tally)
            shown.check_seen(answer.text)
            message = _message(answer.text, opens=not turns)
        except (*CALL_ERRORS, CutOff, PromptTruncated, Refused, Unreadable) as error:
            return Utterance(error=Failure.of(error), models=tally.uses())
        return Utterance(message, models=tally.uses())

    def _question(self, shown: Attachments) -> Question:
        settings = self.settings
        instructions = f"\n\n{settings.instructions.strip()}" if settings.instructions else ""
        prompt = PROMPT.format(instructions=instructions, material=fenced(shown.parts))
        prompt = without_credentials(prompt)
        return Question(
            prompt=prompt,
            messages=shown.messages(prompt),
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
        )


def _message(text: str, *, opens: bool) -> str | None:
    """A farewell before the closing word is not sent."""
    if text.lstrip().startswith("<think>"):  # as local reasoning models write
        text = text.partition("</think>")[2]
    if not (text := text.strip()):
        raise Unreadable("its reply is empty")
    if not text.rstrip(".*`\"'").endswith(END):
        return without_credentials(text)
    if opens:
        raise Unreadable("it ended the conversation before its first message")
    return None
