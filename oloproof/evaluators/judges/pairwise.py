"""A judge that says which of two systems' answers is better."""

from typing import TYPE_CHECKING, Any, ClassVar

from oloproof.calls.steps import Steps
from oloproof.evaluators.base import ExecutedCase, Verdict
from oloproof.evaluators.judges import prompts
from oloproof.evaluators.judges.files import Attachments
from oloproof.evaluators.judges.reads import kind_read, parts, parts_present
from oloproof.evaluators.judges.text import TextJudge
from oloproof.systems.base import Execution
from oloproof.values.equality import same_value
from oloproof_events.run import Side
from oloproof_events.trust import PREFERENCE, Scale
from oloproof_events.vocabulary import ValueKind

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Tally

_CANDIDATE_FIRST: dict[str, Side] = {"A": 1, "B": -1, "tie": 0}
_BASELINE_FIRST: dict[str, Side] = {"A": -1, "B": 1, "tie": 0}


class PairwiseJudge(TextJudge, frozen=True, kw_only=True, dict=True, tag="pairwise_judge"):
    """Asked in both orders: 1 if it prefers the candidate both times, -1 if the baseline, else 0.

    A run only declares it. It judges when two runs are compared.
    """

    KIND: ClassVar[ValueKind] = ValueKind.score
    TASK: ClassVar[str] = prompts.PAIRWISE_TASK
    PROMPT: ClassVar[str] = prompts.PAIRWISE
    SUBJECT: ClassVar[str] = "what makes one answer better than another"

    @property
    def grading(self) -> Scale:
        return PREFERENCE

    @property
    def parts_note(self) -> str:
        own = " A part named `A.NAME` or `B.NAME` is that system's own." * bool(self._recorded)
        return super().parts_note + own

    @property
    def _recorded(self) -> list[str]:
        """The parts in `reads` that each system has its own of."""
        return [name for name in self.also_shown if kind_read(name)]

    def read(self, case: ExecutedCase) -> Any:
        assert case.baseline
        recorded = parts_present(self._recorded, None, case.baseline.artifacts)
        return [super().read(case), case.baseline.output, recorded]

    def _side(self, letter: str, answer: Execution) -> dict[str, Any]:
        recorded = parts(self._recorded, None, answer.artifacts)
        return {letter: answer.output} | {f"{letter}.{name}": v for name, v in recorded.items()}

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        assert case.baseline
        candidate, baseline = case.execution, case.baseline
        own = ("output", *self._recorded)
        given = {name: value for name, value in self.shown(case).items() if name not in own}
        if same_value(self._side("A", candidate), self._side("A", baseline)):
            return Verdict(score=0, explanation="The two answers are the same.")
        shown = Attachments(
            given | self._side("A", candidate) | self._side("B", baseline), case.read_file
        )
        letter, why_first = yield from self.consult(chat, shown, prompts.BETTER, tally)
        first = _CANDIDATE_FIRST[letter]
        shown = Attachments(
            given | self._side("A", baseline) | self._side("B", candidate), case.read_file
        )
        letter, why_second = yield from self.consult(chat, shown, prompts.BETTER, tally)
        second = _BASELINE_FIRST[letter]
        return Verdict(
            score=first if first == second else 0,
            orders=(first, second),
            explanation={"candidate_as_A": why_first, "candidate_as_B": why_second},
        )
