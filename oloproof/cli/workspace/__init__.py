"""The commands for the workspace."""

from oloproof.cli.shell import Commands
from oloproof.cli.workspace import (
    admin,
    credentials,
    jobs,
    logins,
    policies,
    pushing,
    reviewing,
    runners,
    serving,
)

COMMANDS: Commands = {
    "login": logins.login,
    "logout": logins.logout,
    "push": pushing.push,
    "policy": {
        "set": policies.set_,
        "show": policies.show,
        "baseline": policies.baseline,
        "accept": policies.accept,
        "supersede": policies.supersede,
    },
    **reviewing.COMMANDS,
    "runner": {
        "keygen": runners.keygen,
        "register": runners.register,
        "revoke": runners.revoke,
        "list": runners.list_,
    },
    "credentials": {
        "set": credentials.set_,
        "list": credentials.list_,
        "delete": credentials.delete,
    },
    "job": jobs.job,
    "worker": jobs.worker,
    "serve": serving.serve,
    "admin": admin.admin,
}
