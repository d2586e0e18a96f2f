"""For `fuzz_readers.py`: the readers of what models, servers, judges and labellers send.

Each entry of `READERS` has a `Reader`'s fields. Besides not crashing, a reader must keep the
promises that its callers rely on, which are asserted here.
"""

import atexit
import csv
import io
import json
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from model_stand_in import ROUTES, Answer, Prompted, amazon_event

import oloproof
from oloproof.capture.calls import ModelCall
from oloproof.capture.keys import meaning_of
from oloproof.capture.protocols import WIRE_FORMATS, model_address, parse_reply
from oloproof.capture.protocols.framing import frames
from oloproof.capture.trajectories import trajectory_of
from oloproof.diagnosis.corpus import look_up_in
from oloproof.errors import ConfigError, OloproofError
from oloproof.evaluators.extraction import extractor
from oloproof.evaluators.judges.prompts import BETTER, PASS_FAIL, ReplyForm
from oloproof.evaluators.judges.replies import read_verdict
from oloproof.evaluators.numbers import agreement, last_number, read_number
from oloproof.labels.labelling import draw_sample
from oloproof.labels.sheets import read_sheet
from oloproof.models.anthropic import AnthropicChat
from oloproof.models.gemini import GeminiChat
from oloproof.models.openai_chat import OpenAiChat
from oloproof.models.openai_responses import ResponsesChat
from oloproof.network.http import HttpError, Reply
from oloproof.network.streams import stream_events
from oloproof.report.cases.model_calls import sent
from oloproof.store.project import ProjectStore
from oloproof.systems.prompt_template import PromptTemplate
from oloproof.systems.streamed import joined
from oloproof.systems.templates import Templates
from oloproof.values.json import NotJson, from_json, to_json
from oloproof.values.paths import ABSENT
from oloproof_events.model_calls import ModelCallStatus, ModelProtocol, StoredReply
from oloproof_projections.journal.executions import Executions

Read = Callable[[Path], object]

_AMAZON = "application/vnd.amazon.eventstream"
_PATHS = {
    "/chat/completions": ["/v1/chat/completions"] * 2,
    "/responses": ["/v1/responses"] * 2,
    "/v1/messages": ["/v1/messages"] * 2,
    "enerateContent": ["/v1/models/m:generateContent", "/v1/models/m:streamGenerateContent"],
    "/api/chat": ["/api/chat"] * 2,
    "/converse": ["/model/m/converse", "/model/m/converse-stream"],
}
"""For each route of the stand-in: the path of a whole reply, and that of a stream."""
_TOOL, _TEXT = Answer(tool=("lookup", {"order": 7})), Answer(text="Café, 7.")
_CHATS = {
    "/chat/completions": OpenAiChat,
    "/responses": ResponsesChat,
    "/v1/messages": AnthropicChat,
    "enerateContent": GeminiChat,
}


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


def _document(path: Path) -> dict[str, Any]:
    try:
        document = from_json(path.read_bytes())
    except NotJson:
        return {}
    return document if isinstance(document, dict) else {}


def _text(path: Path) -> str:
    """As it would come out of JSON or YAML, which let no other text through."""
    return path.read_bytes().decode(errors="replace")


def _refusing(read: Read, *kinds: type[Exception]) -> Read:
    """These readers are given no file, so their callers say where the fault is."""

    def refusing(path: Path) -> object:
        try:
            return read(path)
        except kinds as error:
            assert 0 < len(str(error).encode()) < 2000, f"a refusal of {len(str(error))} characters"
            raise ConfigError(f"{path.name}: refused") from None

    return refusing


def _spoken(route: str, answer: Answer, *, stream: bool) -> tuple[str, bytes]:
    body = {"stream": stream, "stream_options": {"include_usage": True}}
    kind, chunks = ROUTES[route](Prompted(_PATHS[route][stream], body, {}), answer, "m", (20, 5))
    return kind, b"".join(chunks)


def _reply_frames() -> dict[str, Any]:
    return {
        f"{model_address(f'http://localhost{paths[0]}').wire.protocol} {stream} {name}": frames(
            *reversed(_spoken(route, answer, stream=stream))
        )
        for route, paths in _PATHS.items()
        for stream in (False, True)
        for name, answer in (("tool", _TOOL), ("text", _TEXT))
    }


