"""Stands in for a model and for people, so that the example runs offline.

    python stand_in.py               serves the model
    python stand_in.py labels.csv    fills in a sheet of pairs

Labels that a script gives say nothing of a real judge.
"""

import csv
import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def rating(answer):
    return 1 + 2 * ("on its way" in answer) + 2 * ("Track it" in answer)


def better(a, b):
    return "A" if rating(a) >= rating(b) else "B"


def verdict(prompt):
    shown = dict(re.findall(r'<data name="(\w+)">\n(.*)', prompt))
    if "output" in shown:
        return {"rating": rating(shown["output"])}
    if shown["input"].endswith('7?"'):  # like a real model, it sometimes goes by position
        return {"better": "A"}
    return {"better": better(shown["A"], shown["B"])}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": json.dumps(verdict(request["messages"][0]["content"]))}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def fill_in(sheet):
    with open(sheet, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with open(sheet, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"better": better(row["output_A"], row["output_B"])} for row in rows)


if len(sys.argv) > 1:
    fill_in(sys.argv[1])
else:
    with ThreadingHTTPServer(("127.0.0.1", 8715), Handler) as server:
        print("Listening on http://127.0.0.1:8715", flush=True)
        server.serve_forever()
