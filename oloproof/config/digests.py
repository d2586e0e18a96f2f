"""Digests of a project file's parts, by which a later command tells what has changed in it."""

from msgspec import json

from oloproof.config.project import ProjectConfig
from oloproof_events.keys import ProjectKey
from oloproof_events.run import ProjectPart


def project_digests(config: ProjectConfig, key: ProjectKey) -> dict[ProjectPart, bytes]:
    """Settings that change no result, such as `concurrency` or `egress`, are in none of them."""
    parts: dict[ProjectPart, object] = {
        "system": config.system,
        "dataset": [config.dataset, config.replicates],
        "evaluators": [config.evaluators, config.metrics, config.predictive],
    }
    return {name: key.digest(json.encode(part, order="sorted")) for name, part in parts.items()}
