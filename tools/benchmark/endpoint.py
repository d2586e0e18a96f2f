"""Answers on loopback, as a system or as a chat model: `python endpoint.py PORT [WAIT_MS]`."""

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


async def answer(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r\n")[0]))
            body = json.dumps(CHAT if b"/chat/" in head else {"answer": "ok", "label": "3"})
            if WAIT_S:
                await asyncio.sleep(WAIT_S)
            writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port):
    await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
