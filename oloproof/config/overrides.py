"""What one command changes in the project: `--set` and `--dataset`."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from oloproof.config.project import ProjectConfig
from oloproof.config.variants import Params
from oloproof.datasets.reading import DatasetSource
from oloproof.errors import ConfigError
from oloproof.settings.assignments import read_assignments
from oloproof_projections.run.cases import shown_as
from oloproof_projections.run.state import RunState


class Overrides(Struct, frozen=True, omit_defaults=True):
    params: Params = {}
    dataset: str | None = None
    """Relative to the project, if it lies inside."""

    def __bool__(self) -> bool:
        return bool(self.params or self.dataset)

    @classmethod
    def given(cls, assignments: Sequence[str], dataset: Path | None, root: Path) -> "Overrides":
        params = read_assignments(assignments, "--set")
        if dataset is None:
            return cls(params)
        if not dataset.exists():
            raise ConfigError(f"--dataset: there is no file {dataset}.")
        path = Path(os.path.abspath(dataset))
        return cls(
            params, (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        )

    @classmethod
    def of_run(cls, state: RunState) -> "Overrides":
        """None are known of a run whose configuration is withheld or erased."""
        overrides: Overrides = shown_as(cls, state.declaration.get("overrides", {}), cls())
        return overrides

    def with_params(self, params: Params) -> "Overrides":
        return structs.replace(self, params=self.params | params)

    def without(self, params: Params) -> "Overrides":
        return structs.replace(
            self, params={k: v for k, v in self.params.items() if k not in params}
        )

    def applied_to(self, config: ProjectConfig) -> ProjectConfig:
        """Another dataset is read with the project's own mapping of columns."""
        dataset = config.dataset
        if self.dataset:
            mapped = dataset if isinstance(dataset, DatasetSource) else None
            dataset = structs.replace(mapped, path=self.dataset) if mapped else self.dataset
        system = config.system.with_params(self.params)
        return structs.replace(config, system=system, dataset=dataset)


NO_OVERRIDES = Overrides()
