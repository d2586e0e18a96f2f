"""Replies in shapes that the stand-in does not send, and replies that are damaged."""

import json
import random
from base64 import b64encode

import pytest
from model_stand_in import ROUTES, Answer, Prompted, amazon_event

from oloproof.capture.protocols import model_address, parse_reply
from oloproof_events.model_calls import StoredReply

TOOL = Answer(tool=("lookup", {"order": 7}))
PATHS = {
    "/chat/completions": "/v1/chat/completions",
    "/responses": "/v1/responses",
    "/v1/messages": "/v1/messages",
    "enerateContent": "/v1/models/m:streamGenerateContent",
    "/api/chat": "/api/chat",
    "/converse": "/model/m/converse-stream",
}


def streamed(route):
    body = {"stream": True, "stream_options": {"include_usage": True}}
    return ROUTES[route](Prompted(PATHS[route], body, {}), TOOL, "m", (20, 5))


def parsed(path, media_type, data):
    reply = StoredReply(media_type=media_type, body=data.decode("latin-1"), binary=True)
    return parse_reply(model_address(f"http://localhost{path}").wire.protocol, reply)


def facts(reply):
    return reply.usage.input, reply.usage.output, [(c.name, c.arguments) for c in reply.tool_calls]


@pytest.mark.parametrize("route", PATHS)
def test_a_stream_is_joined_and_a_damaged_one_is_never_taken_for_whole(route):
    media_type, chunks = streamed(route)
    data, draws = b"".join(chunks), random.Random(route)
    assert facts(parsed(PATHS[route], media_type, data)) == (20, 5, [TOOL.tool])
    for _ in range(50):
        assert not parsed(
            PATHS[route], media_type, data[: draws.randrange(len(chunks[0]) - 3)]
        ).complete
        place = draws.randrange(len(data))
        parsed(PATHS[route], media_type, data[:place] + draws.randbytes(3) + data[place + 3 :])


def test_bedrock_wraps_a_models_own_stream():
    events = [chunk.partition(b"data: ")[2] for chunk in streamed("/v1/messages")[1]]
    data = b"".join(amazon_event("chunk", {"bytes": b64encode(one).decode()}) for one in events)
    path = "/model/a.b-v1%3A0/invoke-with-response-stream"
    assert facts(parsed(path, "application/vnd.amazon.eventstream", data)) == (20, 5, [TOOL.tool])


def test_tool_calls_that_share_an_index_and_thinking_that_is_only_in_the_total():
    calls = [{"index": 0, "id": n, "function": {"name": n, "arguments": "{}"}} for n in "ab"]
    frames = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    frames.append({"usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 90}})
    data = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames).encode()
    assert facts(parsed("/chat/completions", None, data)) == (20, 70, [("a", {}), ("b", {})])


def test_an_error_inside_a_successful_reply_is_read():
    data = b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'
    assert parsed("/v1/messages", None, data).error_status == 503
    assert parsed("/chat/completions", None, b'{"error": {"code": 429}}').error_status == 429
