"""Stands in for a chat model, so that the example runs offline: `python model.py [PORT]`.

It looks for words that it knows in the ticket. `large` knows more of them than `small`, and both
learn those that the prompt lists after a team's name.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SMALL = {"billing": "invoice charged", "shipping": "parcel delivery", "account": "password log"}
LARGE = {"billing": "card discount", "shipping": "tracking box", "account": "profile email"}


def reply(model, prompt):
    instructions, _, ticket = prompt.lower().partition("ticket: ")
    words = set(re.findall(r"\w+", ticket))
    for team in SMALL:
        taught = " ".join(re.findall(rf"^{team}:(.*)", instructions, re.MULTILINE))
        known = f"{SMALL[team]} {LARGE[team] if model == 'large' else ''} {taught}"
        if words & set(re.findall(r"\w+", known)):
            is_brief = "one word" in instructions or len(ticket) % 2
            return team if is_brief else f"That sounds like one for the {team} team."
    return "account"


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        text = reply(request["model"], prompt)
        answer = {
            "model": request["model"],
            "choices": [
                {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            ],
            "usage": {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())},
        }
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8717
    with ChatServer(("127.0.0.1", port), ChatHandler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
