"""A loopback server that speaks every model protocol that Oloproof records, whole and streamed.

    with ModelStandIn() as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")

It never gives the same reply twice. Offered tools, it first calls `lookup`, and then answers.
Set `server.answer` to a function of the `Prompted` request to have it say something else.
"""

import gzip
import json
import struct
import threading
import uuid
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_RESULT_MARKS = (
    '"role": "tool"',
    "function_call_output",
    "tool_result",
    "functionResponse",
    "toolResult",
)


@dataclass
class Prompted:
    path: str
    body: dict
    headers: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def awaits_tool(self):
        offered = self.body.get("tools") or self.body.get("toolConfig")
        return bool(offered) and not any(mark in self.text for mark in _RESULT_MARKS)


@dataclass
class Answer:
    text: str = ""
    tool: tuple[str, dict] | None = None
    status: int = 200
    cut: bool = False
    """The connection drops half-way through the reply."""
    hang: bool = False
    usage: bool = True
    pause: threading.Event | None = None
    """A stream waits for this after its first event."""


def usual_answer(prompted):
    if prompted.awaits_tool:
        return Answer(tool=("lookup", {"order": 7}))
    return Answer(f"good {uuid.uuid4().hex}")


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _sse(events, named=False):
    lines = [
        (f"event: {e['type']}\n" if named else "") + f"data: {json.dumps(e)}\n\n" for e in events
    ]
    return "text/event-stream", [line.encode() for line in lines]


def _whole(body):
    return "application/json", [json.dumps(body).encode()]


def _chat(prompted, answer, model, tokens):
    usage = {
        "prompt_tokens": tokens[0],
        "completion_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    usage["prompt_tokens_details"] = {"cached_tokens": 2}
    head = {"id": _id("chatcmpl"), "created": 1, "model": model, "object": "chat.completion"}
    message, finish = {"role": "assistant", "content": answer.text}, "stop"
    deltas = [{"role": "assistant", "content": half} for half in _halves(answer.text)]
    if answer.tool:
        name, arguments = answer.tool[0], json.dumps(answer.tool[1])
        call = {"id": _id("call"), "type": "function"}
        function = {"name": name, "arguments": arguments}
        message = {
            "role": "assistant",
            "content": None,
            "tool_calls": [call | {"function": function}],
        }
        pieces = [call | {"function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas = [{"role": "assistant", "tool_calls": [{"index": 0, **piece}]} for piece in pieces]
        finish = "tool_calls"
    if not prompted.body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return _whole(head | {"choices": [choice], "usage": usage if answer.usage else None})
    head["object"] = "chat.completion.chunk"
    events = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (prompted.body.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    media_type, chunks = _sse(events)
    return media_type, [*chunks, b"data: [DONE]\n\n"]


def _responses(prompted, answer, model, tokens):
    text = {"type": "output_text", "text": answer.text, "annotations": []}
    item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": [text]}
    if answer.tool:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        item |= {"name": answer.tool[0], "arguments": json.dumps(answer.tool[1])}
    item["status"] = "completed"
    usage = {
        "input_tokens": tokens[0],
        "output_tokens": tokens[1],
        "total_tokens": sum(tokens),
        "input_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 1},
    }
    response = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    done = response | {"status": "completed", "output": [item], "usage": usage}
    if not prompted.body.get("stream"):
        return _whole(done)
    events = [
        {"type": "response.created", "response": response | {"output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": done},
    ]
    return _sse([event | {"sequence_number": n} for n, event in enumerate(events)], named=True)


def _embeddings(prompted, answer, model, tokens):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, uuid.uuid4().int % 97]}]
    usage = {"prompt_tokens": tokens[0], "total_tokens": tokens[0]}
    return _whole({"object": "list", "model": model, "data": data, "usage": usage})


def _messages(prompted, answer, model, tokens):
    usage = {"input_tokens": tokens[0] - 5, "output_tokens": tokens[1]}
    usage |= {"cache_read_input_tokens": 2, "cache_creation_input_tokens": 3}
    block, start = {"type": "text", "text": answer.text}, {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": half} for half in _halves(answer.text)]
    if answer.tool:
        start = {"type": "tool_use", "id": _id("toolu"), "name": answer.tool[0], "input": {}}
        block = start | {"input": answer.tool[1]}
        halves = _halves(json.dumps(answer.tool[1]))
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
    stop = {"stop_reason": "tool_use" if answer.tool else "end_turn"}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    if not prompted.body.get("stream"):
        return _whole(message | stop | {"content": [block], "usage": usage})
    first = message | {"content": [], "usage": usage | {"output_tokens": 1}}
    events = [
        {"type": "message_start", "message": first},
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens[1]}},
        {"type": "message_stop"},
    ]
    return _sse(events, named=True)


def _gemini(prompted, answer, model, tokens):
    usage = {"promptTokenCount": tokens[0], "candidatesTokenCount": tokens[1] - 1}
    usage |= {"thoughtsTokenCount": 1, "totalTokenCount": sum(tokens)}
    parts = [{"text": half} for half in _halves(answer.text)]
    if answer.tool:
        parts = [{"functionCall": {"name": answer.tool[0], "args": answer.tool[1]}}]

    def chunk(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"candidates": [candidate], "modelVersion": model, "usageMetadata": usage}

    if "stream" not in prompted.path:
        return _whole(chunk(parts, finishReason="STOP"))
    return _sse([*(chunk([part]) for part in parts[:-1]), chunk(parts[-1:], finishReason="STOP")])


def _ollama(prompted, answer, model, tokens):
    message = {"role": "assistant", "content": answer.text}
    if answer.tool:
        message["tool_calls"] = [
            {"function": {"name": answer.tool[0], "arguments": answer.tool[1]}}
        ]
    last = {"model": model, "done": True, "prompt_eval_count": tokens[0], "eval_count": tokens[1]}
    if prompted.body.get("stream") is False:
        return _whole(last | {"message": message})
    lines = [
        {"model": model, "done": False, "message": message},
        last | {"message": {"role": "assistant", "content": ""}},
    ]
    return "application/x-ndjson", [json.dumps(line).encode() + b"\n" for line in lines]


def amazon_event(kind, payload):
    fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    event = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    event += struct.pack(">I", zlib.crc32(event)) + headers + body
    return event + struct.pack(">I", zlib.crc32(event))


def _converse(prompted, answer, model, tokens):
    usage = {"inputTokens": tokens[0], "outputTokens": tokens[1], "totalTokens": sum(tokens)}
    stop = {"stopReason": "tool_use" if answer.tool else "end_turn"}
    block, events = {"text": answer.text}, [("messageStart", {"role": "assistant"})]
    deltas = [{"text": half} for half in _halves(answer.text)]
    if answer.tool:
        use = {"toolUseId": _id("tooluse"), "name": answer.tool[0]}
        block = {"toolUse": use | {"input": answer.tool[1]}}
        events.append(("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": use}}))
        deltas = [{"toolUse": {"input": half}} for half in _halves(json.dumps(answer.tool[1]))]
    if not prompted.path.endswith("stream"):
        message = {"role": "assistant", "content": [block]}
        return _whole({"output": {"message": message}, "usage": usage, **stop})
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": one}) for one in deltas]
    events += [("messageStop", stop), ("metadata", {"usage": usage})]
    return "application/vnd.amazon.eventstream", [amazon_event(*event) for event in events]


