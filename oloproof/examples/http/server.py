"""A unit converter to evaluate: `python server.py [PORT]`. It listens on this machine only."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TO_METRIC = {
    "miles": (1.609344, "km"),
    "feet": (0.3048, "m"),
    "inches": (2.54, "cm"),
    "pounds": (0.45359237, "kg"),
    "gallons": (3.785411784, "l"),
}


def convert(question):
    found = re.search(rf"([\d.]+) .*?({'|'.join(TO_METRIC)})", question)
    if not found:
        return {"value": None, "unit": None}
    factor, unit = TO_METRIC[found[2]]
    return {"value": round(float(found[1]) * factor, 2), "unit": unit}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"result": convert(request["question"])}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8713
    with Server(("127.0.0.1", port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
