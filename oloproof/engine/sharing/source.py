"""Reading in an app's source what it sets a kept variable from."""

import ast
import linecache
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from types import CodeType

from oloproof.engine.sharing.uses import Use, is_store, names_of, uses_in, word_of, words_of
from oloproof.evaluators.versions.syntax import Function, changed_paths, local_names, parameters

_EMPTY = {"None", "False", "{}", "[]", "set()"}
_OWNERS = {"self", "cls"}
_MAKERS = {"__init__", "__post_init__", "model_post_init"}
_CASE = "current_case"


class AppSource:
    def __init__(self, reached: Collection[set[CodeType]], entries: Collection[str]) -> None:
        """`reached` is the code that each system may run; `entries` names the systems' own."""
        names = [{code.co_name for code in each} for each in reached]
        self._reached, self._reached_by_all = set.union(*names), set.intersection(*names)
        self._entries = entries
        self._uses: defaultdict[str, list[Use]] = defaultdict(list)
        self._is_whole = True
        for file in {code.co_filename for each in reached for code in each} - {"<string>"}:
            try:
                tree = ast.parse("".join(linecache.getlines(file)))
            except SyntaxError:  # edited since it was imported
                tree = ast.Module([], [])
            self._is_whole &= bool(tree.body)
            for word, use in uses_in(tree):
                self._uses[word].append(use)

    def _in_calls(self, word: str) -> list[Use]:
        return [u for u in self._uses[word] if u.function and _name(u.function) in self._reached]

    def _writes(self, word: str) -> list[Use]:
        """Without those that empty it, or that make the object which it is in."""

        def starts(use: Use) -> bool:
            is_empty = ast.unparse(getattr(use.statement, "value", None) or use.node) in _EMPTY
            return is_empty or (_is_on_self(use) and _name(use.function) in _MAKERS)

        return [u for u in self._in_calls(word) if u.fills or (u.assigns and not starts(u))]

    def _readers(self, word: str) -> set[Function | None]:
        return {use.function for use in self._in_calls(word) if use.reads}

    def is_written(self, word: str) -> bool:
        return bool(self._writes(word))

    def is_harmless(self, word: str) -> bool:
        """Never read, as a list of calls is, or set afresh by each call of any system."""
        writes = self._writes(word)
        is_always_set = self._is_whole and bool(writes) and all(map(self._always_sets, writes))
        return is_always_set or self.is_only_written(word)

    def is_only_written(self, word: str) -> bool:
        """Or read only to be set again, as in `slowest = max(slowest, seconds)`."""

        def is_read(use: Use) -> bool:
            targets = getattr(use.statement, "targets", ())
            return use.reads and [*map(word_of, targets)] != [word]

        is_unread = not any(map(is_read, self._in_calls(word)))
        return self._is_whole and self.is_written(word) and is_unread

    def _always_sets(self, write: Use) -> bool:
        value = write.statement.value if isinstance(write.statement, ast.Assign) else None
        if not (write.assigns and value and (function := write.function)):
            return False
        is_fresh = word_of(write.node) not in words_of(*self._made_from([value], function))
        return is_fresh and _name(function) in self._reached_by_all and self._always_runs(write)

    def _always_runs(self, use: Use, met: tuple[Function | None, ...] = ()) -> bool:
        if use.tests or use.function in met:
            return False
        if (name := _name(use.function)) in self._entries:
            return True
        calls = [] if getattr(use.function, "decorator_list", None) else self._in_calls(name)
        return bool(calls) and all(self._always_runs(c, (use.function, *met)) for c in calls)

    @cached_property
    def switched(self) -> set[str]:
        """What a system may set for itself and leave no trace of: by a patch, or in `environ`."""
        words = set[str]()
        for use in self._in_calls("patch"):
            call = next((node for node in use.parents if isinstance(node, ast.Call)), use.node)
            words.update(re.findall(r"\w+", ast.unparse(call)))
        for use in self._writes("environ"):
            assert use.function
            given = names_of(use.statement, *use.tests) & use.locals
            if given or _name(use.function) not in self._reached_by_all:
                words.add("environ")
        return words

    def is_set_from_arguments(self, word: str) -> bool:
        """Whether a function looks it up, and then sets it from what it was given. Not if it
        tests what it keeps against that, as in `if loaded != name`."""
        reads = [use for use in self._in_calls(word) if use.reads]
        for write in self._writes(word):
            function, line = write.function, write.statement.lineno
            is_slot = write.assigns or isinstance(write.key, ast.Constant)
            looks = (r for r in reads if r.function is function and r.statement.lineno <= line)
            if not (function and is_slot and any(looks)):
                continue
            given = self._varying(write, function) - _OWNERS
            if names_of(*self._made_from([write.statement], function)) & given and not any(
                names_of(*(made := self._made_from([node.test], function))) & given
                and words_of(*made) & _stored(function) - local_names(function)
                for node in ast.walk(function)
                if isinstance(node, ast.If)
            ):
                return True
        return False

    def made_with(self, word: str) -> set[str] | None:
        """The words of the code that sets it, as a lazy client is set. None, if that may depend on
        the caller, or if the variable can be read without that code being run."""
        writes = [u for u in self._writes(word) if not _counts_an_entry(u)]
        places = {write.function for write in writes}
        classes = {_class_of(write) for write in writes if _is_on_self(write)}
        if not (self._is_whole and (len(places) == 1 or len(places) == len(classes) > 1)):
            return None
        words, sure = set[str](), set(places)
        for write in writes:
            function = write.function
            assert function
            if (making := self._making(write, function)) is None:
                return None
            calls = self._uses[_name(function)]
            plain = [
                call for call in calls if not names_of(*call.conditions) & call.locals - _OWNERS
            ]
            sure.update(call.function for call in plain)
            words |= words_of(*making, *(call.parents[0] for call in calls))
            words |= words_of(*(test for call in plain for test in call.conditions))
        return None if self._readers(word) - sure else words

    def _making(self, write: Use, function: Function) -> list[ast.AST] | None:
        """The code of one write, if the caller has no say in it beyond the key that it is under."""
        is_guarded = any(
            use.reads and use.statement is write.statement
            for use in self._uses[word_of(write.node)]
        )
        whole = [*write.branches[-1:], write.statement if is_guarded else function][0]
        making = self._made_from([whole], function)
        given = self._varying(write, function)
        if write.fills and write.key:
            given -= _whole_names(self._made_from([write.key], function, tests=False))
        if _is_on_self(write):
            given -= _OWNERS  # each object has its own
        return None if (names_of(*making) | words_of(*making) & {_CASE}) & given else making

    def _made_from(
        self, code: list[ast.AST], function: Function, *, tests: bool = True
    ) -> list[ast.AST]:
        """The code, with that which sets the local variables in it."""
        code, left = code[:], local_names(function)
        while names := names_of(*code) & left:
            left = left - names
            for use in (use for name in names for use in self._uses[name]):
                is_local = isinstance(use.node, ast.Name) and function in use.parents
                is_set = is_store(use.node) or is_store(use.parents[0]) or use.fills
                if is_local and is_set and word_of(use.node) not in _OWNERS:
                    code += use.statement, *(use.conditions if tests else ())
        return code

    def _varying(self, use: Use, function: Function) -> set[str]:
        """What the function gets from outside that may differ between two systems."""
        around = use.locals - local_names(function) - _stored(function) | {_CASE}
        calls, spellings = self._uses[_name(function)], set[str | None]()
        for call in calls:
            match call.parents[0]:
                case ast.Call(func=call.node, args=args, keywords=keywords):
                    given = ast.Call(ast.Name("call"), args, keywords)
                    varies = words_of(given) & (call.locals | {_CASE})
                    spellings.add(None if varies else ast.unparse(given))
                case _:
                    spellings.add(None)
        is_fixed = len(spellings) == 1 and None not in spellings
        if is_fixed and _name(function) not in self._entries:
            return around | parameters(function) & _OWNERS
        return around | parameters(function)


def _name(function: Function | None) -> str:
    return getattr(function, "name", "<lambda>")


def _is_on_self(use: Use) -> bool:
    return isinstance(use.node, ast.Attribute) and word_of(use.node.value) in _OWNERS


def _class_of(use: Use) -> ast.AST | None:
    return next((node for node in use.parents if isinstance(node, ast.ClassDef)), None)


def _counts_an_entry(use: Use) -> bool:
    return isinstance(use.statement, ast.AugAssign) and isinstance(use.key, ast.Constant)


def _whole_names(code: Iterable[ast.AST]) -> set[str]:
    """The names that it takes whole, where `settings.model` takes only a part of `settings`."""
    return {
        word
        for tree in code
        for word, use in uses_in(tree)
        if isinstance(use.node, ast.Name)
        if not use.parents or not isinstance(use.parents[0], ast.Attribute | ast.Subscript)
    }


def _stored(tree: ast.AST) -> set[str]:
    """What it assigns, imports or fills."""
    inside = list(ast.walk(tree))
    filled = {path[-1] for path in changed_paths(inside) if path}
    return filled | set(map(word_of, filter(is_store, inside)))
