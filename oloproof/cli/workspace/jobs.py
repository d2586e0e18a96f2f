"""The workspace's side of `run --cloud`."""

from typing import TYPE_CHECKING, Any

from oloproof.cli.shell import err, out
from oloproof.cli.workspace.pushing import connect

if TYPE_CHECKING:
    from oloproof.config.policy import Policy
    from oloproof.config.project import ProjectConfig
    from oloproof.settings.loading import Settings
    from oloproof.workspace.protocol.jobs import Job


def warn(message: str) -> None:
    err().prose(f"oloproof: {message}")


def submit(project: "Settings[ProjectConfig]", policy: "Policy", as_json: bool) -> None:
    from oloproof.workspace.client import submitting

    with submitting.prepared_job(project, policy, warn) as prepared, connect() as connection:
        job = submitting.submit(connection, project, policy, prepared)
    if as_json:
        return out().json(job_document(job), indent=0)
    out().line(f"Submitted {job.job_id}")
    out().line(f"Workspace: {job.url}")
    if job.problem:
        warn(job.problem)
    return out().prose(f"Nothing is decided yet. For the gate: oloproof job {job.job_id} --follow")


def job_document(job: "Job", **more: Any) -> dict[str, Any]:
    from msgspec import structs

    return structs.asdict(job) | {"run_id": job.runs[-1] if job.runs else None, "gate": None} | more
