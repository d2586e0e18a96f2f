"""A small trained model that scores a text, or a pair of texts, for each of its labels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError
from oloproof.evaluators.base import ExecutedCase, Services, Unreadable, Verdict
from oloproof.evaluators.judges.base import ModelJudge, tallied
from oloproof.masking import without_credentials
from oloproof.settings.section import Seconds
from oloproof.values.json import listed_keys
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion

if TYPE_CHECKING:
    from oloproof.models.endpoint import Tally
    from oloproof.models.tei import Tei

Score = Annotated[float, Meta(ge=0, le=1)]


def _starts_at(path: str, root: str) -> bool:
    return path == root or path.startswith(f"{root}.")


def _at(roots: dict[str, Any], path: str) -> Any:
    """The name of a part may itself hold dots, as metadata.source does."""
    root = next((root for root in roots if _starts_at(path, root)), None)
    return root and lookup({"root": roots[root]}, "root" + path.removeprefix(root))


class ModelClassifier(ModelJudge, frozen=True, kw_only=True, dict=True, tag="model_classifier"):
    """Passes when the score of `label` is at least `min_score`, or strictly under `max_score`."""

    base_url: str
    label: str
    min_score: Score | None = None
    max_score: Score | None = None
    text: str = "output"
    premise: str | None = None
    timeout_s: Seconds = 30

    def __post_init__(self) -> None:
        if (self.min_score is None) == (self.max_score is None):
            raise ConfigError(
                "a model_classifier needs exactly one of `min_score` and `max_score`."
            )
        roots = ("input", "expected", "output", *self.also_shown)
        for field, path in (("text", self.text), ("premise", self.premise)):
            if path is not None and not any(_starts_at(path, root) for root in roots):
                raise ConfigError(
                    f"`{field}` starts at input, expected, output or a part that `reads` lists, "
                    "as in output.answer.",
                    field,
                )
        for name in self.also_shown:
            if not any(_starts_at(path, name) for path in self._paths):
                raise ConfigError(
                    f"a classifier sees only `text` and `premise`, and neither names {name}.",
                    "reads",
                )

    @property
    def provider_name(self) -> Literal["tei"]:
        return "tei"

    @property
    def _paths(self) -> list[str]:
        return [self.premise, self.text] if self.premise else [self.text]

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return tuple(p.removeprefix("expected.") for p in self._paths if p.startswith("expected."))

    def exclusion(self, row: Case) -> Exclusion | None:
        references = (path for path in self._paths if path.startswith("expected"))
        lacking = any(lookup({"expected": row.expected}, p) in (ABSENT, None) for p in references)
        return Exclusion.no_expected if lacking else None

    def read(self, case: ExecutedCase) -> Any:
        roots = {"input": case.scenario.input, "expected": case.expected, "output": case.output}
        roots |= self.parts_read(case)
        if "passages" in roots:
            roots["passages"] = "\n\n".join(passage["text"] for passage in roots["passages"])
        values = (_at(roots, path) for path in self._paths)
        return [value if isinstance(value, str) else None for value in values]

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        from oloproof.models.tei import Tei

        server = Tei(self.access(services))
        services.on_close.append(server.close)
        return tallied(lambda case, tally: self._ask(server, case, tally))

    def _ask(self, server: "Tei", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        texts = self.read(case)
        if None in texts:
            path = self._paths[texts.index(None)]
            raise Unreadable(f"the classifier needs text at {path}, and this case has none there")
        scores = yield from server.predict(list(map(without_credentials, texts)), tally)
        score = scores.get(self.label)
        if score is None:
            labels = listed_keys(scores)
            raise Unreadable(f"the classifier has no label '{self.label}'; it has: {labels}")
        if not 0 <= score <= 1:
            raise Unreadable(f"the classifier's score, {score:g}, is not from 0 to 1")
        passed = (
            score >= (self.min_score or 0) if self.max_score is None else score < self.max_score
        )
        return Verdict(passed=passed, explanation={"label": self.label, "score": score})
