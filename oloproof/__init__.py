"""Does the evidence show that this version may be released?

Names are imported on first use, so an app that only decorates a function loads little.
"""

from importlib import import_module

from oloproof.version import VERSION as __version__

TYPE_CHECKING = False  # importing `typing` would take 3 ms at each start
if TYPE_CHECKING:
    from oloproof.api.sdk.diagnosing import adiagnose, diagnose
    from oloproof.api.sdk.evaluating import (
        aevaluate,
        aevaluate_comparison,
        asweep,
        evaluate,
        evaluate_comparison,
        sweep,
    )
    from oloproof.api.sdk.results import ComparisonEvaluationResult, EvaluationResult, assert_gate
    from oloproof.api.sdk.rules import IntervalThresholdRule, ObservedCountRule
    from oloproof.api.sdk.stored import clear_baseline, get_baseline, list_runs, prune, set_baseline
    from oloproof.api.sdk.sweep_results import SweepResult
    from oloproof.api.sdk.traces import (
        erase_traces,
        get_trace,
        import_traces,
        list_traces,
        promote_trace,
        sample_traces,
    )
    from oloproof.config.project import ConcurrencyConfig
    from oloproof.datasets.reading import DatasetSource
    from oloproof.diagnosis.findings import Diagnosis
    from oloproof.errors import (
        ConfigError,
        GateWarning,
        OloproofError,
        StoreError,
        TransientError,
        VerificationError,
    )
    from oloproof.systems.artifacts import (
        AgentCheckpoint,
        AgentConstraintCheck,
        AgentStep,
        AgentTrajectory,
        Citations,
        Context,
        ContextItem,
        DroppedItem,
        Passage,
        Retrieval,
        StageTimings,
    )
    from oloproof.systems.callable import system
    from oloproof.systems.media import MediaFile
    from oloproof.systems.rag import rag_system
    from oloproof.systems.recorder import ArtifactRef, current_case
    from oloproof_events.policy import Family, ReleasePolicy, Rule

__all__ = [
    "AgentCheckpoint",
    "AgentConstraintCheck",
    "AgentStep",
    "AgentTrajectory",
    "ArtifactRef",
    "Citations",
    "ComparisonEvaluationResult",
    "ConcurrencyConfig",
    "ConfigError",
    "Context",
    "ContextItem",
    "DatasetSource",
    "Diagnosis",
    "DroppedItem",
    "EvaluationResult",
    "Family",
    "GateWarning",
    "IntervalThresholdRule",
    "MediaFile",
    "ObservedCountRule",
    "OloproofError",
    "Passage",
    "ReleasePolicy",
    "Retrieval",
    "Rule",
    "StageTimings",
    "StoreError",
    "SweepResult",
    "TransientError",
    "VerificationError",
    "__version__",
    "adiagnose",
    "aevaluate",
    "aevaluate_comparison",
    "assert_gate",
    "asweep",
    "clear_baseline",
    "current_case",
    "diagnose",
    "erase_traces",
    "evaluate",
    "evaluate_comparison",
    "get_baseline",
    "get_trace",
    "import_traces",
    "list_runs",
    "list_traces",
    "promote_trace",
    "prune",
    "rag_system",
    "sample_traces",
    "set_baseline",
    "sweep",
    "system",
]

_LIGHTEST_FIRST = (
    "oloproof.errors",
    "oloproof.systems.artifacts",
    "oloproof.systems.recorder",
    "oloproof.systems.media",
    "oloproof.systems.callable",
    "oloproof.systems.rag",
    "oloproof_events.policy",
    "oloproof.datasets.reading",
    "oloproof.config.project",
    "oloproof.api.sdk.rules",
    "oloproof.api.sdk.results",
    "oloproof.api.sdk.evaluating",
    "oloproof.api.sdk.stored",
    "oloproof.api.sdk.sweep_results",
    "oloproof.api.sdk.diagnosing",
    "oloproof.api.sdk.traces",
)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "evaluators":
            return import_module("oloproof.evaluators")
        for module in _LIGHTEST_FIRST if name in __all__ else ():
            if found := getattr(import_module(module), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'oloproof' has no attribute {name!r}")
