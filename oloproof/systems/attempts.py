"""One call to a system, with its retries, as an `Execution`."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from oloproof.calls.steps import Call, CallTimeout, Failure, Steps, retry_wait
from oloproof.systems.base import NO_USAGE, Execution
from oloproof.systems.recorder import CaseRecorder, total_usage
from oloproof.values.json import to_json
from oloproof_events.run import Usage
from oloproof_events.vocabulary import CallStatus
from oloproof_projections.run.spending import NOTHING_SPENT


def attempt(
    call: Callable[[], Call],
    recorder: CaseRecorder,
    read: Callable[[Any], Any] | None = None,
    *,
    retry_timeouts: bool = False,
) -> Steps[Execution]:
    """`call` makes each attempt afresh, and `read` finds the output in its result."""
    attempts, start = 0, perf_counter()
    while True:
        attempts += 1
        try:
            result = yield call()
            recorder.end_attempt(timed_out=False)
            latency_ms = _since(start + recorder.queued_s)
            data, output = to_json(read(result) if read else result)
            execution = Execution(output, data, latency_ms, attempts, NO_USAGE, recorder.artifacts)
            break
        except GeneratorExit:
            raise
        except BaseException as error:
            recorder.end_attempt(timed_out=isinstance(error, CallTimeout))
            if recorder.violation:
                raise recorder.violation from None
            recorder.artifacts = {}
            try:
                if recorder.tapes and recorder.tapes[-1].repeat:
                    raise
                wait = retry_wait(error, attempts, timeouts=retry_timeouts)
            except BaseException as last:
                execution = failed(last, _since(start + recorder.queued_s), attempts)
                break
        yield wait
    if recorder.violation:
        raise recorder.violation
    if recorder.spent:
        execution.usage = total_usage(recorder.spent)
    return execution


def failed(error: BaseException, latency_ms: float, attempts: int = 1) -> Execution:
    status = CallStatus.TIMEOUT if isinstance(error, CallTimeout) else CallStatus.ERROR
    return Execution(
        latency_ms=latency_ms, attempts=attempts, status=status, error=Failure.traced(error)
    )


def total_spent(calls: Sequence[Execution]) -> Usage | None:
    """The `spent` of a case that is made of these calls."""
    if not any(call.spent for call in calls):
        return None
    spent = [one for call in calls if (one := call.spent or call.usage) != NOTHING_SPENT]
    return total_usage(spent) if set(spent) - {NO_USAGE} else NOTHING_SPENT


def _since(start: float) -> float:
    return abs(int((perf_counter() - start) * 1e6)) / 1000