ROUTES = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/embeddings": _embeddings,
    "/v1/messages": _messages,
    "enerateContent": _gemini,
    "/api/chat": _ollama,
    "/converse": _converse,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        prompted = Prompted(self.path, json.loads(body), dict(self.headers))
        speak = next(speak for mark, speak in ROUTES.items() if mark in self.path)
        with server.lock:
            server.requests.append(prompted)
            answer = server.answer(prompted)
            tokens = (
                10 + len(body) // 40,
                0 if speak is _embeddings else 3 + len(server.requests) % 5,
            )
            if answer.status == 200:
                server.tokens = server.tokens[0] + tokens[0], server.tokens[1] + tokens[1]
        if answer.hang:
            server.stopping.wait()
            self.close_connection = True
        elif answer.status != 200:
            self._send(answer, *_whole({"error": {"message": answer.text or "no"}}))
        else:
            self._send(answer, *speak(prompted, answer, server.model, tokens))

    def _send(self, answer, media_type, chunks):
        self.send_response(answer.status)
        self.send_header("Content-Type", media_type)
        self.send_header("Retry-After-Ms", "1")
        self.close_connection = answer.cut
        if len(chunks) == 1:
            body = chunks[0]
            if self.server.compresses and "gzip" in self.headers.get("Accept-Encoding", ""):
                self.send_header("Content-Encoding", "gzip")
                body = gzip.compress(body)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if answer.cut else body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks[:1] if answer.cut else [*chunks, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if answer.pause:
                answer.pause.wait(30)

    def log_message(self, *_):
        pass


class ModelStandIn(ThreadingHTTPServer):
    """`requests` and `tokens` (in and out) are what it has served since `reset`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer, self.model, self.compresses = usual_answer, "stand-in-1", False
        self.lock, self.stopping = threading.Lock(), threading.Event()
        self.reset()

    def reset(self):
        self.requests, self.tokens = [], (0, 0)

    def handle_error(self, *_):
        pass

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()
