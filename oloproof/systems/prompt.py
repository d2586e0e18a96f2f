"""A system that is a model and a prompt.

Its requests are recorded, priced and replayed by the same code as those of a Python app.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from msgspec import structs

from oloproof.calls.steps import Call, CallTimeout, Steps, Wait
from oloproof.capture.protocols import model_address
from oloproof.capture.protocols.base import ToolCall
from oloproof.capture.replay import ReplayRules
from oloproof.capture.tape import ReplayInterrupt, TapeMemory, TapeResult
from oloproof.errors import OloproofError, TransientError, within
from oloproof.models.attachments import check_files
from oloproof.models.chat import Completion, CutOff, PromptTruncated, Question, Stop
from oloproof.models.endpoint import CALL_ERRORS, Limits, Tally
from oloproof.models.messages import Message
from oloproof.network.access import Network
from oloproof.network.http import HttpError, Reply, printable_url, without_url_credentials
from oloproof.network.ramp import Auto
from oloproof.settings.loading import convert_settings
from oloproof.settings.section import Positive, Section
from oloproof.systems.attempts import failed
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.prompt_files import PromptWithFiles
from oloproof.systems.prompt_template import FilledPrompt, PromptTemplate, tools_of
from oloproof.systems.recorder import CaseRecorder, recording
from oloproof.systems.settings import PromptSettings, SystemSettings
from oloproof.systems.taped import with_model_calls
from oloproof.systems.templates import Templates
from oloproof.values.json import NotJson, from_json, to_json
from oloproof_events.case import Case
from oloproof_projections.run.artifacts import TRAJECTORY

_MOST_REPEATS = 50
_UNLIMITED = 1 << 20
"""The engine limits a system's calls, so the model layer need not."""


class _Sampling(Section, frozen=True, kw_only=True):
    """The `parameters` that mean the same to every provider, each of which spells them its way."""

    temperature: float | None = None
    max_tokens: Positive | None = None


class _FailureStands(OloproofError):
    """The case did not pass last time and its recording was erased, so it is not drawn again."""


