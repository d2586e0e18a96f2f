"""Check `scores import` against files that promptfoo, Inspect AI and DeepEval really write.

    python tools/score_exports FOLDER [--reuse]

FOLDER is a scratch folder. The tools are installed in its `py` and `node`, unless they are there
already, and their files go to its `out`. promptfoo needs Node.js 22.22 or later on the PATH.
Only the installation uses the network.
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import comparing
import writing

PYTHON_TOOLS = "deepeval==4.3.1", "inspect-ai==0.3.299"
PROMPTFOO = "promptfoo@0.126.0"


def install(folder):
    """The Python that has DeepEval and Inspect, and promptfoo's script."""
    python = folder / "py" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder / "py", with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PYTHON_TOOLS], check=True)
    promptfoo = folder / "node/node_modules/promptfoo/dist/src/entrypoint.js"
    if not promptfoo.exists():
        npm = shutil.which("npm") or sys.exit("promptfoo needs Node.js and npm. Install them.")
        subprocess.run([npm, "install", "--prefix", folder / "node", PROMPTFOO], check=True)
    return python, promptfoo


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reuse", action="store_true", help="check the files already written")
    options = parser.parse_args()
    out = options.folder.resolve() / "out"
    if not options.reuse:
        python, promptfoo = install(options.folder.resolve())
        for name, write, program in (
            ("inspect", writing.write_inspect, python),
            ("deepeval", writing.write_deepeval, python),
            ("promptfoo", writing.write_promptfoo, promptfoo),
        ):
            (out / name).mkdir(parents=True, exist_ok=True)
            write(out / name, program)
    checks = list(comparing.checks(out))
    wrong = [check for check in checks if not check.agrees]
    for check in wrong:
        print(f"{check.what}: ours is {check.ours}, but should be {check.expected}")
    print(f"{len(checks) - len(wrong)} of {len(checks)} checks agree")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
