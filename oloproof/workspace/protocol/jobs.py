"""What clients, workers and the server say to each other of runners, credentials and jobs."""

from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any

from msgspec import Meta, Struct

from oloproof.engine.control import cases_done
from oloproof.workspace.protocol.api import ProjectName
from oloproof_events.bundle import Header
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Result
from oloproof_events.run import Count, RunId
from oloproof_events.signatures import Signature
from oloproof_events.vocabulary import Record
from oloproof_events.workspace import JobState
from oloproof_projections.run.state import ERRORED, TIMED_OUT, RunState

JobId = Annotated[str, Meta(pattern=r"^job_[0-9A-Z]{26}\Z")]
LeaseId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Word = Annotated[str, Meta(max_length=300)]
Hosts = Annotated[tuple[Word, ...], Meta(max_length=200)]
MAX_PROBLEM = 2000
SUITE = "suite.jsonl"
"""The only dataset that a job may name: the rows that were submitted with it."""


class NewRunner(Record, frozen=True):
    name: Word
    key: Word


class Runner(Struct):
    name: str
    key: str
    by: str
    at: datetime


class NewCredential(Record, frozen=True):
    name: Word
    value: Annotated[str, Meta(max_length=16_384)]
    hosts: Hosts = ()


class Credential(Struct):
    """Never its value."""

    name: str
    hosts: tuple[str, ...]
    by: str
    at: datetime


class Named(Struct):
    name: Word


class Submission(Record, frozen=True, kw_only=True):
    declaration: dict[str, Any]
    """As oloproof.yaml has it, with every file that it names read in."""
    policy: ReleasePolicy
    cases: Count
    repeats_sampled: bool = False
    commit: ProjectName | None = None
    branch: ProjectName | None = None


class JobProgress(Result, frozen=True):
    done: Count = 0
    errors: Count = 0


def progress_of(state: RunState) -> JobProgress:
    return JobProgress(cases_done(state), state.calls.count(ERRORED) + state.calls.count(TIMED_OUT))


class Job(Struct, kw_only=True):
    job_id: JobId
    project: str
    system: str
    by: str
    at: datetime
    commit: str | None
    branch: str | None
    hosts: tuple[str, ...]
    total: int
    """Cases times replicates."""
    state: JobState = JobState.receiving
    progress: JobProgress = JobProgress()
    cancelling: bool = False
    cancelled_by: str | None = None
    cancelled_at: datetime | None = None
    worker: str | None = None
    runner: str | None = None
    """The public key that its present worker signs with."""
    key_id: str | None = None
    """Of the project key that its runs are made with."""
    runs: list[RunId] = []
    """One for each lease that saved anything, oldest first."""
    leases_lost: int = 0
    problem: str | None = None
    """Why it failed, or what it is waiting for."""
    url: str = ""


class Worker(Record, frozen=True):
    """What a worker can do."""

    hosts: Hosts
    key_id: Word
    lease_s: Annotated[int, Meta(ge=1, le=3600)]
    runner: Signature | None = None
    """Of `runner_challenge`, to prove that it holds the key that it will sign runs with."""


def runner_challenge(workspace: str, token_name: str) -> tuple[str, bytes]:
    """A project and a head to sign. No project has an empty name, so this vouches for no run."""
    return "", sha256(f"worker:{workspace}/{token_name}".encode()).digest()


class Lease(Struct):
    id: LeaseId
    job: Job
    submission: Submission
    inherits: bool = True
    """Whether the worker may take over the results of the job's earlier runs."""


class Claim(Struct):
    lease: Lease | None


class Beat(Record, frozen=True):
    worker: Worker
    progress: JobProgress


class Renewal(Struct):
    cancelling: bool


class Secrets(Struct):
    by_host: dict[str, dict[str, str]]


class Chunk(Struct):
    data: bytes
    """Empty at the end."""


class LeaseEnding(Record, frozen=True):
    """With no header the server seals what was sent. With no problem either, the job is queued."""

    header: Header | None = None
    """Of the sealed run whose lines were sent."""
    problem: Annotated[str, Meta(max_length=MAX_PROBLEM)] | None = None
