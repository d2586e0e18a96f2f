"""Reading in an app's source what it sets a kept variable from.

A variable is known by the last word of its name, so that it is found however it is reached.
"""

import ast
import linecache
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

from oloproof.evaluators.versions.syntax import (
    MUTATORS,
    Function,
    alias_name,
    changed_paths,
    local_names,
    parameters,
)

_EMPTY = {"None", "False", "{}", "[]", "set()"}
_OWNERS = {"self", "cls"}


class _Use(NamedTuple):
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
    def branch(self) -> ast.If | None:
        """The outermost `if` around it in its function."""
        around = takewhile(lambda node: not isinstance(node, Function), self.parents)
        return next((node for node in reversed([*around]) if isinstance(node, ast.If)), None)

    @property
    def locals(self) -> set[str]:
        """Those of its function, and of the functions around that."""
        functions = [node for node in self.parents if isinstance(node, Function)]
        return set[str]().union(*map(local_names, functions))

    @property
    def assigns(self) -> bool:
        if not (self.function and _is_store(self.node)):
            return False
        is_local = _word(self.node) in local_names(self.function)
        return isinstance(self.node, ast.Attribute) or not is_local

    @property
    def fills(self) -> bool:
        parent = self.parents[0]
        if isinstance(parent, ast.Subscript):
            return parent.value is self.node and _is_store(parent)
        return isinstance(parent, ast.Attribute) and parent.attr in MUTATORS

    @property
    def reads(self) -> bool:
        looks_up = isinstance(getattr(self.node, "ctx", None), ast.Load)
        return looks_up and (not self.fills or _word(self.parents[0]) in ("pop", "setdefault"))


class AppSource:
    def __init__(self, reached: Collection[CodeType], entries: Collection[str]) -> None:
        """`reached` is the code that the systems may run; `entries` names the systems' own."""
        self._reached, self._entries = {code.co_name for code in reached}, entries
        self._uses: defaultdict[str, list[_Use]] = defaultdict(list)
        self._is_whole = True
        for file in {code.co_filename for code in reached}:
            try:
                tree = ast.parse("".join(linecache.getlines(file)))
            except SyntaxError:  # edited since it was imported
                tree = ast.Module([], [])
            self._is_whole &= bool(tree.body)
            for word, use in _uses(tree):
                self._uses[word].append(use)

    def _in_calls(self, word: str) -> list[_Use]:
        return [u for u in self._uses[word] if u.function and _name(u.function) in self._reached]

    def _writes(self, word: str) -> list[_Use]:
        def empties(use: _Use) -> bool:
            return ast.unparse(getattr(use.statement, "value", None) or use.node) in _EMPTY

        return [u for u in self._in_calls(word) if u.fills or (u.assigns and not empties(u))]

    def is_only_written(self, word: str) -> bool:
        """As a count or a list of calls is."""
        is_read = any(use.reads for use in self._in_calls(word))
        return self._is_whole and bool(self._writes(word)) and not is_read

    def is_set_from_arguments(self, word: str) -> bool:
        """Whether a function looks it up, and also sets it from what it was given. Not if it
        tests what it keeps against that, as in `if loaded != name`."""
        readers = {use.function for use in self._in_calls(word) if use.reads}
        for write in self._writes(word):
            key = getattr(write.parents[0], "slice", None)
            is_slot = write.assigns or isinstance(key, ast.Constant)
            if not (is_slot and (function := write.function) and function in readers):
                continue
            given = self._varying(write, function) - _OWNERS
            own = given and given | local_names(function) - _OWNERS
            if _words(write.statement) & own and not _checks_what_it_keeps(function, own):
                return True
        return False

    def made_with(self, word: str) -> set[str] | None:
        """The words of the one piece of code that sets it, as a lazy client is set. None, if that
        may depend on the caller, or if the variable can be read without that code being run."""
        writes = self._writes(word)
        if not (self._is_whole and len(writes) == 1 and (function := writes[0].function)):
            return None
        write, calls = writes[0], self._uses[_name(function)]
        is_guarded = any(u.reads and u.statement is write.statement for u in self._uses[word])
        making = write.branch or (write.statement if is_guarded else function)
        bound = {_word(node) for node in ast.walk(making) if _is_store(node)}
        outside = local_names(function) - parameters(function) - bound
        given = self._varying(write, function) | outside
        if write.assigns and isinstance(write.node, ast.Attribute):
            given -= _OWNERS & {_word(write.node.value)}  # each object has its own
        sure = {function, *(call.function for call in calls if not call.branch)}
        readers = {use.function for use in self._in_calls(word) if use.reads}
        if _words(making) & given or readers - sure:
            return None
        return _words(making).union(*(_words(call.parents[0]) for call in calls))

    def _varying(self, use: _Use, function: Function) -> set[str]:
        """What the function gets from outside that may differ between two systems."""
        around = use.locals - local_names(function) - _stored(function) | {"current_case"}
        calls, spellings = self._uses[_name(function)], set[str | None]()
        for call in calls:
            match call.parents[0]:
                case ast.Call(func=call.node, args=args, keywords=keywords):
                    given = ast.Call(ast.Name("call"), args, keywords)
                    varies = _words(given) & (call.locals | {"current_case"})
                    spellings.add(None if varies else ast.unparse(given))
                case _:
                    spellings.add(None)
        is_fixed = len(spellings) == 1 and None not in spellings
        if is_fixed and _name(function) not in self._entries:
            return around | parameters(function) & _OWNERS
        return around | parameters(function)


def _uses(tree: ast.AST) -> Iterator[tuple[str, _Use]]:
    waiting = [_Use(tree, ())]
    while waiting:
        node, parents = use = waiting.pop()
        if word := _word(node):
            yield word, use
        above = node, *parents
        waiting += (_Use(child, above) for child in ast.iter_child_nodes(node))


def _checks_what_it_keeps(function: Function, own: set[str]) -> bool:
    kept = _stored(function) - own
    tests = (_words(node.test) for node in ast.walk(function) if isinstance(node, ast.If))
    return any(words & own and words & kept for words in tests)


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return alias_name(node)
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _words(tree: ast.AST) -> set[str]:
    return set(map(_word, ast.walk(tree)))


def _name(function: Function) -> str:
    return getattr(function, "name", "<lambda>")


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.alias) or isinstance(getattr(node, "ctx", None), ast.Store)


def _stored(tree: ast.AST) -> set[str]:
    """What it assigns, imports or fills."""
    inside = list(ast.walk(tree))
    filled = {path[-1] for path in changed_paths(inside) if path}
    return filled | set(map(_word, filter(_is_store, inside)))
