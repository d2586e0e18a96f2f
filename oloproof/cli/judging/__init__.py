"""The commands for labels and judges."""

from oloproof.cli.judging import evaluators, labels, remote, review
from oloproof.cli.shell import Commands

COMMANDS: Commands = {
    "review": review.review,
    "labels": {
        "plan": labels.plan,
        "export": labels.export,
        "import": labels.import_,
        "request": remote.request,
        "pull": remote.pull,
    },
    "evaluators": {
        "list": evaluators.list_,
        "validate": evaluators.validate,
        "calibrate": evaluators.calibrate,
        "retire": evaluators.retire,
    },
}
