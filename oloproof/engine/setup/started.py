"""The first event of a run: all that it was asked to do."""

from msgspec import json, structs, to_builtins

from oloproof.config.digests import project_digests
from oloproof.engine.setup.prepare import Prepared, params_digest
from oloproof.engine.setup.provenance import git_position
from oloproof.engine.setup.request import RunRequest
from oloproof.masking import without_secrets
from oloproof.store.writer import new_run_id, now
from oloproof.systems.base import System
from oloproof.version import VERSION
from oloproof_events.content import Piece, keep_value
from oloproof_events.keys import ProjectKey
from oloproof_events.run import CHECKS, Origin, RunStarted, Stopping, SystemInfo, Variant
from oloproof_events.vocabulary import Category
from oloproof_projections.run.state import RunState


def _origin(state: RunState | None) -> Origin | None:
    return Origin(state.run, state.head) if state else None


def system_identity(project: str, system: System, code_paths: list[str], key: ProjectKey) -> bytes:
    parts = [project, system.declaration, system.unstored, code_paths]
    return key.digest(json.encode(parts, order="sorted"))


def run_started(
    request: RunRequest,
    prepared: Prepared,
    number: int,
    key: ProjectKey,
    stopping: Stopping | None,
    variant: Variant | None,
) -> tuple[RunStarted, list[Piece]]:
    tracked, overrides = prepared.systems[number], request.overrides_of(number)
    settings, policy, system = request.settings, request.policy.value, tracked.system
    written = request.written
    code_paths = [tracked.tracker.name_of(path) for path in system.code_paths]
    declaration = {
        "system": without_secrets(system.declaration) | {"code_paths": code_paths},
        "evaluators": [evaluator.declaration() for evaluator in prepared.plan.evaluators],
        "predictive": settings.predictive,
        "pricing": list(prepared.prices.listed.values()),
        "project_file": written and written.path.name,
    }
    if settings.simulated_user:
        declaration["simulated_user"] = settings.simulated_user.declaration()
    if overrides:
        declaration["overrides"] = without_secrets(to_builtins(overrides))
    pieces: list[Piece] = []
    is_first = variant and not variant.number and not (request.sweep and request.sweep.resumes)
    commit, branch = request.position or git_position(request.root)
    started = RunStarted(
        run=variant.sweep if variant and is_first else new_run_id(),
        at=now(),
        project=request.project,
        engine=VERSION,
        key_id=key.id,
        system=SystemInfo(
            name=system.name,
            version=system.version,
            kind=system.kind,
            identity=system_identity(request.project, system, code_paths, key),
            params=params_digest(system, key),
        ),
        evaluators=tuple(prepared.definitions.evaluators),
        metrics=tuple(prepared.definitions.metrics.values()),
        policy=structs.replace(policy, rules=() if request.part else policy.run_rules, families=()),
        cases=len(prepared.suite),
        declaration=keep_value(Category.system_config, declaration, pieces),
        replicates=settings.replicates,
        slices=settings.slices,
        min_slice_support=settings.min_slice_support,
        time_ordered=prepared.suite.time_ordered,
        stopping=stopping,
        resumes=None if request.rejudges else _origin(request.earlier(number)),
        uses_cache=request.uses_cache,
        commit=commit,
        branch=branch,
        checks=CHECKS,
        copies=0 if request.repeats_sampled else prepared.suite.copies,
        written=project_digests(overrides.applied_to(written.value), request.root, key)
        if written
        else {},
        name=request.name,
        variant=variant,
        part=bool(request.part),
        # Fresh draws on a file of just the failures would be a part by another name.
        aside=bool(request.part or (overrides.dataset and not request.uses_cache)),
        diagnoses=_origin(request.reanswers.of) if request.reanswers else None,
        gold=bool(request.reanswers and request.reanswers.gold),
    )
    if original := request.rejudges:
        started = structs.replace(
            started,
            rejudges=_origin(original),
            against=_origin(request.against),
            system=original.started.system,
            commit=original.started.commit,
            branch=original.started.branch,
            copies=original.started.copies,
        )
    return started, pieces
