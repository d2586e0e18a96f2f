"""Stands in for a model, so that judged.yaml runs offline. It ignores the rubric, and checks that
the first tool in the trajectory that it is shown is find_order."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(prompt):
    steps = json.loads(re.search(r'<data name="trajectory">\n(.*)', prompt)[1])
    first = next((step["tool_name"] for step in steps if step["kind"] == "tool_call"), None)
    return json.dumps({"rationale": f"Its first call is {first}.", "pass": first == "find_order"})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": reply_to(request["messages"][0]["content"])}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 8714), Handler) as server:
        print("Listening on http://127.0.0.1:8714", flush=True)
        server.serve_forever()
