"""Stands in for the model that plays the user, so that the example runs offline."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def next_message(prompt):
    shown = dict(re.findall(r'<data name="(\w+)">\n(.*)', prompt))
    size, day = re.search(r"for (\d+) on (\w+)", shown["goal"]).groups()
    turns = json.loads(shown["conversation"])
    if not turns:
        return "I would like a table."
    answers = {"Which day?": f"{day}.", "For how many?": f"We are {size}."}
    return answers.get(turns[-1]["reply"], "[END]")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": next_message(request["messages"][0]["content"])}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


with ThreadingHTTPServer(("127.0.0.1", 8743), Handler) as server:
    print("Listening on http://127.0.0.1:8743", flush=True)
    server.serve_forever()
