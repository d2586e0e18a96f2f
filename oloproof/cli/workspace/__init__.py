"""The commands for the workspace."""

from oloproof.cli.shell import Commands
from oloproof.cli.workspace import admin, logins, policies, pushing, reviewing, serving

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
    "serve": serving.serve,
    "admin": admin.admin,
}
