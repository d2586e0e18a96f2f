"""What a caller asks the engine to run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from oloproof.capture.replay import ReplayHosts
from oloproof.config.overrides import NO_OVERRIDES, Overrides
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig, SuiteSettings
from oloproof.config.variants import Params
from oloproof.datasets.reading import repeats_sampled
from oloproof.engine.setup.parts import Part
from oloproof.errors import ConfigError, within
from oloproof.network.access import LOCAL, Network
from oloproof.settings.loading import Settings
from oloproof.systems.base import System
from oloproof.systems.building import from_settings
from oloproof_projections.run.state import RunState

_LONGEST_NAME = 200


class Sweep(Struct, frozen=True):
    """Makes the request's systems the variants of a sweep."""

    variants: Sequence[Params]
    by: str | None = None
    races: bool = False
    resumes: Mapping[int, RunState] = {}
    """The stopped run of each variant, by its number."""


class Reanswering(Struct, frozen=True):
    """Makes the request's part one try of a diagnosis."""

    of: RunState
    gold: bool
    criteria: Mapping[str, Collection[str]]
    """By case id, those that it failed. No evaluator that makes calls is asked about another."""


class RunRequest(Struct, frozen=True, kw_only=True):
    project: str
    root: Path
    settings: SuiteSettings
    dataset: Any
    systems: Sequence[Callable[[], System]]
    """The first is the candidate. Each is made while we watch what it loads."""
    policy: Policy
    written: Settings[ProjectConfig] | None = None
    """The project file, if there is one, so that `gate` can tell what has changed in it since."""
    overrides: Overrides = NO_OVERRIDES
    name: str | None = None
    sweep: Sweep | None = None
    part: Part | None = None
    has_baseline: bool = False
    """The finished run will be compared with a stored one."""
    repeats_sampled: bool = False
    """Equal inputs are separate draws from real traffic, and not copies."""
    uses_cache: bool = True
    replay: ReplayHosts | None = None
    """In place of what the systems declare."""
    processes: int | None = None
    cluster: str | None = None
    resumes: RunState | None = None
    rejudges: RunState | None = None
    """A run whose outputs are judged again, in place of calling a system."""
    against: RunState | None = None
    """Beside `rejudges`, a baseline whose outputs pairwise judges hold that run's against."""
    reanswers: Reanswering | None = None
    same_job: bool = False
    """What it resumes is an earlier lease of its own job, which nobody need have signed."""
    network: Network = LOCAL
    position: tuple[str | None, str | None] | None = None
    """The commit and branch, if they are not those of `root`."""
    locating: Callable[[], AbstractContextManager[None]] = nullcontext

    def __post_init__(self) -> None:
        name = self.name
        if name is not None and not (
            isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()
        ):
            raise ConfigError(f"A run's name is one line of up to {_LONGEST_NAME} characters.")

    @property
    def compares(self) -> bool:
        """Whether the systems are a candidate and its baseline."""
        return len(self.systems) > 1 and not self.sweep

    def overrides_of(self, number: int) -> Overrides:
        """What was changed in the project to make this one of the systems."""
        return self.overrides.with_params(self.sweep.variants[number] if self.sweep else {})

    def earlier(self, number: int) -> RunState | None:
        """The run whose results this one of the systems takes over."""
        return self.sweep.resumes.get(number) if self.sweep else self.resumes or self.rejudges

    @classmethod
    def of(cls, config: Settings[ProjectConfig], policy: Policy, **options: Any) -> "RunRequest":
        root, overrides = config.path.parent, options.get("overrides", NO_OVERRIDES)
        project, sweep = overrides.applied_to(config.value), options.get("sweep")

        def system(params: Params) -> System:
            with within("system"):
                return from_settings(project.system.with_params(params), root)

        return cls(
            project=project.project,
            root=root,
            settings=project,
            dataset=project.dataset,
            systems=[partial(system, params) for params in (sweep.variants if sweep else [{}])],
            written=config,
            repeats_sampled=repeats_sampled(project.dataset),
            policy=policy,
            locating=config.locating,
            **options,
        )
