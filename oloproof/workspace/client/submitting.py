"""Submitting a job. All that can be checked here is, before any case leaves."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import gettempdir

from msgspec import structs, to_builtins

from oloproof.config.plan import Plan
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig
from oloproof.datasets.reading import read_dataset
from oloproof.engine.budget import check_budget
from oloproof.engine.provenance import git_position
from oloproof.engine.suite import Suite
from oloproof.errors import ConfigError, within
from oloproof.masking import MASK, without_secrets
from oloproof.network.access import Network
from oloproof.settings.loading import Settings
from oloproof.systems.http import HttpSystem
from oloproof.workspace.client.connection import Connection
from oloproof.workspace.client.uploading import allowed, chunked
from oloproof.workspace.protocol import declarations
from oloproof.workspace.protocol.api import Done
from oloproof.workspace.protocol.jobs import SUITE, Job, Submission, Worker
from oloproof_events.keys import ProjectKey


class _Rehearsal(Network):
    """Every credential seems to be there. The workspace knows whether it is."""

    def __init__(self, config: ProjectConfig) -> None:
        self._names = [n for place in declarations.destinations(config) for n in place.needs]

    def variables(self, url: str) -> dict[str, str]:
        return dict.fromkeys(self._names, MASK)


def checked_plan(project: Settings[ProjectConfig], warn: Callable[[str], None]) -> Plan:
    """It needs no workspace, and imports none of the project's code."""
    config = project.value
    with project.locating():
        declarations.refuse_python(config)
        plan = Plan(config, project.path.parent)
        declarations.refuse_unsafe_requests(config)
        check_budget(plan, warn)
        assert config.system.http
        with within("system"):
            system = HttpSystem(config.system, config.system.http, _Rehearsal(config))
        plan.check_system(system)
    declarations.check_egress(plan, config.egress, f"Add that to `egress` in {project.path.name}.")
    return plan


def portable(config: ProjectConfig, plan: Plan) -> ProjectConfig:
    """With its rubrics and schemas read in. A job has no cache, which is what `code_paths` are
    for, and the workspace takes validations only from an owner."""
    system = structs.replace(
        config.system, code_paths=(), config=without_secrets(config.system.config)
    )
    return structs.replace(
        config, dataset=SUITE, system=system, evaluators=tuple(plan.evaluators), validations=()
    )


def _check_workers(connection: Connection, config: ProjectConfig) -> None:
    """If none is running the job waits, and the one that takes it checks for itself."""
    hosts = set(declarations.hosts_called(config))
    if workers := connection.inside("GET", "/workers", list[Worker], project=config.project):
        nearest = min(workers, key=lambda worker: len(hosts - set(worker.hosts)))
        declarations.check_allowed(sorted(hosts), nearest.hosts)


def submit(
    connection: Connection,
    project: Settings[ProjectConfig],
    plan: Plan,
    policy: Policy,
    warn: Callable[[str], None],
) -> Job:
    config, root = project.value, project.path.parent
    egress = tuple(allowed(connection, config.project, config.egress))
    declarations.check_egress(plan, egress, "Its owner's --max-egress does not allow that.")
    _check_workers(connection, config)
    key = ProjectKey("")  # nothing that is made with it leaves
    with project.locating():
        suite = Suite(read_dataset(config.dataset, root, warn), plan, key, Path(gettempdir()), warn)
    with closing(suite.rows) as rows:
        with project.locating():
            definitions = plan.definitions(rows, key)
        policy.check_rules(definitions.check_rule, compares=False)
        commit, branch = git_position(root)
        submission = Submission(
            declaration=to_builtins(structs.replace(portable(config, plan), egress=egress)),
            policy=policy.value,
            cases=len(suite),
            commit=commit,
            branch=branch,
        )
        path, offset = f"/jobs/{connection.inside('POST', '/jobs', Job, submission).job_id}", 0
        try:
            for chunk in chunked(rows.data(case) + b"\n" for case in range(len(suite))):
                connection.inside("PUT", f"{path}/cases", Done, chunk, offset=offset)
                offset += len(chunk)
            return connection.inside("POST", f"{path}/queuing", Job)
        except BaseException:
            with suppress(ConfigError):
                connection.inside("POST", f"{path}/cancellation", Job)
            raise
