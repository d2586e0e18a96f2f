#!/usr/bin/env python3
"""Checks an exported run with only the standard library, as docs/format.md specifies.

    python3 verify_bundle.py BUNDLE [HEAD]

It checks the chain, the content and that each piece of work has one result, and prints the head
and each criterion's counts. It computes no interval: `oloproof verify` does that too.
"""

import base64
import gzip
import hashlib
import json
import sys
from collections import Counter

CATEGORIES = (
    *("raw_inputs", "raw_outputs", "judge_rationales", "artifacts"),
    *("error_detail", "system_config", "label_notes", "span_names"),
)


def sha256(data):
    return hashlib.sha256(data).digest()


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


def is_away(header, seq, category):
    return category in header["withheld"] or any(
        category in erasure["categories"] and seq in erasure.get("seqs", [seq])
        for erasure in header["erased"]
    )


def verify(lines):
    """The head in hexadecimal, and how many cases each criterion passed and failed."""
    header = json.loads(next(lines))
    require(header["format"] == "oloproof-bundle" and header["version"] <= 2, "unknown format")
    head, seq, kind = sha256(header["run"].encode()), 0, None
    content, done, counts, criteria = set(), set(), Counter(), []
    for line in lines:
        line = line.rstrip(b"\r\n")
        require(line.endswith(b"}"), f"a line after event {seq} is cut short")
        if line.startswith(b'{"salt":"') and line[41:53] == b'","content":':
            content.add(sha256(bytes.fromhex(line[9:41].decode()) + line[53:-1]))
            continue
        seq, data = seq + 1, line[36:-1]
        head = sha256(head + data)
        require(
            line[:36] == b'{"check":"%b","event":' % head[:8].hex().encode(),
            f"event {seq} breaks the chain",
        )
        require(kind != "RunSealed", f"event {seq} follows the seal")
        event = json.loads(data)
        kind = event["type"]
        require((kind == "RunStarted") == (seq == 1), f"event {seq} is out of place")
        named = [v for v in event.values() if isinstance(v, list) and v and v[0] in CATEGORIES]
        for category, digest, *also in named:
            found = base64.b64decode(digest) in content
            away = any(is_away(header, seq, one) for one in (category, *(also and also[0])))
            require(found or away, f"event {seq} lacks its content")
        stray = content - {base64.b64decode(digest) for _, digest, *_ in named}
        require(not stray, f"event {seq} has content that it does not name")
        content.clear()
        if kind == "RunStarted":
            criteria = [evaluator["criterion"] for evaluator in event["evaluators"]]
        elif kind in ("CaseExecuted", "CaseJudged"):
            work = event["case"], event.get("replicate", 0), event.get("evaluator")
            require(work not in done, f"event {seq} is a second result")
            done.add(work)
            if "passed" in event:
                counts[criteria[event["evaluator"]], "passed" if event["passed"] else "failed"] += 1
    require(kind == "RunSealed" and not content, "the run does not end with its seal")
    require((seq, head) == (header["length"], base64.b64decode(header["head"])), "wrong head")
    return head.hex(), counts


def main(path, expected=None):
    try:
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
            head, counts = verify(file)
        require(expected in (None, head), f"the head is {head}, not the one given")
    except (ValueError, LookupError, TypeError, OSError, EOFError, StopIteration) as error:
        return f"FAILED: {error}"
    print("OK", head)
    for (criterion, verdict), count in sorted(counts.items()):
        print(f"{criterion!r}: {count} {verdict}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
