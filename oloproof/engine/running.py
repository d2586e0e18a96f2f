"""Running a suite, from the request to a sealed run for each system."""

import os
import secrets
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec import structs

from oloproof.capture.scope import capturing
from oloproof.engine.budget import Meter
from oloproof.engine.control import Control
from oloproof.engine.media import RunMedia
from oloproof.engine.model_calls.recording import RunCapture
from oloproof.engine.resume import ResumedWork
from oloproof.engine.session import RunContext, Session, open_evaluators
from oloproof.engine.setup.prepare import Prepared, TrackedSystem, prepare
from oloproof.engine.setup.request import RunRequest
from oloproof.engine.setup.started import run_started
from oloproof.engine.sharing.check import SharedState
from oloproof.engine.verdicts.baseline_answers import BaselineAnswers
from oloproof.engine.verdicts.shared import SharedVerdicts
from oloproof.errors import ConfigError, within
from oloproof.evaluators.base import Services
from oloproof.masking import register_dotenv_files, register_settings
from oloproof.store.project import ProjectStore
from oloproof.store.signing import Signer
from oloproof.store.validations import adopt_validations
from oloproof.systems.callable import PythonSystem
from oloproof.version import VERSION
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run import Stopping, Variant
from oloproof_events.vocabulary import StopCause
from oloproof_projections.gate.history import current_history
from oloproof_projections.gate.release import Baseline, decide_release
from oloproof_projections.gate.stopping import is_settled, stopping_obstacle
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.state import RunState, stopping_order

if TYPE_CHECKING:
    from oloproof.capture.calls import ModelCall

__all__ = ["RunRequest", "run"]

_EVEN_LOOKS = 100
"""After this many looks the batches grow, so that looking never costs more than running."""


def run(request: RunRequest, store: ProjectStore, control: Control) -> list[RunState]:
    """A sealed run for each system. An error that stops a run is raised once it is sealed."""
    signer = None if request.rejudges and not request.against else Signer.from_environment()
    earlier = map(request.earlier, range(len(request.systems)))
    resumed = [ResumedWork(store, state) if state else None for state in earlier]
    if signer:
        request = structs.replace(request, uses_cache=False)
        for work in () if request.same_job else filter(None, resumed):
            work.require_signed_by(signer.key)
    register_dotenv_files(request.root)
    settings = request.settings
    strays: deque[ModelCall] = deque()
    with ExitStack() as stack:
        stack.enter_context(capturing(strays.append))
        prepared = stack.enter_context(
            prepare(request, store.key, store.folder, control.warn, store.journal)
        )
        with request.locating():
            adopt_validations(store, prepared.plan, request.root)
        variants: Sequence[Variant | None] = [None] * len(prepared.systems)
        if request.sweep:
            from oloproof.engine import sweeping

            variants = sweeping.planned_variants(request, prepared)
        if request.processes or request.cluster:
            _place(request, prepared.systems, control, stack)
        services = Services(settings.judge_concurrency, control.warn, request.network, request.root)
        stack.callback(lambda: [close() for close in services.on_close])
        meter = Meter(settings.budget, prepared.prices, control)
        judged = any(info.judge for info in prepared.definitions.evaluators)
        shares_verdicts = judged and request.sweep and request.uses_cache
        simulator = None
        if settings.simulated_user and prepared.suite.has_goals and not request.rejudges:
            from oloproof.engine.simulated_user import UserSimulator

            with request.locating(), within("simulated_user"):
                simulator = UserSimulator(settings.simulated_user, services)
        context = RunContext(
            store=store,
            prepared=prepared,
            control=control,
            stack=stack,
            signer=signer,
            meter=meter,
            capture=RunCapture(request, store, prepared, meter, strays),
            media=RunMedia(store, prepared.suite.media, request.rejudges),
            simulator=simulator,
            evaluators=open_evaluators(prepared, services),
            judge_threads=services.threads_wanted,
            shared_verdicts=SharedVerdicts(store) if shares_verdicts else None,
            shared_state=SharedState(prepared.systems, store, control),
            baseline=BaselineAnswers(store, request.against) if request.against else None,
        )
        for tracked in prepared.systems:
            register_settings(tracked.system.declaration)
            if request.replay is not None:
                tracked.system.replay = request.replay
        stopping = _stopping(request, prepared, control)
        sessions = [
            Session(
                context,
                prepared.systems[number],
                *run_started(request, prepared, number, store.key, stopping, variant),
                resumed[number],
            )
            for number, variant in enumerate(variants)
        ]
        with control.catching_signals():
            try:
                # The candidate is the latest run. A sweep has all of its runs, or none.
                with store.transaction():
                    for session in sessions if request.sweep else reversed(sessions):
                        session.start()
                if request.rejudges:
                    _repeat(sessions[0], request.rejudges)
                elif request.sweep:
                    sweeping.run_variants(sessions, request, context)
                else:
                    _advance(sessions, context, stopping, request.policy.value)
                context.shared_state.check([s.state for s in sessions], whole=not control.cause)
            finally:
                control.stop(StopCause.fault)
                control.ended = True
            if control.board:  # the process is ours, and is nearly done
                # Or OpenBLAS spins on every core as NumPy loads, for a tenth of a small run.
                os.putenv("OPENBLAS_THREAD_TIMEOUT", "4")
            for session in sessions:
                session.finish()
    if control.error:
        raise control.error
    return [session.state for session in sessions]


