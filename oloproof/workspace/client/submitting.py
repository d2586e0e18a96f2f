"""Submitting a job. All that can be checked here is, before any case leaves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs, to_builtins

from oloproof.config.plan import Plan
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig
from oloproof.datasets.reading import repeats_sampled
from oloproof.engine.setup.prepare import Prepared, prepare
from oloproof.engine.setup.provenance import git_position
from oloproof.engine.setup.request import RunRequest
from oloproof.errors import ConfigError, within
from oloproof.evaluators import Cascade
from oloproof.evaluators.judges.base import ModelJudge
from oloproof.masking import MASK, without_secrets
from oloproof.network.access import Network
from oloproof.settings.loading import Settings
from oloproof.systems.base import System
from oloproof.systems.building import from_settings, self_contained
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


def _with_portable_system(config: ProjectConfig, root: Path) -> ProjectConfig:
    with within("system"):
        return structs.replace(config, system=self_contained(config.system, root))


@contextmanager
def prepared_job(
    project: Settings[ProjectConfig], policy: Policy, warn: Callable[[str], None]
) -> Iterator[Prepared]:
    """It needs no workspace, and imports none of the project's code."""
    config = project.value
    with project.locating():
        declarations.refuse_python(config)
        sent = _with_portable_system(config, project.path.parent)
        declarations.refuse_unsafe_requests(sent)

    def system() -> System:
        with within("system"):
            return from_settings(config.system, project.path.parent, _Rehearsal(sent))

    request = structs.replace(
        RunRequest.of(project, policy), systems=[system], network=_Rehearsal(sent)
    )
    no_key = ProjectKey("")  # the worker has the project's key, and makes the digests and ids
    with TemporaryDirectory() as folder, prepare(request, no_key, Path(folder), warn) as prepared:
        fix = f"Add that to `egress` in {project.path.name}."
        declarations.check_egress(prepared.plan, config.egress, fix)
        yield prepared


def portable(config: ProjectConfig, plan: Plan) -> ProjectConfig:
    """With its rubrics and schemas read in. A job has no cache, which is what `code_paths` are
    for, and the workspace takes validations only from an owner."""
    # A judge's address may come from this machine's variables, which the worker does not have.
    evaluators = tuple(
        one.with_address() if isinstance(one, ModelJudge | Cascade) else one
        for one in plan.evaluators
    )
    system = structs.replace(
        config.system, code_paths=(), config=without_secrets(config.system.config)
    )
    return structs.replace(
        config,
        dataset=SUITE,
        system=system,
        evaluators=evaluators,
        validations=(),
        simulated_user=None,
        media_folders=(),
    )


def _check_workers(connection: Connection, config: ProjectConfig) -> None:
    """If none is running the job waits, and the one that takes it checks for itself."""
    hosts = set(declarations.hosts_called(config))
    if workers := connection.inside("GET", "/workers", list[Worker], project=config.project):
        nearest = min(workers, key=lambda worker: len(hosts - set(worker.hosts)))
        declarations.check_allowed(sorted(hosts), nearest.hosts)


def submit(
    connection: Connection, project: Settings[ProjectConfig], policy: Policy, prepared: Prepared
) -> Job:
    config = _with_portable_system(project.value, project.path.parent)
    plan, suite = prepared.plan, prepared.suite
    egress = tuple(allowed(connection, config.project, config.egress))
    declarations.check_egress(plan, egress, "Its owner's --max-egress does not allow that.")
    _check_workers(connection, config)
    commit, branch = git_position(project.path.parent)
    submission = Submission(
        declaration=to_builtins(structs.replace(portable(config, plan), egress=egress)),
        policy=policy.value,
        cases=len(suite),
        repeats_sampled=repeats_sampled(config.dataset),
        commit=commit,
        branch=branch,
    )
    path, offset = f"/jobs/{connection.inside('POST', '/jobs', Job, submission).job_id}", 0
    try:
        for chunk in chunked(suite.rows.data(case) + b"\n" for case in range(len(suite))):
            connection.inside("PUT", f"{path}/cases", Done, chunk, offset=offset)
            offset += len(chunk)
        return connection.inside("POST", f"{path}/queuing", Job)
    except BaseException:
        with suppress(ConfigError):
            connection.inside("POST", f"{path}/cancellation", Job)
        raise
