"""Taking jobs one after another, and running each on the engine in a folder of its own."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from traceback import format_exc

from oloproof.config.plan import Plan
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig
from oloproof.engine import running
from oloproof.engine.setup.request import RunRequest
from oloproof.errors import ConfigError
from oloproof.masking import register_credential
from oloproof.network.access import Network
from oloproof.store import signing
from oloproof.store.costs import costs
from oloproof.store.project import KEY_VARIABLE, SHORTEST_KEY, ProjectStore
from oloproof.store.transfer import import_run
from oloproof.systems.building import from_settings
from oloproof.workspace.client.connection import Connection, Declined, Unanswered
from oloproof.workspace.protocol import declarations
from oloproof.workspace.protocol.hosts import host_of
from oloproof.workspace.protocol.jobs import (
    MAX_PROBLEM,
    SUITE,
    Claim,
    LeaseEnding,
    Secrets,
    Worker,
    runner_challenge,
)
from oloproof.workspace.worker.lease import HeldLease, LeaseLost, Streaming
from oloproof_events.keys import ProjectKey
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import Role
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.redaction import redacted_header

_POLL_S = 0.5
Say = Callable[[str], None]


class Fence(Network):
    """A job's view of the world: the allowed hosts, and each one's own credentials."""

    uses_proxies = False

    def __init__(self, hosts: tuple[str, ...], secrets: Secrets) -> None:
        self._hosts, self._secrets = hosts, secrets
        for values in secrets.by_host.values():
            for value in values.values():
                register_credential(value)

    def check(self, url: str) -> None:
        declarations.check_allowed([host_of(url)], self._hosts)

    def check_command(self, setting: str) -> None:
        raise declarations.starts_a_program(setting)

    def variables(self, url: str) -> Mapping[str, str]:
        return self._secrets.by_host.get(host_of(url), {})


def _key_id() -> str:
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    if len(secret) < SHORTEST_KEY:
        raise ConfigError(
            f"A worker needs the project key, or its runs would match no pinned suite. Set "
            f"{KEY_VARIABLE} to what `oloproof key` prints in the project."
        )
    return ProjectKey(secret).id


def work(connection: Connection, hosts: tuple[str, ...], lease_s: int, say: Say) -> None:
    """Until it is interrupted. A job that is under way then goes back in the queue."""
    key_id, signer = _key_id(), signing.Signer.from_environment()
    if (who := connection.identity).role is not Role.worker:
        raise ConfigError(
            f"{who.name} is a {who.role}. Set OLOPROOF_TOKEN to a token with the role worker."
        )
    proof = signer.sign_head(*runner_challenge(who.workspace, who.name)) if signer else None
    worker = Worker(hosts, key_id, lease_s, proof)
    unsigned = f"Runs will not be signed, since {signing.KEY_VARIABLE} is not set."
    say(f"Signing as {signing.key_text(signer.key)}" if signer else unsigned)
    say(f"Waiting for jobs from {connection.url}. Allowed hosts: {', '.join(hosts) or 'none'}.")
    trouble = None
    while True:
        try:
            lease, trouble = connection.inside("POST", "/leases", Claim, worker).lease, None
        except (Unanswered, Declined) as error:
            if isinstance(error, Declined) and error.status < 500:
                raise
            if not trouble:
                say(f"The workspace does not answer. Still trying. {error}")
            lease, trouble = None, error
        if lease is None:
            sleep(_POLL_S)
            continue
        with HeldLease(connection, lease, worker) as held:
            if _carry_out(held, hosts, say):
                return


def _carry_out(held: HeldLease, hosts: tuple[str, ...], say: Say) -> bool:
    """Whatever goes wrong is the job's end, not the worker's. Says whether to stop working."""
    name, stopping = held.lease.job.job_id, False

    def note(message: str) -> None:
        for line in message.splitlines():
            say(f"{name}: {line}")

    note("started")
    try:
        try:
            with (
                TemporaryDirectory(prefix="oloproof-job-") as folder,
                ProjectStore(Path(folder)) as store,
            ):
                ending, stopping = _run(held, hosts, store, note)
                held.end(ending)
        except LeaseLost:
            raise
        except (Exception, KeyboardInterrupt) as error:
            stopping |= isinstance(error, KeyboardInterrupt)
            ending = LeaseEnding(
                problem=_told(error, note) if isinstance(error, Exception) else None
            )
            held.end(ending)
    except LeaseLost:
        note("the lease is lost, so another worker will go on from what was sent")
    else:
        note("failed" if ending.problem else "handed in")
    return stopping


def _told(error: Exception, note: Say) -> str:
    """What the job's submitter is told. The worker's own paths and faults stay in its log."""
    if isinstance(error, ConfigError):
        note(str(error))
        return str(error)[:MAX_PROBLEM]
    note(f"Internal error. Please report it:\n{format_exc()}")
    return f"The worker met an internal error ({type(error).__name__}). Its log has the details."


def _request(
    held: HeldLease, config: ProjectConfig, hosts: tuple[str, ...], store: ProjectStore
) -> RunRequest:
    job, submitted, folder = held.lease.job, held.lease.submission, store.folder
    declarations.check_allowed(declarations.hosts_called(config), hosts)
    declarations.check_egress(Plan(config, folder), config.egress, "List them in `egress`.")
    fence, parent = Fence(hosts, held.secrets()), None
    for run in job.runs if held.lease.inherits else ():
        parent, _ = import_run(store, Evidence.bundled(held.download(run, folder)))
    return RunRequest(
        project=config.project,
        root=folder,
        settings=config,
        dataset=held.download(SUITE, folder),
        systems=[lambda: from_settings(config.system, folder, fence)],
        policy=Policy(submitted.policy, "the policy" if submitted.policy.rules else None),
        repeats_sampled=submitted.repeats_sampled,
        uses_cache=False,
        resumes=parent,
        same_job=True,
        network=fence,
        position=(job.commit, job.branch),
    )


def _spent(store: ProjectStore) -> tuple[int, int, float]:
    """The calls, tokens and dollars of a job's earlier leases, since it has one budget."""
    calls, tokens, usd = 0, 0, 0.0
    for state in map(store.fold, store.journal.runs):
        lines = costs(state).lines
        calls += state.cache.execution_misses + sum(c.calls for c in lines if c.role == "judge")
        tokens += sum((c.input_tokens or 0) + (c.output_tokens or 0) for c in lines)
        usd += sum(c.usd or 0 for c in lines)
    return calls, tokens, usd


def _run(
    held: HeldLease, hosts: tuple[str, ...], store: ProjectStore, note: Say
) -> tuple[LeaseEnding, bool]:
    held.renew()
    config = declarations.read_declaration(held.lease.submission.declaration)
    request, problem = _request(held, config, hosts, store), None
    control = Streaming(held, store, config.egress, note)
    control.spent = _spent(store)
    try:
        run = running.run(request, store, control)[0].run
    except Exception as error:
        if error is not control.error:  # then no run was sealed
            raise
        run, problem = store.journal.resolve("latest"), _told(error, note)
        if Category.error_detail not in config.egress:  # it may quote a reply
            problem = (
                "A system or a judge stopped the run, as one that rejects its key does. The "
                "worker's log says why, and so would this if `egress` listed error_detail."
            )
    control.send(run)
    header = redacted_header(store.evidence(run), config.egress)
    return LeaseEnding(header, problem), control.signal is not None
