"""Answers on loopback, as a system or as a model: `python endpoint.py PORT [WAIT_MS]`."""

import asyncio
import json
import sys

WAIT_S = int(sys.argv[2]) / 1000 if sys.argv[2:] else 0
TOP = [{"token": "yes", "logprob": -0.1}, {"token": "no", "logprob": -2.4}]
CHAT = {
    "model": "judge",
    "usage": {"prompt_tokens": 90, "completion_tokens": 9},
    "choices": [
        {
            "message": {"content": json.dumps({"pass": True, "rationale": "fine"})},
            "finish_reason": "stop",
            "logprobs": {"content": [{**TOP[0], "top_logprobs": TOP}]},
        }
    ],
}
EMBEDDINGS = {
    "usage": {"prompt_tokens": 30},
    "data": [{"index": n, "embedding": [(n + k) % 7 / 8 for k in range(384)]} for n in range(2)],
}
MODELS = {b"/chat/": CHAT, b"/embeddings": EMBEDDINGS}


async def answer(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r\n")[0]))
            replies = (reply for path, reply in MODELS.items() if path in head)
            body = json.dumps(next(replies, {"answer": "ok", "label": "3"}))
            if WAIT_S:
                await asyncio.sleep(WAIT_S)
            writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port):
    await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
