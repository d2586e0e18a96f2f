"""A Python file as its top-level statements, with the names that each binds, uses and changes.

Nothing here runs the file.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from types import CodeType
from typing import Any

Chain = tuple[str, ...]
"""A name and the attributes taken from it: `rules.strict.check` has three parts."""
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_BRANCHES = ("body", "handlers", "orelse", "finalbody", "cases")
_NOT_MEANING = frozenset({"ctx", "kind", "type_comment"})
MUTATORS = frozenset(
    "add append clear discard extend insert pop register remove setdefault update".split()  # noqa: SIM905
)


def spelt(node: Any) -> str:
    """A syntax tree as text that is equal across layouts, comments and Python versions."""
    if isinstance(node, list):
        return f"[{','.join(map(spelt, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):  # some versions of Python leave empty parts in an f-string
        return "f" + spelt([part for part in node.values if getattr(part, "value", None) != ""])
    fields = (
        f"{name}={spelt(value)}"
        for name, value in sorted(_fields(node).items())
        if name not in _NOT_MEANING and value is not None and value != []
    )
    return f"{type(node).__name__}({','.join(fields)})"


def _fields(node: ast.AST) -> dict[str, Any]:
    """`@evaluator(...)` is left out, since its arguments are settings and count as such."""
    fields = dict(ast.iter_fields(node))
    if isinstance(node, Definition):
        fields["decorator_list"] = [
            decorator
            for decorator in node.decorator_list
            if not (isinstance(decorator, ast.Call) and _path(decorator)[-1:] == ("evaluator",))
        ]
    return fields


def _children(node: ast.AST) -> Iterator[ast.AST]:
    for value in _fields(node).values():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield child


def _own_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their descendants, without entering a function or a class."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_scope([node.iter, *node.ifs])
        elif not isinstance(node, Function | ast.ClassDef):
            yield from _own_scope(_children(node))


def _path(node: ast.AST) -> Chain:
    """The names along `a.b[0].c()`."""
    if isinstance(node, ast.Attribute):
        return (*_path(node.value), node.attr)
    if isinstance(node, ast.Subscript | ast.Call):
        return _path(node.value if isinstance(node, ast.Subscript) else node.func)
    return (node.id,) if isinstance(node, ast.Name) else ()


def alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _bound(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in _own_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(alias_name(node))
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs) and node.name:
            names.add(node.name)
    return names


def declared_outside(nodes: Iterable[ast.AST]) -> set[str]:
    declarations = (node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
    return {name for node in declarations for name in node.names}


def _body(function: Function) -> list[ast.AST]:
    return [*function.body] if isinstance(function.body, list) else [function.body]


def parameters(function: Function) -> set[str]:
    return {each.arg for each in _children(function.args) if isinstance(each, ast.arg)}


def local_names(function: Function) -> set[str]:
    body = _body(function)
    return (parameters(function) | _bound(body)) - declared_outside(_own_scope(body))


def used_chains(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[Chain]:
    """What `node` takes from outside itself. Names that it imports itself are included."""
    root, attributes = node, list[str]()
    while isinstance(root, ast.Attribute):
        attributes.insert(0, root.attr)
        root = root.value
    if isinstance(root, ast.Name):
        if root.id not in local:
            yield (root.id, *attributes)
        return
    body: list[ast.AST] = []
    inner = local
    if isinstance(node, Function):
        body = _body(node)
        inside = list(_own_scope(body))
        imported = {alias_name(each) for each in inside if isinstance(each, ast.alias)}
        shared = declared_outside(each for each in inside if isinstance(each, ast.Global))
        inner = (local | parameters(node) | _bound(body)) - shared - imported
        inner -= declared_outside(inside) - local
    elif isinstance(node, _Comprehension):
        yield from used_chains(node.generators[0].iter, local)
        local |= _bound(generator.target for generator in node.generators)
    in_body = set(map(id, body))
    for child in _children(node):
        yield from used_chains(child, inner if id(child) in in_body else local)


def changed_paths(nodes: Iterable[ast.AST]) -> Iterator[Chain]:
    """The objects that are changed in place, as in `a[0] = 1` or `a.append(1)`."""
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield _path(node)
        elif isinstance(node, ast.Call) and (path := _path(node))[1:] and path[-1] in MUTATORS:
            yield path[:-1]


def changed_names(node: ast.AST) -> set[str]:
    """The outer variables that a function assigns, or changes in place, when it is called."""
    inside = list(ast.walk(node))
    changed = {path[0] for path in changed_paths(inside) if path} | declared_outside(inside)
    return changed & {chain[0] for chain in used_chains(node)}


class Statement:
    """One that runs on import. `if`, `for` and the like are split into a header and what is inside,
    so that one line under `if __name__ == "__main__"` does not bring in all the others."""

    def __init__(self, node: ast.AST, header: "Statement | None" = None, branch: str = "") -> None:
        self.node, self.header, self._branch = node, header, branch
        self.jumps: list[Statement] = []
        """Of a loop: the `break` and `continue` statements that steer it."""

    @cached_property
    def text(self) -> str:
        return f"{self.header.text if self.header else ''}{self._branch}{spelt(self.node)}"

    @cached_property
    def changes(self) -> set[str]:
        """The names of what it changes in place."""
        return {name for path in changed_paths(_own_scope([self.node])) for name in path}

    @cached_property
    def calls(self) -> set[str]:
        """The names in a decorator, or in a call that is made only for its effect."""
        parts: list[ast.expr] = getattr(self.node, "decorator_list", [])
        if isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Call):
            parts = [self.node.value.func, *self.node.value.args]
        return {name for part in parts for name in _path(part)}

    @cached_property
    def changes_when_called(self) -> set[str]:
        return changed_names(self.node) if isinstance(self.node, Definition) else set()


def single_imports(node: Import) -> Iterator[Import]:
    """`import a, b` as two statements, since using one says nothing of the other."""
    for alias in node.names:
        single = copy(node)
        single.names = [alias]
        yield single


class SourceFile:
    def __init__(self, source: bytes) -> None:
        self._tree = ast.parse(source)
        self.statements: list[Statement] = []
        self._split(self._tree.body, None, "")
        self.binders: dict[str, list[Statement]] = defaultdict(list)
        """By name, the statements that bind it. `from a import *` binds `*`."""
        for statement in self.statements:
            for name in _bound([statement.node]):
                self.binders[name].append(statement)

    def _split(
        self, nodes: list[ast.AST] | list[ast.stmt], header: Statement | None, branch: str
    ) -> None:
        for node in nodes:
            if isinstance(node, Import):
                self.statements += [Statement(one, header, branch) for one in single_imports(node)]
                continue
            branches = {} if isinstance(node, Definition) else vars(node).keys() & _BRANCHES
            statement = Statement(copy(node) if branches else node, header, branch)
            self.statements.append(statement)
            first_inside = len(self.statements)
            for name in sorted(branches):
                setattr(statement.node, name, [])
                self._split(getattr(node, name), statement, name)
            if isinstance(node, ast.For | ast.While):
                inside = self.statements[first_inside:]
                statement.jumps = [
                    s for s in inside if isinstance(s.node, ast.Break | ast.Continue)
                ]

    @cached_property
    def _definitions(self) -> list[Function | ast.ClassDef]:
        return [node for node in ast.walk(self._tree) if isinstance(node, Function | ast.ClassDef)]

    @cached_property
    def counters(self) -> set[str]:
        """The global variables that a function counts with, as in `calls += 1`."""
        nodes = list(ast.walk(self._tree))
        raised = {_path(node.target)[:1] for node in nodes if isinstance(node, ast.AugAssign)}
        return {name for name in declared_outside(nodes) if (name,) in raised}

    def is_top_level(self, node: ast.AST) -> bool:
        return node in self._tree.body

    def functions(self, code: CodeType) -> list[Function]:
        """The source of a loaded function: several, if lambdas share its line."""
        return [
            node
            for node in self._definitions
            if isinstance(node, Function)
            and getattr(node, "name", "<lambda>") == code.co_name
            and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        ]

    def classes(self, name: str) -> list[ast.ClassDef]:
        return [n for n in self._definitions if isinstance(n, ast.ClassDef) and n.name == name]
