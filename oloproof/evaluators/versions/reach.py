"""Following names through a project's source, to the statements that some code depends on."""

import ast
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oloproof.evaluators.versions.modules import is_library, module_spec, source_of
from oloproof.evaluators.versions.syntax import (
    Chain,
    Definition,
    Import,
    SourceFile,
    Statement,
    alias_name,
    single_imports,
    used_chains,
)

_REFLECTION = frozenset({"globals", "eval", "exec"})
_IMPORTERS = frozenset({"import_module", "__import__"})


class ProjectModule:
    """One of the project's modules, and how much of it has been reached."""

    def __init__(
        self, file: Path, package: str, source: SourceFile, namespace: Mapping[str, Any] | None
    ) -> None:
        self.file, self.package, self.source = file, package, source
        self.namespace = namespace
        """None for a module that is imported inside a function. It may not be loaded yet, and
        a version must not depend on whether it is."""
        self.covered: set[Statement] = set()
        self.followed: set[Chain] = set()

    def names(self) -> set[str]:
        """The module's own names that have been reached."""
        return {chain[0] for chain in self.followed if chain and chain[0] in self.source.binders}

    def variables(self) -> set[str]:
        return {
            name
            for name in self.names()
            if not all(isinstance(s.node, Definition | Import) for s in self.source.binders[name])
        }

    def texts(self) -> list[str]:
        """Functions and imports may be reordered freely, but other statements may not."""
        covered = [statement for statement in self.source.statements if statement in self.covered]
        movable = [s for s in covered if isinstance(s.node, Definition | Import)]
        return sorted(s.text for s in movable) + [s.text for s in covered if s not in movable]


class Reach:
    """The statements reached so far. Where a name could mean several things, all are taken."""

    def __init__(self, own_package: str) -> None:
        self.own_package = own_package
        self.modules: dict[tuple[Path, bool], ProjectModule] = {}
        self.binaries: set[Path] = set()
        """The project's modules that have no source, such as compiled ones."""
        self._pending: list[tuple[ProjectModule, Chain]] = []

    def module(
        self, file: Path, package: str, namespace: Mapping[str, Any] | None, *, loaded: bool = True
    ) -> ProjectModule | None:
        key = file, loaded and namespace is not None
        if key not in self.modules and (source := source_of(file, namespace)):
            self.modules[key] = ProjectModule(file, package, source, namespace if loaded else None)
        return self.modules.get(key)

    def add_module(self, name: str) -> None:
        self._enter(name, (), loaded=False)

    def add(
        self, module: ProjectModule, node: ast.AST, enclosed: frozenset[str] = frozenset()
    ) -> None:
        """Reach all that `node` uses, but for the names that come from an enclosing function."""
        chains = sorted(set(used_chains(node, enclosed)))
        self._pending += [(module, chain) for chain in chains]
        if any(chain[0] in _REFLECTION or chain == ("sys", "modules") for chain in chains):
            self._pending.append((module, ()))
        for inner in ast.walk(node):
            for single in single_imports(inner) if isinstance(inner, Import) else ():
                for chain in chains:
                    if chain[0] == alias_name(single.names[0]):
                        self._follow_import(module, single, chain, loaded=False)
            if isinstance(inner, ast.Call) and inner.args:
                called = getattr(inner.func, "attr", getattr(inner.func, "id", None))
                if called in _IMPORTERS and isinstance(inner.args[0], ast.Constant):
                    self.add_module(str(inner.args[0].value))

    def complete(self) -> None:
        while self._pending:
            while self._pending:
                self._follow(*self._pending.pop())
            for module, statement in list(self._side_effects()):
                self._cover(module, statement)

    def _cover(self, module: ProjectModule, statement: Statement) -> None:
        if statement not in module.covered:
            module.covered.add(statement)
            self.add(module, statement.node)
            for related in filter(None, (statement.header, *statement.jumps)):
                self._cover(module, related)

    def _follow(self, module: ProjectModule, chain: Chain) -> None:
        """The empty chain stands for the whole module."""
        if chain in module.followed:
            return
        module.followed.add(chain)
        binders = module.source.binders
        if not chain:
            self._pending += [(module, (name,)) for name in binders]
            return
        for statement in binders.get(chain[0], ()):
            self._cover(module, statement)
            if isinstance(statement.node, Import):
                self._follow_import(module, statement.node, chain, loaded=bool(module.namespace))
        for statement in binders.get("*", ()):
            assert isinstance(statement.node, Import)
            self._cover(module, statement)
            self._follow_import(module, statement.node, chain, loaded=bool(module.namespace))
        if chain[0] not in binders and "__getattr__" in binders:
            self._pending.append((module, ("__getattr__",)))

    def _follow_import(
        self, module: ProjectModule, node: Import, chain: Chain, *, loaded: bool
    ) -> None:
        """`chain` starts with the one name that `node` binds."""
        alias, attributes = node.names[0], chain[1:]
        if isinstance(node, ast.Import):
            self._enter(alias.name if alias.asname else chain[0], attributes, loaded=loaded)
            if not attributes:
                self._enter(alias.name, (), loaded=loaded)
            return
        above = module.package.rsplit(".", node.level - 1)[0] if node.level else None
        name = ".".join(filter(None, (above, node.module)))
        self._enter(name, chain if alias.name == "*" else (alias.name, *attributes), loaded=loaded)

    def _enter(self, name: str, chain: Chain, *, loaded: bool) -> None:
        spec = module_spec(name)
        if not spec:
            return
        if spec.origin:
            file = Path(spec.origin)
            if not file.is_file() or is_library(name, spec.origin, self.own_package):
                return
            is_package = spec.submodule_search_locations is not None
            package = name if is_package else name.rpartition(".")[0]
            namespace = getattr(sys.modules.get(name), "__dict__", None)
            if file in self.binaries:
                return
            if module := self.module(file, package, namespace, loaded=loaded):
                self._pending.append((module, chain))
            else:
                self.binaries.add(file)
        if chain and spec.submodule_search_locations:
            self._enter(f"{name}.{chain[0]}", chain[1:], loaded=loaded)

    def _side_effects(self) -> Iterator[tuple[ProjectModule, Statement]]:
        """The statements that fill or configure something reached, without binding its name:
        `TABLE["a"] = 1`, a function that does so, and a decorator or call of such a function."""
        names, effective = set[str](), set[str]()
        for module in self.modules.values():
            variables = module.variables()
            names |= module.names()
            effective |= variables
            for statement in module.source.statements if variables else ():
                node = statement.node
                if isinstance(node, Definition) and statement.changes_when_called & variables:
                    effective.add(node.name)
                    yield module, statement
        for module in self.modules.values():
            for statement in module.source.statements:
                if statement.changes & names or statement.calls & effective:
                    yield module, statement
