"""A judge that is asked for one token, and read by the odds that it gave each answer."""

from math import exp, log, tanh
from string import ascii_uppercase
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError, nearest
from oloproof.evaluators.base import ExecutedCase, Unreadable, Verdict
from oloproof.evaluators.judges import prompts
from oloproof.evaluators.judges.base import ChatJudge
from oloproof.evaluators.judges.files import Attachments
from oloproof.masking import without_credentials
from oloproof.settings.section import Section
from oloproof.values.paths import lookup

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Tally

MIN_COVERAGE = 0.5
CLIP = 1e-6
_DIGITS = 12
"""Shares are rounded, so that the error of exp(log(p)) cannot put one below its threshold."""
_FORM_FIELDS = {
    "yes_no": (),
    "choice": ("options", "pass_options"),
    "score": ("levels", "pass_at_least"),
}


class Calibration(Section, frozen=True, kw_only=True):
    """Replaces a share p by sigmoid(slope * logit(p) + intercept)."""

    slope: Annotated[float, Meta(gt=0)]
    intercept: float
    from_version: str

    def apply(self, share: float) -> float:
        share = min(max(share, CLIP), 1 - CLIP)
        odds = self.slope * log(share / (1 - share)) + self.intercept
        return round((1 + tanh(odds / 2)) / 2, _DIGITS)


class ProbabilityJudge(ChatJudge, frozen=True, kw_only=True, dict=True, tag="probability_judge"):
    """Passes when the passing answers have at least `min_probability` of the answers' odds."""

    question: str
    form: Literal["yes_no", "choice", "score"]
    min_probability: Annotated[float, Meta(gt=0, le=1)]
    options: dict[str, str | None] | None = None
    pass_options: tuple[str, ...] | None = None
    levels: dict[str, str | None] | None = None
    pass_at_least: str | None = None
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if self.provider == "anthropic":
            raise ConfigError(
                "Anthropic's API gives no token probabilities. Use a rubric_judge with it.",
                "provider",
            )
        if self.provider in ("openai_responses", "gemini"):
            raise ConfigError(
                "token probabilities are read from chat completions. Use `openai` or "
                "`openai_compatible`, or a rubric_judge.",
                "provider",
            )
        if not self.question.strip():
            raise ConfigError("the question is blank. Say what the judge is to answer.", "question")
        for form, names in _FORM_FIELDS.items():
            for name in names:
                if form == self.form and not getattr(self, name):
                    raise ConfigError(f"`form: {form}` needs `{name}`. Add it.", "form")
                if form != self.form and getattr(self, name) is not None:
                    raise ConfigError(f"`{name}` goes with `form: {form}`. Remove it.", name)
        if self.form != "yes_no":
            self._check_answers(*_FORM_FIELDS[self.form])

    def _check_answers(self, listed: str, chosen: str) -> None:
        answers = self.answers
        if not 2 <= len(answers) <= 20:
            raise ConfigError(f"`{listed}` takes 2 to 20 answers, not {len(answers)}.", listed)
        for name in self.pass_options or [self.pass_at_least or ""]:
            if name not in answers:
                raise ConfigError(
                    f"'{name}' is not one of the `{listed}`.{nearest(name, answers)}", chosen
                )
        if len(self.passing) == len(answers):
            raise ConfigError(f"every answer would pass. Change `{chosen}`.", chosen)

    @property
    def answers(self) -> dict[str, str | None]:
        """Each answer and its description, in order."""
        return self.options or self.levels or {"yes": None, "no": None}

    @property
    def passing(self) -> list[str]:
        names = list(self.answers)
        if self.pass_at_least:
            return names[names.index(self.pass_at_least) :]
        return [name for name in names if name in (self.pass_options or ["yes"])]

    def identity(self) -> dict[str, Any]:
        """The order of the answers decides their letters, so it counts."""
        return super().identity() | {
            "pass_options": self.passing,
            "prompt": [prompts.PROBABILITY, self._menu()],
        }

    @property
    def wording(self) -> str:
        return self.question

    def calibrated(self, share: float) -> float:
        """What is held against `min_probability`, given a verdict's raw `probability`."""
        return self.calibration.apply(share) if self.calibration else share

    def _menu(self) -> str:
        if self.form == "yes_no":
            return prompts.YES_NO
        lines = [
            f"{letter}. {name}: {meaning}" if meaning else f"{letter}. {name}"
            for letter, (name, meaning) in zip(ascii_uppercase, self.answers.items(), strict=False)
        ]
        *others, last = list(ascii_uppercase[: len(lines)])
        return "\n".join([*lines, prompts.LETTERS.format(others=", ".join(others), last=last)])

    def _odds(self, candidates: Any) -> dict[str, float]:
        """The probability of each answer, over all of its spellings."""
        if not isinstance(candidates, list) or not candidates:
            raise Unreadable(
                "the reply has no token probabilities. Use a model and a server that give "
                "`logprobs`, or a rubric_judge."
            )
        words = self.form == "yes_no"
        names = dict(zip(self.answers if words else ascii_uppercase, self.answers, strict=False))
        odds = dict.fromkeys(self.answers, 0.0)
        for candidate in candidates:
            token, logprob = lookup(candidate, "token"), lookup(candidate, "logprob")
            if isinstance(token, str) and type(logprob) in (int, float) and logprob > -1000:
                token = token.strip().rstrip(".):")
                if name := names.get(token.lower() if words else token):
                    odds[name] += exp(min(logprob, 0))
        return odds

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        from oloproof.models.chat import Question

        shown = Attachments(self.shown(case), case.read_file)
        material = f"{self.parts_note}\n{prompts.fenced(shown.parts)}".lstrip()
        prompt = prompts.PROBABILITY.format(
            material=material, question=self.question, answers=self._menu()
        )
        prompt = without_credentials(prompt)
        question = Question(prompt=prompt, messages=shown.messages(prompt), logprobs=True)
        answer = yield from chat.ask(question, tally)
        odds = self._odds(answer.first_token)
        coverage = sum(odds.values())
        if round(coverage, _DIGITS) < MIN_COVERAGE:
            start = without_credentials(answer.text)[:40]
            raise Unreadable(
                f"the answers have only {coverage:.1%} of the first token's probability, and "
                f"need {MIN_COVERAGE:.0%}; the judge began with {start!r}"
            )
        share = round(sum(odds[name] for name in self.passing) / coverage, _DIGITS)
        calibrated = self.calibrated(share)
        details = {
            "answer": max(odds, key=odds.__getitem__),
            "passing_probability": round(calibrated, 6),
            "probabilities": {name: round(each / coverage, 6) for name, each in odds.items()},
            "coverage": round(coverage, 6),
        }
        return Verdict(
            passed=calibrated >= self.min_probability,
            probability=share,
            explanation=details | {"sent": answer.sent} if answer.sent else details,
        )
