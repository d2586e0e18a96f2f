"""Make a store for trying the viewer: a support bot, and a candidate that breaks in several ways.

python tools/viewer_demo.py FOLDER && cd FOLDER && oloproof view

Rules stand in for the model. The cases cover a classifier, a score, retrieval, an agent, a
conversation, an image and a crash.
"""

import json
import subprocess
import sys
import zlib
from pathlib import Path
from struct import pack

APP = """\
from pathlib import Path

from oloproof import current_case
from oloproof.evaluators import evaluator

POLICIES = {
    "refunds": "Refunds reach the original card within five working days.",
    "delivery": "Parcels arrive within three days, and can be tracked from the order page.",
    "account": "Passwords are reset from the sign-in page, with a link that lasts an hour.",
}


def answer(case):
    if isinstance(case, list):
        if len(case) == 1:
            return "Of course. What is it?"
        case = {"kind": "conversation", "n": int(case[-1]["content"][-4:-1]) - 100}
    n, kind = case["n"], case["kind"]
    slips = Path("version.txt").read_text() == "2" and n % 5 < 2 and current_case().replicate < 2
    topic = right = list(POLICIES)[n % 3]
    if slips and kind == "crash":
        return {"intent": case["topic"]}
    if (slips and kind in ("intent", "conversation", "image")) or n == 14:
        topic = list(POLICIES)[(n + 1) % 3]
    reply = POLICIES[topic]
    if slips and kind == "score":
        reply = " ".join(reply.split()[: 3 + n % 4]) + " soon, probably."
    names = [name for name in POLICIES if not (slips and kind == "rag" and name == right)]
    passages = [
        {"doc_id": name, "text": POLICIES[name], "score": 0.9 if name == right else 0.4}
        for name in sorted(names, key=lambda name: name != right)
    ]
    current_case().retrieval({"depth": 3, "candidates": passages})
    order = 100 + n + (slips and kind == "agent")
    steps = [
        {"index": 1, "kind": "tool_call", "tool_name": "find_order", "arguments": {"order": order}},
        {"index": 2, "kind": "tool_result", "tool_name": "find_order", "result": {"price": 30}},
        {"index": 3, "kind": "final", "result": reply},
    ]
    current_case().agent_trajectory({"steps": steps})
    current_case().usage(input_tokens=200 + n, output_tokens=20, cost_usd=(200 + n) / 1e5)
    return {"intent": topic, "reply": reply}


@evaluator(criterion="coverage", value_type="score", score_range=(0, 1))
def coverage(case):
    wanted = set(case.expected["reply"].split())
    return len(wanted & set(case.output["reply"].split())) / len(wanted)
"""
KINDS = ("intent", "score", "rag", "agent", "conversation", "image", "crash")
TOPICS = {
    "refunds": (
        "When do I get my money back",
        "Refunds reach the original card within five working days.",
    ),
    "delivery": (
        "Where is my parcel",
        "Parcels arrive within three days, and can be tracked from the order page.",
    ),
    "account": (
        "How do I reset my password",
        "Passwords are reset from the sign-in page, with a link that lasts an hour.",
    ),
}


def image():
    """A small PNG with a gradient."""
    rows = b"".join(
        b"\0" + bytes(c for x in range(96) for c in (2 * x, 3 * y, 200)) for y in range(64)
    )
    header = pack(">IIBBBBB", 96, 64, 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    body = b"".join(pack(">I", len(c) - 4) + c + pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + body


def row(n):
    kind, (topic, (question, reply)) = KINDS[n % 7], list(TOPICS.items())[n % 3]
    given = {"question": f"{question} for order {100 + n}?", "kind": kind, "n": n}
    if kind == "image":
        given["photo"] = {"$file": "photo.png"}
    expected = {
        "intent": topic,
        "reply": reply,
        "relevant": [{"doc_id": topic}],
        "arguments": {"find_order": {"order": 100 + n}},
    }
    turns = ["Hello, I have a question.", given["question"]]
    asked = {"turns": turns} if kind == "conversation" else {"input": given}
    return {"id": f"{kind}-{n}", **asked, "expected": expected, "metadata": {"topic": topic}}


def write(folder, version, *, cases=140, replicates=1):
    config = {
        "project": "support",
        "dataset": "cases.jsonl",
        "system": {
            "name": "support-bot",
            "version": version,
            "callable": "app:answer",
            "records": ["retrieval/v1", "agent_trajectory/v1"],
        },
        "replicates": replicates,
        "evaluators": [
            {"type": "exact_match", "criterion": "intent", "field": "intent"},
            {"type": "python", "callable": "app:coverage"},
            {"type": "hit_rate", "criterion": "retrieved", "k": 3},
            {"type": "agent_tool_arguments", "criterion": "arguments"},
        ],
        "slices": ["metadata.topic"],
    }
    config["evaluators"] = [one | {"turn": "last"} for one in config["evaluators"]]
    rules = [
        {"id": "intent-floor", "metric": "intent", "min": 0.85},
        {"id": "no-worse", "metric": "intent", "kind": "non_inferiority", "margin": 0.02},
    ]
    files = {
        "app.py": APP,
        "version.txt": version,
        "cases.jsonl": "".join(json.dumps(row(n)) + "\n" for n in range(cases)),
        "oloproof.yaml": json.dumps(config),
        "release.yaml": json.dumps({"rules": rules}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "photo.png").write_bytes(image())
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")


def main(folder):
    def oloproof(*arguments):
        subprocess.run([sys.executable, "-m", "oloproof", *arguments], cwd=folder, check=False)

    for version in "12":
        write(folder, version)
        oloproof("run")
    oloproof("compare", "latest", "latest~1")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