def _call(protocol: ModelProtocol, data: bytes, media_type: str | None = None) -> ModelCall:
    reply = StoredReply(media_type=media_type, body=data.decode("latin-1"), binary=True)
    parsed = parse_reply(protocol, reply)
    # Each field is of its type. An ill-formed tool call is kept, to make the trajectory invalid.
    msgspec.convert(msgspec.to_builtins(parsed) | {"tool_calls": []}, type(parsed))
    assert parsed.error_status is None or parsed.error_status >= 300
    msgspec.json.encode(parsed)
    place = {"url": "", "host": "", "model": None, "request": ""}
    return ModelCall(protocol=protocol, parsed=parsed, status=ModelCallStatus.OK, **place)


def _replies(path: Path) -> object:
    """Well-framed replies whose values are damaged. Those that are unchanged are passed over."""
    read = []
    for name, listed in _document(path).items():
        if name in _FRAMES and isinstance(listed, list) and (not read or listed != _FRAMES[name]):
            data = b"".join(b"data: %b\n\n" % msgspec.json.encode(frame) for frame in listed)
            read.append(trajectory_of([_call(ModelProtocol(name.split()[0]), data)], []))
    return read


def _stream(media_type: str) -> Read:
    return lambda path: [
        trajectory_of([_call(protocol, path.read_bytes(), media_type)], [])
        for protocol in WIRE_FORMATS
    ]


_CALLED = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
_REQUESTS = {
    "openai_chat": {
        "model": "m",
        "tools": [{"type": "function"}],
        "messages": [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
            {"role": "assistant", "tool_calls": [_CALLED]},
            {"role": "tool", "tool_call_id": "c", "name": "lookup", "content": "7"},
        ],
    },
    "openai_responses": {
        "instructions": "Be brief.",
        "input": [{"type": "function_call_output", "call_id": "c", "output": "7"}],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"content": [{"type": "tool_result", "tool_use_id": "c", "content": "7"}]}],
    },
    "gemini": {"contents": [{"parts": [{"functionResponse": {"name": "lookup", "response": 7}}]}]},
    "ollama": {"messages": [{"role": "tool", "tool_name": "lookup", "content": "7"}]},
    "bedrock": {"messages": [{"content": [{"toolResult": {"toolUseId": "c", "content": []}}]}]},
}


def _requests(path: Path) -> object:
    asked = msgspec.json.encode({"choices": [{"message": {"tool_calls": [_CALLED]}}]})
    shown = [sent(_text(path))]
    for name, request in _document(path).items():
        if name not in _REQUESTS or not isinstance(request, dict):
            continue
        wire, answered = WIRE_FORMATS[ModelProtocol(name)], _call(ModelProtocol(name), b"")
        shown.append(sent(msgspec.json.encode(request).decode()))
        with suppress(Exception):  # as the hook does, which then passes the call on unrecorded
            wire.is_stateful(request)
            answered.tool_results = wire.tool_results(request)
            meaning_of(wire, request)
        shown.append(trajectory_of([_call(ModelProtocol.openai_chat, asked), answered], []))
    return shown


def _completions(path: Path) -> object:
    """Replies to our own requests, for a judge or a prompt."""
    read = []
    for route, body in _document(path).items():
        with suppress(HttpError):
            if kind := _CHATS.get(route):
                chat, data = kind.__new__(kind), msgspec.json.encode(body)
                assert 100 < chat.with_true_status(Reply(200, {}, data, [])).status < 600
                completion = chat.read(body)
                assert isinstance(body, dict)
                read.append(msgspec.convert(msgspec.to_builtins(completion), type(completion)))
    return read


def _http_stream(media_type: str, output_path: str | None) -> Read:
    def read(path: Path) -> object:
        body = path.read_bytes()
        arrivals = [(size, float(size)) for size in (*range(7, len(body), 7), len(body)) if size]
        events = stream_events(Reply(200, {"content-type": media_type}, body, [], arrivals))
        return to_json(joined(events or [], output_path).output)

    return _refusing(read, HttpError)