class PromptSystem(System):
    kind = "prompt"
    runs_here = False
    checks_cases = True
    artifacts_setting = "prompt.tools"

    def __init__(
        self, settings: SystemSettings, written: PromptSettings, root: Path, network: Network
    ) -> None:
        self.name, self.version, self.replay = settings.name, settings.version, settings.replay
        self._root, self._network = root, network
        templates = Templates(settings.params)
        with within("prompt"):
            filled = FilledPrompt(written, templates, root)
            prompt, extra = filled.settings, templates.setting(written.parameters, "parameters")
            with within("parameters"):
                extra = convert_settings(extra, dict[str, Any])
                common = {name: extra.pop(name, None) for name in _Sampling.__struct_fields__}
                sampling = convert_settings(common, _Sampling)
            self.timeout_s = settings.timeout_s or prompt.timeout_s
            self._model = structs.replace(
                prompt, parameters=extra, timeout_s=self.timeout_s
            ).model_settings()
            self._model.check()
            with within("template_file" if filled.template_name else "template"):
                self._template = PromptTemplate(prompt.template, templates, filled.template_name)
            self._question = Question(
                **structs.asdict(sampling),
                schema=prompt.response_schema if isinstance(prompt.response_schema, dict) else None,
                tools=tools_of(prompt.tools),
                verbatim=True,
            )
        self.known_params, self.code_paths = templates.known_params, filled.files
        self.observed = frozenset([TRAJECTORY] if self._question.tools else [])
        request = self._model.request_declaration()
        declared = {
            "provider": prompt.provider,
            "model": prompt.model,
            "base_url": printable_url(self._model.address),
            "template": prompt.template,
            "tools": self._question.tools,
            "response_schema": self._question.schema,
            "headers": request.get("headers"),
            "parameters": extra | {k: v for k, v in common.items() if v is not None},
        }
        self.declaration = settings.declared({"prompt": {k: v for k, v in declared.items() if v}})
        self.unstored = without_url_credentials(self._model.address)
        address = model_address(f"{self._model.address.partition('?')[0]}/responses")
        if address and ReplayRules(hosts=self.replay).covers(address):
            self.not_reusable = "its model calls are replayed instead"
        elif not self.version:
            self.not_reusable = "no version declared"

    def check_case(self, case: Case) -> None:
        sent = PromptWithFiles(self._template, case.input, None).sent
        check_files(sent, self._model, "the model")

    def open(self, warn: Callable[[str], None]) -> None:
        self._warn, self._limits = warn, Limits(_UNLIMITED, warn)
        access = self._model.access(
            self._network, self._limits, self._root, role="model", name=self._model.model
        )
        self._chat = self._model.open_chat(access)

    def find_limit(self, auto: Auto) -> Callable[[], int]:
        throttle = self._chat.throttle
        throttle.find_limit(auto)
        return lambda: throttle.threads_wanted

    def close(self) -> None:
        self._chat.close()

    def as_message(self, output: Any) -> str:
        """A model's message is text, so a reply with a schema or with tool calls goes as JSON."""
        if self._question.tools and not output["tool_calls"]:
            output = output["text"]
        return output if isinstance(output, str) else to_json(output)[0].decode()

    def execute(self, task: Task) -> Steps[Execution]:
        read = media.read if (media := task.media) else None
        return self.answer(task, PromptWithFiles(self._template, task.input(), read).messages)

    def answer(self, task: Task, messages: list[Message]) -> Steps[Execution]:
        requests = _TapedRequests(task)
        question = structs.replace(self._question, messages=messages)
        try:
            completion = yield from requests.drive(self._chat.ask(question, Tally()))
            data, output = to_json(self._output(completion))
            execution = Execution(output, data)
        except (*CALL_ERRORS, CutOff, PromptTruncated, NotJson, _FailureStands) as error:
            execution = failed(error, 0)
        execution.latency_ms, execution.attempts = round(requests.ms, 3), max(requests.count, 1)
        tapes = requests.tapes
        return (
            with_model_calls(execution, tapes, self.timeout_s, staged=False) if tapes else execution
        )

    def _output(self, completion: Completion) -> Any:
        """A refusal or a cut-off reply is what a user would have got, so it is judged as it is."""
        if completion.stop is Stop.capped:
            self._warn(
                f"Some replies of {self._model.model} were cut off at the cap on tokens, and are "
                "judged as they are. Raise `max_tokens` in `parameters`."
            )
        answer: Any = completion.text
        if self._question.schema:
            try:
                answer = from_json(completion.text.encode())
            except NotJson:
                answer = completion.text
        if not self._question.tools:
            return answer
        calls = [{"name": c.name, "arguments": c.arguments} for c in self._tool_calls(completion)]
        return {"text": answer, "tool_calls": calls}

    def _tool_calls(self, completion: Completion) -> list[ToolCall]:
        address = model_address(self._chat.chat_url)
        assert address
        try:
            return address.wire.read([completion.body]).tool_calls
        except (LookupError, TypeError, ValueError, AttributeError):
            raise HttpError("the tool calls in the reply do not follow the protocol") from None


class _TapedRequests:
    """Makes the requests of one case. Each has its own time-out, and so its own tape."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._memory: TapeMemory | None = None
        self.tapes: tuple[TapeResult, ...] = ()
        self.count = 0
        self.ms = 0.0
        """The time of the requests and of the waits between them, less what a rate limit took."""

    def drive(self, steps: Steps[Completion]) -> Steps[Completion]:
        with closing(steps):
            try:
                step = next(steps)
                while True:
                    if isinstance(step, Wait):
                        self.ms += step.seconds * 1000
                        step = steps.send((yield step))
                        continue
                    try:
                        reply = yield from self._send(step)
                    except Exception as error:
                        step = steps.throw(error)
                    else:
                        step = steps.send(reply)
            except StopIteration as finished:
                return cast(Completion, finished.value)

    def _send(self, call: Call) -> Steps[Reply]:
        """It is sent again if replay got in its way."""
        for _ in range(_MOST_REPEATS):
            recorder = CaseRecorder(self._task.replicate, None, self._task.tape_setup, self._memory)
            outcome: Reply | BaseException
            self.count, start = self.count + 1, perf_counter()
            try:
                outcome = yield Call(
                    recording, (recorder, call.function, call.args), call.timeout_s
                )
            except (Exception, ReplayInterrupt) as error:
                outcome = error
            elapsed_ms = (perf_counter() - start) * 1000
            recorder.end_attempt(timed_out=isinstance(outcome, CallTimeout))
            self._memory, self.tapes = recorder.memory, self.tapes + recorder.tapes
            tape = recorder.tapes[-1] if recorder.tapes else TapeResult()
            if tape.repeat:
                continue
            if not (isinstance(outcome, Reply) and outcome.is_rate_limit):
                self.ms += elapsed_ms
            if tape.failure_stands:
                raise _FailureStands
            if tape.timed_out or isinstance(outcome, ReplayInterrupt):
                raise CallTimeout(call.timeout_s)
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome
        raise TransientError("its model call could not be replayed")
