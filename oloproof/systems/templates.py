"""Jinja templates in a system's settings. They read `input` and `params`, and nothing else.

A case's text is only ever a value. It is never read as a template, as JSON or as a command.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, NoReturn

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec import json

from oloproof.errors import ConfigError, nearest, within
from oloproof.masking import quotable
from oloproof.values.json import MAX_BYTES, TOO_BIG, shown, to_json

Render = Callable[[Any], Any]
"""Fills a template with a case's input."""

_ONE_EXPRESSION = re.compile(r"\{\{-?(.*?)-?\}\}", re.DOTALL)
_OTHER_FILES = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_LISTED_KEYS = 12
_LONGEST_CAUSE = 1000


class _Unknown(StrictUndefined):
    """Says which keys there are, where Jinja names a Python class."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, str(self._undefined_name)
        if self._undefined_hint or not isinstance(owner, dict | list | str):
            return super()._undefined_message
        if isinstance(owner, dict):
            keys = ", ".join(map(shown, list(owner)[:_LISTED_KEYS])) or "none"
            return (
                f"there is no key {shown(name)}.{nearest(name, owner) or f' The keys are {keys}.'}"
            )
        kind = "text" if isinstance(owner, str) else f"a list of {len(owner)}"
        return f"there is no {shown(name)} in a value that is {kind}."


def _plain(value: Any) -> Any:
    """Refuse an unknown name or a method, wherever it lies within a value."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if callable(value):
        name = getattr(value, "__name__", "it")
        raise UndefinedError(f"there is no key '{name}'. To call the method, write {name}().")
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return list(map(_plain, value))
    return value


