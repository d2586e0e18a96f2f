"""What a module's text shows that no hook can: which packages it imports, though they may be
loaded already, and whether it reads the clock or attaches a database."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from oloproof.cache.tracking.places import OWN_PACKAGES

_IMPORT = re.compile(
    rb"(?:^|[:;])([ \t]*)(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[\w.,* \t]+)",
    re.MULTILINE,
)
_COMPUTED_IMPORT = re.compile(rb"import_module|__import__|runpy")
_CLOCK = re.compile(
    rb"\.(now|utcnow|today)\b|time(_ns)?\(\s*\)|\btime\.(time|strftime)\b|[\"'](now|today)[\"']"
    rb"|(CURRENT|current)_(DATE|date|TIME|time)"
)
_ATTACH = re.compile(rb"\battach\b", re.IGNORECASE)
_NEVER_CHANGING = sys.stdlib_module_names | {*OWN_PACKAGES, "__main__"}


class ModuleText(NamedTuple):
    digest: bytes
    imports: frozenset[str]
    """Top-level names, but for the standard library's and ours."""
    import_words: frozenset[str]
    """Every name in its import statements, any of which may be a module of the project."""
    imports_late: bool
    """It may import something only when it is called."""
    reads_clock: bool
    attaches: bool


def read_module(source: bytes) -> ModuleText:
    imports, words, late = set[str](), set[str](), bool(_COMPUTED_IMPORT.search(source))
    for statement in _IMPORT.finditer(source):
        origin, names = (statement[2] or b"").decode(), statement[3].decode("latin-1")
        modules = [origin] if origin else re.findall(r"(?:^|,)\s*([\w.]+)", names)
        tops = {module.partition(".")[0] for module in modules} - _NEVER_CHANGING
        imports |= tops
        words.update(re.findall(r"\w+", f"{origin} {names}"))
        late |= bool(tops) and not statement[0].startswith((b"from", b"import"))
    return ModuleText(
        digest=sha256(source).digest(),
        imports=frozenset(imports - {""}),
        import_words=frozenset(words),
        imports_late=late,
        reads_clock=bool(_CLOCK.search(source)),
        attaches=attaches(source),
    )


def attaches(text: bytes) -> bool:
    """SQLite opens an attached database without telling Python."""
    return bool(_ATTACH.search(text))


def reachable(starts: Iterable[str], modules: Mapping[str, ModuleText]) -> set[str]:
    """The paths of these modules, and of those that they may import, directly or not."""
    by_name: dict[str, list[str]] = {}
    for path in modules:
        folder, file = os.path.split(path)
        name = os.path.basename(folder) if file == "__init__.py" else file.partition(".")[0]
        by_name.setdefault(name, []).append(path)
    reached, pending = set[str](), [path for path in starts if path in modules]
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += [p for word in modules[path].import_words for p in by_name.get(word, ())]
    return reached
