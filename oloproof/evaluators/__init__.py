"""The evaluators. Each class takes its YAML keys as keywords.

A family's module lists what it exports, so adding an evaluator touches that file alone.
"""

# ruff: noqa: F403

from types import ModuleType as _Module
from typing import TYPE_CHECKING

from oloproof.evaluators.agents import *
from oloproof.evaluators.base import Evaluator as Evaluator
from oloproof.evaluators.base import ExecutedCase as ExecutedCase
from oloproof.evaluators.base import Setup as Setup
from oloproof.evaluators.base import Unreadable as Unreadable
from oloproof.evaluators.base import Verdict as Verdict
from oloproof.evaluators.custom import *
from oloproof.evaluators.embeddings import *
from oloproof.evaluators.judges import *
from oloproof.evaluators.predictive import *
from oloproof.evaluators.retrieval import *
from oloproof.evaluators.similarity import *
from oloproof.evaluators.text import *
from oloproof_events.vocabulary import Exclusion as Exclusion
from oloproof_events.vocabulary import ValueKind as ValueKind

if not TYPE_CHECKING:
    __all__ = [
        name
        for name, value in sorted(globals().items())
        if not (name.startswith("_") or name == "TYPE_CHECKING" or isinstance(value, _Module))
    ]
