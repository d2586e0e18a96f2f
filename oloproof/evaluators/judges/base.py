"""What every judge that asks one model has: an address, a key, and a tally of its calls.

These modules are loaded at every start, so the providers are imported only when a judge is used.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec import structs

from oloproof.calls.steps import Failure, Steps
from oloproof.evaluators.base import (
    CallingEvaluator,
    ExecutedCase,
    Services,
    Setup,
    Unreadable,
    Verdict,
)
from oloproof.evaluators.judges import prompts
from oloproof.evaluators.judges.reads import (
    ABOUT_STEPS,
    checked_reads,
    kind_read,
    parts,
    parts_present,
)
from oloproof.models.settings import ChatProvider, CommandLine, ModelSettings
from oloproof.settings.section import Seconds
from oloproof_events.case import Case
from oloproof_events.media import files_in
from oloproof_events.policy import Name

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import ModelAccess, Tally


class ModelJudge(CallingEvaluator, frozen=True, kw_only=True, dict=True):
    """It repeats the fields of `ModelSettings`, since a struct cannot inherit from two."""

    model: Name
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: CommandLine | None = None
    headers: dict[str, str] = {}
    parameters: dict[str, Any] = {}
    timeout_s: Seconds = 60
    reads: tuple[str, ...] | None = None

    OUTSIDE_IDENTITY: ClassVar[frozenset[str]] = frozenset(
        {"on_execution_error", "api_key_env", "timeout_s", "provider"}
    )

    @property
    def provider_name(self) -> ChatProvider | Literal["tei"]:
        raise NotImplementedError

    @property
    def model_settings(self) -> ModelSettings:
        return ModelSettings(
            provider=self.provider_name,
            model=self.model,
            base_url=self.base_url,
            api_key_env=self.api_key_env,
            api_key_command=self.api_key_command,
            headers=self.headers,
            parameters=self.parameters,
            timeout_s=self.timeout_s,
        )

    @property
    def address(self) -> str:
        return self.model_settings.address

    @property
    def key_variable(self) -> str:
        return self.model_settings.key_variable

    @property
    def needs_key(self) -> bool:
        return self.model_settings.needs_key

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model,)

    def resolved(self, setup: Setup) -> Self:
        self.model_settings.check()
        return structs.replace(super().resolved(setup), reads=checked_reads(self.reads))

    @property
    def also_shown(self) -> tuple[str, ...]:
        return self.reads or ()

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return tuple(filter(None, map(kind_read, self.also_shown)))

    def parts_read(self, case: ExecutedCase) -> dict[str, Any]:
        """Those that `reads` names and the case has."""
        return parts_present(self.also_shown, case.scenario.metadata, case.execution.artifacts)

    def with_address(self) -> Self:
        """With its address written out, so that another machine's variables cannot change it."""
        return structs.replace(self, base_url=self.address)

    def declaration(self) -> dict[str, Any]:
        from oloproof.network.http import printable_url

        shared = ("api_key_command", "headers", "parameters")
        declared = {k: v for k, v in super().declaration().items() if k not in shared}
        shown = self.model_settings.request_declaration()
        return declared | {"base_url": printable_url(self.address), **shown}

    def identity(self) -> dict[str, Any]:
        """A query may choose the model, so its values count, though they are never stored."""
        from oloproof.network.http import without_login

        place = {"base_url": without_login(self.address), "protocol": self.model_settings.protocol}
        identity = super().identity() | place
        if not self.reads:
            identity.pop("reads", None)
        return identity

    def access(self, services: Services) -> "ModelAccess":
        from oloproof.models.endpoint import Limits

        settings = self.model_settings
        if settings.endpoint not in services.shared:
            limits = Limits(services.judge_concurrency, services.warn)
            services.shared[settings.endpoint] = limits
            services.thread_needs.append(limits.threads_wanted)
        limits = services.shared[settings.endpoint]
        return settings.access(
            services.network, limits, services.root, role="judge", name=self.criterion
        )


def tallied(
    ask: Callable[[ExecutedCase, "Tally"], Steps[Verdict]],
) -> Callable[[ExecutedCase], Steps[Verdict]]:
    """Whatever goes wrong with one case leaves it missing, with what it spent."""
    from oloproof.models.chat import CutOff, PromptTruncated, Refused
    from oloproof.models.endpoint import CALL_ERRORS, Tally

    faults = (*CALL_ERRORS, CutOff, PromptTruncated, Refused, Unreadable)

    def judge(case: ExecutedCase) -> Steps[Verdict]:
        tally = Tally()
        try:
            verdict = yield from ask(case, tally)
        except faults as error:
            verdict = Verdict(error=Failure.of(error))
        return structs.replace(verdict, models=tally.uses())

    return judge


class ChatJudge(ModelJudge, frozen=True, kw_only=True, dict=True):
    provider: ChatProvider

    @property
    def provider_name(self) -> ChatProvider:
        return self.provider

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        chat = self.model_settings.open_chat(self.access(services))
        services.on_close.append(chat.close)
        return tallied(lambda case, tally: self.ask(chat, case, tally))

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        raise NotImplementedError

    def check_files(self, row: Case) -> None:
        from oloproof.models.attachments import check_files

        added = parts_present(self.also_shown, row.metadata, {})
        files = files_in([row.input, row.expected, *added.values()])
        check_files(files, self.model_settings, f"the judge '{self.criterion}'")

    @property
    def wording(self) -> str:
        """The user's own rubric or question."""
        raise NotImplementedError

    @property
    def asks_about_unseen_steps(self) -> bool:
        return self.reads is None and bool(ABOUT_STEPS.search(self.wording))

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"parts": self.parts_note} if self.reads else {})

    @property
    def parts_note(self) -> str:
        """What the prompt says of the parts that `reads` adds."""
        return prompts.parts_note(self.also_shown)

    def read(self, case: ExecutedCase) -> Any:
        return _answer(case) | self.parts_read(case)

    def shown(self, case: ExecutedCase) -> dict[str, Any]:
        """What the model sees. A case that lacks a part of it is `Unreadable`."""
        added = parts(self.also_shown, case.scenario.metadata, case.execution.artifacts)
        return self.shown_by_type(case) | added

    def shown_by_type(self, case: ExecutedCase) -> dict[str, Any]:
        return _answer(case)


def _answer(case: ExecutedCase) -> dict[str, Any]:
    return {"input": case.scenario.input, "expected": case.expected, "output": case.output}