def _as_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own filter is for HTML: it sorts keys, and escapes quotes and accents."""
    return json.format(to_json(_plain(value), "the value")[0], indent=indent or 0).decode()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`input.items` is the key of that name, if there is one, and not the method."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(v) if isinstance(v, str | list | tuple) else abs(v) for v in (left, right)]
        repeats = not all(isinstance(side, int | float) for side in (left, right))
        if max(sizes) > 1000 if operator == "**" else repeats and sizes[0] * sizes[1] > MAX_BYTES:
            raise OverflowError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


_sandbox = _Sandbox(undefined=_Unknown, finalize=_as_text, keep_trailing_newline=True)
_sandbox.filters["tojson"] = _as_json
# What is checked before the run must be what is sent.
del _sandbox.filters["random"], _sandbox.globals["lipsum"]


def _refuse(message: str, line: int, file: str | None) -> NoReturn:
    place = f"{file}:{line}: " if file else f"line {line} of the template: " if line > 1 else ""
    raise ConfigError(place + message) from None


def _brief(error: object) -> str:
    """Jinja quotes whole tokens and values."""
    return shorten(str(error), _LONGEST_CAUSE, placeholder=" ...")


@contextmanager
def _compiling(file: str | None) -> Iterator[None]:
    """Jinja compiles a template to Python, which has its own limits on nesting."""
    try:
        yield
    except TemplateSyntaxError as error:
        _refuse(
            f"{_brief(error.message).rstrip('.')}. To keep braces as text, put them between "
            "{% raw %} and {% endraw %}.",
            error.lineno,
            file,
        )
    except ValueError:
        _refuse("a number in the template is too long. Put it in quotes.", 1, file)
    except SyntaxError as error:
        _refuse(f"the template cannot be compiled: {_brief(error.msg)}. Simplify it.", 1, file)
    except (RecursionError, MemoryError):
        _refuse("the template is nested too deeply. Simplify it.", 1, file)


def _joined(pieces: Iterator[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > MAX_BYTES:
            raise OverflowError(f"the text {TOO_BIG}")
    text = "".join(kept)
    if not text.isascii():
        to_json(text, "the text")  # a literal may spell half of a surrogate pair
    return text


def _explained(render: Render, file: str | None) -> Render:
    def filled(given: Any) -> Any:
        try:
            return render(given)
        except Exception as error:
            said = f": {_brief(error)}"
            detail = said if isinstance(error, UndefinedError) else quotable(said)
            cause = detail or f" ({type(error).__name__})"
            raise ConfigError(f"{file or 'the template'} cannot be filled in{cause}") from None

    return filled


class Templates:
    """Compiles the templates of one system, and keeps what they were seen to read."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._params = dict(params)
        self.known_params: frozenset[str] | None = frozenset()
        """None once a template uses `params` as a whole."""
        self.reads_input = False

    def text(self, source: str, file: str | None = None) -> Render:
        """What is not text is written as JSON."""
        tree = self._checked(source, file)
        with _compiling(file):
            template = _sandbox.from_string(tree, {"params": self._params})
        return _explained(lambda given: _joined(template.generate(input=given)), file)

    def value(self, source: Any) -> Render:
        """A JSON value whose strings are templates. A lone `{{ ... }}` keeps its value's type."""
        if isinstance(source, dict | list | tuple):
            parts = {}
            for key, child in source.items() if isinstance(source, dict) else enumerate(source):
                with within(key):
                    parts[key] = self.value(child)
            if isinstance(source, dict):
                return lambda given: {key: part(given) for key, part in parts.items()}
            return lambda given: [part(given) for part in parts.values()]
        if not isinstance(source, str):
            return lambda _: source
        if (lone := lone_expression(source)) is None:
            return self.text(source)
        self._checked(source, None)
        with _compiling(None):
            expression = _sandbox.compile_expression(lone, undefined_to_none=False)
        return _explained(
            lambda given: to_json(_plain(expression(input=given, params=self._params)), "it")[1],
            None,
        )

    def setting(self, source: Any, *field: str | int, as_text: bool = False) -> Any:
        """Filled in now, so it may vary by `params` but not by case."""
        read_before, self.reads_input = self.reads_input, False
        with within(*field):
            render = self.text(source) if as_text else self.value(source)
            if self.reads_input:
                raise ConfigError("this is the same for every case, so it cannot read `input`.")
            self.reads_input = read_before
            return render(None)

    def command(self, words: Sequence[str]) -> list[str]:
        """Each entry stays one argument, whatever a parameter holds."""
        return [self.setting(word, number, as_text=True) for number, word in enumerate(words)]

    def _checked(self, source: str, file: str | None) -> nodes.Template:
        with _compiling(file):
            tree = _sandbox.parse(source)
            names = meta.find_undeclared_variables(tree)
        for other in tree.find_all(_OTHER_FILES):
            _refuse("a template cannot read another file. Paste it in.", other.lineno, file)
        for name in tree.find_all(nodes.Name):
            if name.name in names - {"input", "params"}:
                _refuse(self._unknown(name.name), name.lineno, file)
        self.reads_input |= "input" in names
        self._note_params(tree)
        return tree

    def _unknown(self, name: str) -> str:
        guess = f"params.{name}" if name in self._params else f"input.{name[:60]}"
        fix = nearest(name, ("input", "params")) or f" Did you mean {guess}?"
        return f"{shown(name)} is unknown: a template has `input` and `params`.{fix}"

    def _note_params(self, tree: nodes.Template) -> None:
        uses = sum(name.name == "params" for name in tree.find_all(nodes.Name))
        keys = []
        for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match node:
                case nodes.Getattr(node=nodes.Name(name="params"), attr=key):
                    keys += [key] if key in self._params or not hasattr(dict, key) else []
                case nodes.Getitem(node=nodes.Name(name="params"), arg=nodes.Const(value=key)):
                    keys.append(key)
        known = self.known_params
        self.known_params = known.union(keys) if known is not None and uses == len(keys) else None


def lone_expression(source: str) -> str | None:
    """The expression, if the template is one `{{ ... }}` and nothing else."""
    if not (match := _ONE_EXPRESSION.fullmatch(source)):
        return None
    try:
        starts = [k for _, k, _ in _sandbox.lex(source) if k.endswith("_begin") or k == "data"]
    except TemplateSyntaxError:
        return None
    return match[1].strip() if starts == ["variable_begin"] else None