_INPUT = {"q": "Café {{ x }}?", "n": 3, "items": [{"k": "a"}, {"k": 2.5}]}
_PARAMS = {"style": "brief", "n": 2}
_TEMPLATE = b"""\
{# note #}{% set most = params.n ** 2 * 3 %}Be {{ params["style"] | upper }}: {{ input.q[:40] }}
{% for item in input.items if item.k -%}{{ loop.index }}. {{ item | tojson(1) }}{% endfor %}
{% macro say(x, y="-") %}{{ y * 2 ~ x }}{% endmacro %}{{ say(input.n // 2 % most) }}
{% if input.gone is defined %}{{ input.gone }}{% else %}{{ "%s" | format(1e3) }}{% endif %}
{% raw %}{{ kept }}{% endraw %} {{ input.items | map(attribute="k") | join(", ") | truncate(30) }}
"""
_BODY = {
    "q": "{{ input.q }}",
    "sizes": ["{{ [input.n + 1, {'a': params.n / 4}] }}", "{{- input.items | length -}}", 1, None],
    "text": "{{ params.style }}: {{ input.items[0].k | default('x') }}",
}


def _prompt(path: Path) -> object:
    return to_json(PromptTemplate(_text(path), Templates(_PARAMS), path.name).messages(_INPUT))


def _body(path: Path) -> object:
    return to_json(Templates(_PARAMS).value(_document(path))(_INPUT))


_JUDGE_REPLY = b"""\
<think>Is it {"pass": false}? No.</think>
```json
{"rationale": "It says \\"caf\\u00e9\\".", "pass": true, "better": "A", "rating": 4, "more": [{}]}
```
"""
_FORMS = PASS_FAIL, BETTER, ReplyForm("rating", (1, 2, 3, 4, 5), "a whole number from 1 to 5")


def _verdicts(path: Path) -> object:
    verdicts = []
    for form in _FORMS:
        with suppress(OloproofError):
            verdict, why = read_verdict(_text(path), 'It has "rating": 4 in it.', form)
            assert any(verdict == value and type(verdict) is type(value) for value in form.values)
            verdicts.append(to_json([verdict, why]))
    return verdicts


_NUMBERS = """\
$1,250,000.50
(−7 1/2)
1.250,5 EUR
\\boxed{-\\frac{3}{4}}
12 345 million
6.02 × 10^{23}
1e-400%
2½k
٣٫٥ per cent
So 2024-01-02 at 10:30 gives 1,2,3 or x^2 = .5
""".encode()


def _numbers(path: Path) -> object:
    numbers = []
    for line in _text(path).split("\n"):
        for text in (line, last_number(line)):
            numbers += filter(None, (read_number(text, mark) for mark in ("point", "comma")))
    for one, other in zip(numbers, numbers[3:], strict=False):
        assert all(reading.is_finite() for reading in one.readings)
        for percent in (None, "points", "fraction"):
            agreement(one, other, percent, 0.1, 1e-3)
    return numbers


_ANSWERS = b"""\
(A) is not right, nor **B**. Option C, or D.
The answer is: \\boxed{\\text{(e)}}.
```json
{"choice": "E", "n": [1.5e3, "```"]}
```
"""
_EXTRACTORS = [extractor(name, "extract") for name in ("json", "choice", "last_number")]


def _extracted(path: Path) -> object:
    parts = (extract(_text(path)) for extract in _EXTRACTORS)
    return to_json([part for part in parts if part is not ABSENT])


_ROW = {
    "scenario_id": "007",
    "passed": "pass",
    "labelled_by": "Ana",
    "note": "'=Two\nlines",
    "run_id": "RUN",
    "criterion": "ok",
    "purpose": "measurement",
    "sample_seed": 1,
    "sample_requested_size": 2,
    "sample_index": 0,
    "execution_id": "",
}
_ROWS = [
    _ROW,
    _ROW | {"scenario_id": 7, "passed": False, "purpose": "review", "execution_id": "ID"},
]


