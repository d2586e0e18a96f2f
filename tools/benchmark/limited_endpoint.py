"""Takes a second over each call, and allows 50 a second: `python limited_endpoint.py PORT LIMITER`.

It answers as a system or as a chat model, and refuses with 429.
"""

import asyncio
import json
import sys
import time
from collections import deque

CHAT = {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}
RATE, SECONDS = 50, 1.0
admitted = deque()


def sliding(now):
    while admitted and admitted[0] <= now - 1:
        admitted.popleft()
    return len(admitted) < RATE


def fixed(now):
    while admitted and int(admitted[0]) < int(now):
        admitted.popleft()
    return len(admitted) < RATE


class Bucket:
    def __init__(self, size):
        self.size, self.tokens, self.filled = size, size, time.monotonic()

    def __call__(self, now):
        self.tokens = min(self.size, self.tokens + (now - self.filled) * RATE)
        self.filled, has_token = now, self.tokens >= 1
        self.tokens -= has_token
        return has_token


LIMITERS = {
    "a sliding window": (sliding, "Retry-After: 1\r\n"),
    "a sliding window, with no Retry-After": (sliding, ""),
    "a fixed window": (fixed, "Retry-After: 1\r\n"),
    "a bucket of 50": (Bucket(RATE), "Retry-After: 1\r\n"),
    "a bucket of 10": (Bucket(10), "Retry-After: 1\r\n"),
}


async def answer(reader, writer):
    allows, advice = LIMITERS[sys.argv[2]]
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r\n")[0]))
            status, body = f"429 Too Many Requests\r\n{advice}", "{}"
            if allows(now := time.monotonic()):
                admitted.append(now)
                await asyncio.sleep(SECONDS)
                status, body = "200 OK\r\n", json.dumps(CHAT if b"/chat/" in head else "ok")
            writer.write(f"HTTP/1.1 {status}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port):
    await (await asyncio.start_server(answer, "127.0.0.1", port, backlog=512)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
