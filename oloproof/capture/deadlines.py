"""Keeps a replayed call from beating a time limit that the app set with asyncio."""

import sys
from typing import Any

from oloproof.capture.scope import current_scope
from oloproof.capture.tape import Interval, covered_ms


def wait_for_deadlines(skipped_under: dict[Any, list[Interval]], call: Interval) -> float:
    """The seconds that a replayed call must really take, or 0 if it may return at once.

    `wait_for`, `timeout` and their like each set a timer on the loop. If one of this case's timers
    would have fired had the calls under it been live, the time that they skipped is made up.
    """
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio else None
    scope, wait_s = current_scope.get(), 0.0
    timers = [
        timer
        for timer in getattr(loop, "_scheduled", ())
        if not timer.cancelled() and timer._context.get(current_scope) is scope
    ]
    for timer in timers:
        owed_s = covered_ms([*skipped_under.get(timer, ()), call]) / 1000
        if loop and timer.when() - loop.time() < owed_s:
            wait_s = max(wait_s, owed_s)
    for timer in () if wait_s else timers:
        skipped_under.setdefault(timer, []).append(call)
    return wait_s
