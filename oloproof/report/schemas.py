"""JSON Schemas, made from the very types that read the files and write the results."""

from pathlib import Path
from typing import Any

from msgspec import json

from oloproof.config.project import ProjectConfig, allow_plug_ins
from oloproof.diagnosis.findings import Diagnosis
from oloproof.report.documents import ComparisonDocument, RunDocument
from oloproof.traces.sampling import TraceSample
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate, Metric
from oloproof_events.run import RunEvent

_TYPES: dict[str, Any] = {
    "project_config": ProjectConfig,
    "release_policy": ReleasePolicy,
    "run_result": RunDocument,
    "comparison_result": ComparisonDocument,
    "gate_result": Gate,
    "metric_result": Metric,
    "diagnosis_result": Diagnosis,
    "trace_sample": TraceSample,
    "run_event": RunEvent,
}
_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def write_schemas(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.schema.json" for name in _TYPES]
    for path, kind in zip(paths, _TYPES.values(), strict=True):
        schema = {"$schema": _DRAFT, **json.schema(kind)}
        if kind is ProjectConfig:
            allow_plug_ins(schema)
        if kind is Gate:
            del schema["$defs"]["Gate"][
                "additionalProperties"
            ]  # `gate --json` adds fields beside it
        path.write_bytes(json.format(json.encode(schema)) + b"\n")
    return paths