def _sheet() -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([list(_ROW), *(row.values() for row in _ROWS)])
    return text.getvalue().encode()


@cache
def _labelled_run() -> tuple[Executions, str]:
    """A judged run with a sample, in a store that lasts as long as this process."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    folder = until_exit.enter_context(tempfile.TemporaryDirectory())
    judge = oloproof.evaluators.evaluator(criterion="ok", judge=True, version="1")(lambda _: True)
    with chdir(folder):
        rows = [{"id": name, "input": name} for name in ("007", "b")]
        run = oloproof.evaluate(system=lambda n: n, dataset=rows, evaluators=[judge]).run.id
    answers = Executions(until_exit.enter_context(ProjectStore.of(Path(folder))).journal)
    draw_sample(answers, answers.state(run), 0, 2, seed=1)
    return answers, run


def _labels(path: Path) -> object:
    """The run's ids differ each time, so a sheet has placeholders for them."""
    answers, run = _labelled_run()
    data = path.read_bytes().replace(b"RUN", run.encode())
    path.write_bytes(data.replace(b"ID", answers.execution_id(run, 0).encode()))
    try:
        return to_json(read_sheet(answers, path))
    except ConfigError as error:  # it lists one fault a line
        raise ConfigError(str(error).replace("\n", " ")) from None


def _corpus(path: Path) -> object:
    look_up = look_up_in(path, {"a", "7"})
    return to_json(msgspec.to_builtins([look_up("a"), look_up("7")]))


def _lines(rows: list[Any]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


_FRAMES = _reply_frames()
_PIECES = [{"delta": {"text": "Caf"}}, {"delta": {"text": "é"}, "error": None}, {"usage": [1]}]
_PASSAGES = [{"chunk_id": 1, "text": "Café", "metadata": {"k": 1}}, "Two"]

READERS: dict[str, tuple[str, bytes, Read]] = {
    "model-requests": ("requests.json", _json(_REQUESTS), _requests),
    "model-replies": ("replies.json", _json(_FRAMES), _replies),
    "model-sse": (
        "reply.txt",
        _spoken("/chat/completions", _TOOL, stream=True)[1],
        _stream("text/event-stream"),
    ),
    "model-amazon": (
        "reply.bin",
        _spoken("/converse", _TOOL, stream=True)[1] + amazon_event("chunk", {"bytes": "e30="}),
        _stream(_AMAZON),
    ),
    "completions": (
        "replies.json",
        _json({route: json.loads(_spoken(route, _TEXT, stream=False)[1]) for route in _CHATS}),
        _completions,
    ),
    "http-sse": (
        "reply.txt",
        b": hi\r\nevent: ping\ndata: x\n\n"
        + b"".join(b"data: %b\n" % line for line in _lines(_PIECES).splitlines(keepends=True))
        + b"data: [DONE]\n\n",
        _http_stream("text/event-stream", "delta.text"),
    ),
    "http-text": (
        "reply.txt",
        b'data: "Caf"\n\ndata: 1\ndata:  two\r\revent: done\ndata: {}\n\n',
        _http_stream("text/event-stream", None),
    ),
    "http-lines": ("reply.txt", _lines(_PIECES), _http_stream("application/x-ndjson", "delta")),
    "prompt-template": ("prompt.txt", _TEMPLATE, _refusing(_prompt, ConfigError)),
    "body-template": ("body.json", _json(_BODY), _refusing(_body, ConfigError)),
    "judge-reply": ("reply.txt", _JUDGE_REPLY, _verdicts),
    "numbers": ("answers.txt", _NUMBERS, _numbers),
    "extraction": ("answer.txt", _ANSWERS, _extracted),
    "sheet-csv": ("sheet.csv", _sheet(), _labels),
    "sheet-jsonl": ("sheet.jsonl", _lines(_ROWS), _labels),
    "corpus-rows": (
        "corpus.jsonl",
        _lines([{"doc_id": "a", **_PASSAGES[0]}, {"_id": 7, "text": "x", "score": 1}]),
        _corpus,
    ),
    "corpus-object": ("corpus.json", _json({"a": _PASSAGES, "7": "x"}), _corpus),
}
