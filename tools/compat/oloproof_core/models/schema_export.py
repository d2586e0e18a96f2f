"""`python -m oloproof_core.models.schema_export` is `oloproof schema`."""

import sys

from oloproof.cli.app import execute

if __name__ == "__main__":
    sys.exit(execute(["schema"]))
