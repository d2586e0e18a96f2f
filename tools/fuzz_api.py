"""Runs Schemathesis on the workspace's own OpenAPI document, against a server that it starts.

Schemathesis pins other versions of our dependencies, so give it an environment of its own:

    python -m venv /tmp/schemathesis && /tmp/schemathesis/bin/pip install schemathesis
    python tools/fuzz_api.py /tmp/schemathesis/bin/schemathesis [MORE OPTIONS]

It fails on any 5xx, and on any answer that the document does not describe.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import Project
from workspace_harness import Served, Team

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


def main(command, *options):
    with tempfile.TemporaryDirectory() as scratch, Served(Path(scratch) / "data") as served:
        team, project = Team(served), Project(Path(scratch) / "project").set_up()
        project.env = team.env()
        project.cli("run", expect=0)
        project.cli("policy", "set", "release.yaml", expect=0)
        with team.http(team.owner) as http:
            document = http.get("/api/v1/openapi.json").raise_for_status().content
        (Path(scratch) / "openapi.json").write_bytes(document)
        # Random names would never get past the guard, nor find a run.
        names = f'[parameters]\n"path.workspace" = "{team.name}"\n'
        real = f'{names}"path.run" = "{team.runs()[0]}"\n"query.project" = "test"\n'
        arguments = ["run", "openapi.json", "--url", served.url, "--checks", CHECKS, *options]
        arguments += ["--header", f"Authorization: Bearer {team.owner}"]
        codes = []
        for settings in (names, real):
            (Path(scratch) / "schemathesis.toml").write_text(settings, "utf-8")
            codes.append(subprocess.run([command, *arguments], cwd=scratch).returncode)
    return max(codes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
