"""`oloproof job`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import UNFINISHED, AsJson, err, out
from oloproof.cli.workspace.pushing import connect, present
from oloproof.errors import ConfigError
from oloproof_events.workspace import JobState

if TYPE_CHECKING:
    from oloproof.workspace.client.connection import Connection
    from oloproof.workspace.protocol.jobs import Job
from oloproof.cli.workspace.jobs import job_document, warn

_POLL_S, _LINE_EVERY_S, _PATIENCE_S = 0.5, 5.0, 120.0
_FROM_RULING = "gate", "client_gate", "metrics", "notes", "signer"


def _status(job: "Job") -> str:
    state = "cancelling" if job.cancelling and not job.state.is_final else job.state
    errors = f", {job.progress.errors:,} with an error" if job.progress.errors else ""
    line = f"{job.job_id} [{state}]: {job.progress.done:,}/{job.total:,} cases{errors}"
    if job.cancelled_at:
        line += f". Cancelled by {job.cancelled_by} at {job.cancelled_at:%Y-%m-%d %H:%M} UTC"
    return f"{line}. {job.problem}" if job.problem else line


def _followed(connection: "Connection", job: "Job") -> "Job":
    """It outlasts a restart of the server."""
    from oloproof.workspace.client.connection import Unanswered

    shown, due, heard = None, 0.0, time.monotonic()
    while not job.state.is_final:
        if shown != (job.state, job.problem) or time.monotonic() > due:
            err().prose(_status(job))
            is_running = job.state is JobState.running
            shown = job.state, job.problem
            due = time.monotonic() + _LINE_EVERY_S * (1 if is_running else 12)
        time.sleep(_POLL_S)
        try:
            job, heard = (
                connection.inside("GET", f"/jobs/{job.job_id}", type(job)),
                time.monotonic(),
            )
        except Unanswered:
            if time.monotonic() > heard + _PATIENCE_S:
                raise
    return job


def command(
    name: Annotated[str, typer.Argument(metavar="ID", help="What `run --cloud` printed.")],
    follow: Annotated[bool, typer.Option("--follow", help="Wait until it has ended.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop it.")] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Show a job. Exit by its gate, or 5 if it has not finished."""
    from msgspec import ValidationError, convert

    from oloproof.workspace.protocol.gate import Ruling
    from oloproof.workspace.protocol.jobs import Job, JobId

    output = Output(as_json, summary, junit)
    try:
        path = f"/jobs/{convert('job_' + name.strip().upper().removeprefix('JOB_'), JobId)}"
    except ValidationError:
        raise ConfigError(
            "Give the job's whole id, as `oloproof run --cloud` printed it."
        ) from None
    with connect() as connection:
        if cancel:
            job = connection.inside("POST", f"{path}/cancellation", Job)
        else:
            job = connection.inside("GET", path, Job)
        if follow:
            job = _followed(connection, job)
        if job.state is not JobState.finished:
            out().json(job_document(job)) if as_json else out().prose(_status(job))
            return UNFINISHED
        ruling = connection.inside("POST", f"/runs/{job.runs[-1]}/gate", Ruling)
    if cancel:
        warn("The job had finished already.")
    if output.is_text:
        out().prose(_status(job))
    decided = {name: getattr(ruling, name) for name in _FROM_RULING}
    return present(ruling, ruling.view(), output, job_document(job, **decided))
