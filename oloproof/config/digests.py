"""Digests of a project's parts, by which a later command tells what has changed since a run."""

from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from msgspec import json

from oloproof.config.project import ProjectConfig
from oloproof.datasets.source import file_source
from oloproof.evaluators.base import Setup
from oloproof.evaluators.custom import CustomEvaluator
from oloproof_events.keys import ProjectKey
from oloproof_events.run import ProjectPart


def declared_evaluators(config: ProjectConfig, root: Path) -> list[dict[str, Any]]:
    """With their rubrics read. None of the user's code is imported: the cache tracks that."""
    setup = Setup(root, config.predictive)
    return [
        (one if isinstance(one, CustomEvaluator) else one.resolved(setup)).declaration()
        for one in config.evaluators
    ]


def _file_digest(path: Path) -> bytes | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        return file_digest(file, sha256).digest()


def project_digests(config: ProjectConfig, root: Path, key: ProjectKey) -> dict[ProjectPart, bytes]:
    """Settings that change no result, such as `concurrency` or `egress`, are in none of them."""
    dataset = config.dataset
    source = file_source(dataset)
    assert source is not None
    user = [config.simulated_user.declaration()] if config.simulated_user else []
    parts: dict[ProjectPart, object] = {
        "system": config.system,
        "dataset": [dataset, *map(_file_digest, source.files(root)), *user],
        "evaluators": [declared_evaluators(config, root), config.metrics],
    }
    return {name: key.digest(json.encode(part, order="sorted")) for name, part in parts.items()}
