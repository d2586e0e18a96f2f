"""The table of jobs."""

from msgspec import json

from oloproof.workspace.errors import NotFound
from oloproof.workspace.protocol.jobs import Job
from oloproof_events.storage.store import Store
from oloproof_events.workspace import JobState

SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, state TEXT NOT NULL, record BLOB NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state, id);
"""
_decode = json.Decoder(Job).decode


def made(store: Store, run: str) -> bool:
    """Whether a job made this run, so that it lies nowhere but here."""
    return job_of(store, run) is not None


def job_of(store: Store, run: str) -> str | None:
    sql = "SELECT jobs.id FROM jobs, json_each(CAST(record AS TEXT), '$.runs') WHERE value = ?"
    return next((name for (name,) in store.query(sql, run)), None)


def in_state(store: Store, *states: JobState) -> list[Job]:
    """Oldest first."""
    sql = f"SELECT record FROM jobs WHERE state IN ({','.join('?' * len(states))}) ORDER BY id"
    return [_decode(record) for (record,) in store.query(sql, *map(str, states))]


def unended(store: Store) -> list[Job]:
    return in_state(store, *(state for state in JobState if not state.is_final))


def ids(store: Store, project: str | None) -> list[str]:
    """Of one project's jobs, or of all."""
    sql = "SELECT id FROM jobs WHERE project = coalesce(?, project) ORDER BY id"
    return [name for (name,) in store.query(sql, project)]


def get(store: Store, name: str, project: str | None = None) -> Job:
    """With `project`, another project's job is not found."""
    sql = "SELECT record FROM jobs WHERE id = ? AND project = coalesce(?, project)"
    for (record,) in store.query(sql, name, project):
        return _decode(record)
    raise NotFound(f"The workspace has no job {name}.")


def save(store: Store, job: Job) -> None:
    row = job.job_id, job.project, job.state.value, json.encode(job)
    store.query("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)", *row)