def _place(
    request: RunRequest, systems: list[TrackedSystem], control: Control, stack: ExitStack
) -> None:
    """Send the calls to other processes, none of which serves two variants of a sweep."""
    from oloproof.engine.remote import placement
    from oloproof.engine.remote.messages import LoadRequest

    system = systems[0].system
    if request.processes and request.cluster:
        raise ConfigError("Choose one of --processes and --cluster.")
    if not isinstance(system, PythonSystem):
        raise ConfigError(
            "--processes and --cluster are for Python systems. For more HTTP requests at once, "
            "raise `concurrency.system`."
        )
    order = LoadRequest(system.settings, str(request.root), system.timeout_s, VERSION)
    place: placement.HostPool
    if request.cluster:
        from oloproof.engine.remote.cluster import Cluster

        place = Cluster(order, request.cluster)
    else:
        place = placement.Processes(order, request.processes or 1)
    stack.callback(place.close)
    for tracked in systems:
        tracked.system.concurrency = place.concurrency
        tracked.system.elsewhere = placement.Placement(
            place, system.timeout_s, tracked.tracker, control.warn, bool(request.cluster)
        ).call


def _stopping(request: RunRequest, prepared: Prepared, control: Control) -> Stopping | None:
    policy = request.policy.value
    if earlier := request.resumes or request.rejudges:
        return earlier.started.stopping
    decides = (policy.run_rules or request.compares) and not (request.sweep or request.part)
    if not (policy.early_stopping and decides):
        return None
    if request.has_baseline:
        control.warn("The run is compared with the project's baseline, so every case runs.")
        return None
    if obstacle := stopping_obstacle(
        policy,
        prepared.definitions,
        replicates=request.settings.replicates,
        grouped=prepared.suite.grouped,
        time_ordered=prepared.suite.time_ordered,
    ):
        control.warn(f"Early stopping is not valid with {obstacle}, so every case runs.")
        return None
    seed = policy.early_stopping_seed
    return Stopping(
        secrets.randbits(48) if seed is None else seed, policy.early_stopping_batch_size
    )


def _repeat(session: Session, original: RunState) -> None:
    """Take the cases that the original ran, and no others."""
    width = original.started.replicates
    session.advance(
        [
            case
            for case in range(len(original.ids))
            if all(original.calls[case * width : (case + 1) * width])
        ]
    )
    if original.stopped_early and session.state.executed == original.executed:
        session.stop_early()


def _advance(
    sessions: list[Session], context: RunContext, stopping: Stopping | None, policy: ReleasePolicy
) -> None:
    """Run every case; or, with early stopping, batches in step until every rule is settled."""
    total, done = len(context.prepared.suite), 0
    order = stopping_order(context.prepared.suite.ids, stopping.seed) if stopping else range(total)
    while done < total and not context.control.cause:
        size = (
            stopping.batch_size * max(1, done // (_EVEN_LOOKS * stopping.batch_size // 2))
            if stopping
            else total
        )
        for session in sessions:
            session.advance(order[done : done + size])
            if session.halted:
                context.control.stop(session.halted)
        done += size
        if done < total and not context.control.cause and _settled(sessions, context.store, policy):
            for session in sessions:
                session.stop_early()
            return


def _settled(sessions: list[Session], store: ProjectStore, policy: ReleasePolicy) -> bool:
    candidate, *others = (session.state for session in sessions)
    trust = current_trust(store.journal, candidate)
    baseline = Baseline(others[0]) if others else None
    history = current_history(store.journal, candidate, looks=False)
    release = decide_release(candidate, baseline, policy, trust, looking=True, history=history)
    return is_settled(release.gate)
