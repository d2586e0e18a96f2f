"""The places where a source file uses a variable.

A variable is known by the last word of its name, so that it is found however it is reached:
`state.model`, `state["model"]` and `getattr(state, "model")` all use `model`.
"""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, takewhile
from operator import is_not
from typing import NamedTuple

from oloproof.evaluators.versions.syntax import MUTATORS, Function, alias_name, local_names

_BY_NAME = {"get", "getattr", "hasattr", "setattr", "pop", "setdefault"}


class Use(NamedTuple):
    node: ast.AST
    parents: tuple[ast.AST, ...]
    """The innermost first."""

    @property
    def function(self) -> Function | None:
        return next((node for node in self.parents if isinstance(node, Function)), None)

    @property
    def statement(self) -> ast.stmt:
        return next(node for node in self.parents if isinstance(node, ast.stmt))

    @property
    def _around(self) -> list[ast.AST]:
        return list(takewhile(lambda node: not isinstance(node, Function), self.parents))

    @property
    def branches(self) -> list[ast.If | ast.Try]:
        """Each `if` and `try` around it in its function, the outermost last."""
        return [node for node in self._around if isinstance(node, ast.If | ast.Try)]

    @property
    def conditions(self) -> list[ast.AST]:
        """What the code around it asks before it gets there."""
        found = list[ast.AST]()
        for child, node in pairwise([self.node, *self._around]):
            match node:
                case ast.If() | ast.IfExp() | ast.While() if child is not node.test:
                    found.append(node.test)
                case ast.BoolOp():
                    found += takewhile(partial(is_not, child), node.values)
                case ast.Match() if child is not node.subject:
                    found.append(node.subject)
                case ast.Try() if isinstance(child, ast.ExceptHandler):
                    found += node.body
        return found

    @property
    def tests(self) -> list[ast.AST]:
        """Those, and the test of each `if` that may return before it."""
        line, inside = self.statement.lineno, ast.walk(self.function or self.node)
        return self.conditions + [
            node.test
            for node in inside
            if isinstance(node, ast.If) and node.lineno < line
            if any(isinstance(inner, ast.Return) for inner in ast.walk(node))
        ]

    @property
    def locals(self) -> set[str]:
        """Those of its function, and of the functions around that."""
        functions = [node for node in self.parents if isinstance(node, Function)]
        return set[str]().union(*map(local_names, functions))

    @property
    def assigns(self) -> bool:
        if isinstance(self.node, ast.Call):
            return word_of(self.node.func) in ("setattr", "setdefault")
        if not (self.function and is_store(self.node)):
            return False
        is_part = isinstance(self.node, ast.Attribute | ast.Subscript)
        return is_part or word_of(self.node) not in local_names(self.function)

    @property
    def fills(self) -> bool:
        parent = self.parents[0]
        if isinstance(parent, ast.Subscript):
            return parent.value is self.node and is_store(parent)
        return isinstance(parent, ast.Attribute) and parent.attr in MUTATORS

    @property
    def key(self) -> ast.AST | None:
        """Where in a container it puts something."""
        match self.parents[:2]:
            case (ast.Subscript(slice=key), _):
                return key
            case (ast.Attribute(attr="setdefault"), ast.Call(args=[key, *_])):
                return key
        return None

    @property
    def reads(self) -> bool:
        if isinstance(self.node, ast.Call):
            return word_of(self.node.func) != "setattr"
        looks_up = isinstance(getattr(self.node, "ctx", None), ast.Load)
        return looks_up and (not self.fills or word_of(self.parents[0]) in ("pop", "setdefault"))


def uses_in(tree: ast.AST) -> Iterator[tuple[str, Use]]:
    waiting = [Use(tree, ())]
    while waiting:
        node, parents = use = waiting.pop()
        if word := word_of(node):
            yield word, use
        above = node, *parents
        waiting += (Use(child, above) for child in ast.iter_child_nodes(node))


def word_of(node: ast.AST) -> str:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word):
            return word
        case ast.alias():
            return alias_name(node)
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            return key
        case ast.Call(func=called, args=arguments) if word_of(called) in _BY_NAME:
            at = int(isinstance(called, ast.Name))
            named = getattr(arguments[at], "value", None) if arguments[at:] else None
            return named if isinstance(named, str) else ""
    return ""


def words_of(*trees: ast.AST) -> set[str]:
    return {word_of(node) for tree in trees for node in ast.walk(tree)}


def names_of(*trees: ast.AST) -> set[str]:
    """The words that stand alone, as a local variable does."""
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.alias) or isinstance(getattr(node, "ctx", None), ast.Store)
