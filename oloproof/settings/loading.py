"""Settings from a YAML file or from Python values, checked against a struct.

A struct may define `REFUSED: ClassVar[dict[str, str]]`, from a field name (or, on a member of
a tagged union, a tag) to the sentence that says why it is not accepted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from oloproof.errors import ConfigError
from oloproof.settings.conversion import convert
from oloproof.settings.yaml_tree import line_of, read_yaml

T = TypeVar("T")

_TWINS = {".yaml": ".yml", ".yml": ".yaml"}


class Settings(Generic[T]):
    """The checked `value` of the file at `path`, which remembers the line of each field."""

    def __init__(self, value: T, path: Path, tree: Any) -> None:
        self.value = value
        self.path = path
        self._tree = tree

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give file and line to a `ConfigError` that names a field. Others pass unchanged."""
        try:
            yield
        except ConfigError as error:
            if not error.field:
                raise
            raise _located(error, self.path, self._tree) from None


def read_settings(path: Path, type: type[T]) -> Settings[T]:
    """Read a YAML file as `type`. Any mistake is a `ConfigError` with file and line."""
    tree = read_yaml(path)
    try:
        return Settings(convert(tree, type), path, tree)
    except ConfigError as error:
        raise _located(error, path, tree) from None


def convert_settings(data: Any, type: type[T]) -> T:
    """Check Python values as a file's would be. Structs are checked too, and built anew."""
    value: T = convert(data, type)
    return value


def find_settings(path: Path) -> Path | None:
    """`path` or its twin ending in .yml or .yaml, in any letter case. Both is an error."""
    twin = path.with_suffix(_TWINS[path.suffix]) if path.suffix in _TWINS else path
    names = {path.name.lower(), twin.name.lower()}
    beside = path.parent.glob("*.[yY]*") if path.suffix in _TWINS else [path]
    files = sorted(file for file in beside if file.name.lower() in names and file.is_file())
    if len(files) > 1:
        raise ConfigError(
            f"{files[0]}: {files[1].name} lies beside it, and only one can apply. Keep one."
        )
    return files[0] if files else None


def _located(error: ConfigError, path: Path, tree: Any) -> ConfigError:
    return ConfigError(f"{path.name}:{line_of(tree, error.field)}: {error}")
