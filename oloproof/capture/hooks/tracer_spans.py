"""Notes each OpenTelemetry span that a case starts. The app's exporters are left alone."""

from functools import wraps
from types import ModuleType
from typing import Any

from oloproof.capture.scope import current_scope, watching


def hook(trace: ModuleType) -> None:
    plain = trace.Span.start

    @wraps(plain)
    def start(span: Any, *args: Any, **options: Any) -> Any:
        scope = current_scope.get() if watching() else None
        if scope and (tape := scope.open_tape()) and not tape.closed:
            tape.spans.append(span)
        return plain(span, *args, **options)

    trace.Span.start = start
