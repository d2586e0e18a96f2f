"""What a caller asks the engine to run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct

from oloproof.capture.replay import ReplayHosts
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig, SuiteSettings
from oloproof.datasets.reading import repeats_sampled
from oloproof.errors import within
from oloproof.network.access import LOCAL, Network
from oloproof.settings.loading import Settings
from oloproof.systems.base import System
from oloproof.systems.building import from_settings
from oloproof_projections.run.state import RunState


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
    same_job: bool = False
    """What it resumes is an earlier lease of its own job, which nobody need have signed."""
    network: Network = LOCAL
    position: tuple[str | None, str | None] | None = None
    """The commit and branch, if they are not those of `root`."""
    locating: Callable[[], AbstractContextManager[None]] = nullcontext

    @classmethod
    def of(cls, config: Settings[ProjectConfig], policy: Policy, **options: Any) -> "RunRequest":
        root = config.path.parent

        def system() -> System:
            with within("system"):
                return from_settings(config.value.system, root)

        return cls(
            project=config.value.project,
            root=root,
            settings=config.value,
            dataset=config.value.dataset,
            systems=[system],
            written=config,
            repeats_sampled=repeats_sampled(config.value.dataset),
            policy=policy,
            locating=config.locating,
            **options,
        )
