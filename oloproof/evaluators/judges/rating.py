"""A judge that places an output on a described scale."""

from typing import TYPE_CHECKING, Any, ClassVar

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError
from oloproof.evaluators.base import ExecutedCase, Verdict
from oloproof.evaluators.judges import prompts
from oloproof.evaluators.judges.files import Attachments
from oloproof.evaluators.judges.text import TextJudge
from oloproof_events.trust import Scale
from oloproof_events.vocabulary import ValueKind

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Tally

_HIGHEST = 10


class RatingJudge(TextJudge, frozen=True, kw_only=True, dict=True, tag="rating_judge"):
    """Its metric is the mean rating. `scale` describes the lowest level, the highest, and any
    between them."""

    scale: dict[int, str]

    KIND: ClassVar[ValueKind] = ValueKind.score
    TASK: ClassVar[str] = prompts.RATING_TASK
    PROMPT: ClassVar[str] = prompts.RATING
    SUBJECT: ClassVar[str] = "what is to be rated"

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = self.scale
        if len(levels) < 2 or not all(type(n) is int and 0 <= n <= _HIGHEST for n in levels):
            raise ConfigError(
                f"`scale` describes two or more levels, each a whole number from 0 to {_HIGHEST}, "
                "as in {1: useless, 3: partly helps, 5: solves it}.",
                "scale",
            )
        for level in (level for level, meaning in levels.items() if not meaning.strip()):
            raise ConfigError(f"level {level} is blank. Describe it, or leave it out.", "scale")

    @property
    def grading(self) -> Scale:
        return Scale("rating", min(self.scale), max(self.scale))

    @property
    def wording(self) -> str:
        levels = (f"\n{level}: {self.scale[level].strip()}" for level in sorted(self.scale))
        return f"{self.rubric_text}{''.join(levels)}"

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {
            "scale": {str(n): self.scale[n] for n in sorted(self.scale)}
        }

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        low, high = self.grading.low, self.grading.high
        levels = tuple(range(low, high + 1))
        form = prompts.ReplyForm("rating", levels, f"a whole number from {low} to {high}")
        rating, why = yield from self.consult(
            chat, Attachments(self.shown(case), case.read_file), form, tally
        )
        return Verdict(score=rating, explanation=why)
