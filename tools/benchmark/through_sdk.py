"""Runs the working folder's project through the SDK."""

import json
import sys
from pathlib import Path

import oloproof

if __name__ == "__main__":
    sys.path.insert(0, "")
    config = json.loads(Path("oloproof.yaml").read_text())
    system = config.pop("system")
    module, name = (system.get("callable") or system["rag"]["object"]).split(":")
    target = getattr(__import__(module), name)
    oloproof.evaluate(system=target, policy="release.yaml", cache=False, **config).print()
