"""Keeps credentials out of what is stored, printed or sent to a judge.

Outputs are evidence, so `mask_json` removes from them only values known to be credentials.
Error messages and settings lose little by a false alarm, so `masked` also removes whatever looks
like one.
"""

import os
import re
import threading
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from json import dumps, loads
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
SHORTEST_CREDENTIAL = 8
"""A shorter value turns up in outputs by chance, so it is masked only in messages."""
_SHORTEST_IN_MESSAGES = 6

_WORD_BREAK = re.compile(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])")
_HINT = "key|token|secret|pass|pw|credential|auth|cookie|sig|jwt"
_HINTED = re.compile(_HINT, re.IGNORECASE)
_CODE_OR_PROSE = re.compile(r"^[A-Za-z_.-]*(?:$|[(\[ ])|^[<$]")
_DOUBTFUL_VARIABLE = re.compile("KEY|TOKEN(?![IS])|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_ALWAYS_SECRET = re.compile(
    r"secrets?\b|passw(or)?d|passphrase|credentials?\b|authorization"
    r"|(api|access|auth|private|refresh|session) ?(key|token)s?\b"
)
_SECRET_AS_LAST_WORD = re.compile(
    r"(token|\b(key|pass|auth|cookie|sig|signature|jwt|bearer)| (pwd?|pat))$"
)
_ABOUT_A_SECRET = re.compile(
    r"\b(env|var|file|path|dir|ur[li]|endpoint|name|id|type|mode|header|prompt|policy|version"
    r"|project|region|host|provider|backend|prefix|length|subject|message|template|ttl)$"
)
_ORDINARY = re.compile(
    r"\b((sort|cache|primary|foreign|partition|routing|idempotency|public|input|output|answer"
    r"|model|tenant) key|(stop|start|end|bos|eos|pad|unk|sep|cls|mask|max|per|page) token"
    r"|(first|second|single|multi|must|to) pass)$"
)
_FIELD_NAME = re.compile(r"[a-z]+(_[a-z]+)+|[a-z]{1,12}")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d|[A-Z\d]*[a-z][a-z\d]*[A-Z])[A-Za-z\d]{20}")
_LOGIN = re.compile(r"://([^\s/@:]*):([^\s/]+)@")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)

_KEY_STARTS = (
    *("sk-", "sk_live_", "rk_live_", "gsk_", "hf_", "github_pat_", "glpat-", "AIza", "AKIA"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xoxa-", "xoxb-", "xoxp-"),
)
_SHAPES = {
    ("@",): r"(?<=://)[^\s/@:]*:[^\s/]+(?=@)",  # a login in an address
    ("earer ",): r"(?<=[Bb]earer )[\w.~+/=-]{12,}",
    ("Basic ",): r"(?<=Basic )(?![A-Za-z][a-z]*\b)[A-Za-z\d+/]{8,}=*",
    _KEY_STARTS: rf"\b({'|'.join(_KEY_STARTS)})[\w-]{{16,}}",
    ("eyJ",): r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # a JSON web token
    ("PRIVATE KEY",): r"(?<=PRIVATE KEY-----)[A-Za-z\d+/=\s\\]{32,}",
}
"""Each by the marks of which a text needs one to match. Looking for those is far quicker."""
_NAME_AND_SIGN = re.compile(rf"""(?:{_HINT})[\w?-]{{0,64}}+\\?["']? ?[=:]""".encode())
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?P<name>(?=[\w-]{{0,40}}(?:{_HINT}))[\w-]{{2,64}}+)"""
    r"""(?P<sign>\\?["']? ?[=:] ?(?P<quote>\\?["'])?)"""
    r"""(?P<value>(?(quote)[^"'\\\n]{1,500}|[^\s"'\\&?,;)}\]]{1,2000}))""",
    re.IGNORECASE,
)
_DOTENV_LINE = re.compile(
    r"""^[ \t]*(?:export )?(\w+) *= *(?:"([^"]*)"|'([^']*)'|(\S+))""", re.MULTILINE
)
_NO_VALUE = frozenset({"true", "false", "null", "none", "yes", "no", "bearer", "basic"})
_JSON_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[-\d][\d.eE+-]*+')


def looks_random(text: str) -> bool:
    """Whether it has twenty letters and digits in a row, mixed as no one mixes them in a name."""
    return bool(_RANDOM.search(text))


def _words(name: str) -> str:
    return " ".join(_WORD_BREAK.split(name)).strip().lower()


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, setting, header or query parameter of this name holds a credential.

    Names are read by whole words, so `client_secret` is one and `max_tokens` is not.
    """
    words = _words(name)
    if _ALWAYS_SECRET.search(words):
        seems = True
    elif _SECRET_AS_LAST_WORD.search(words):
        seems = not (words.endswith("key") and _FIELD_NAME.fullmatch(value))
    else:
        seems = not {"key", "token"}.isdisjoint(words.split()) and looks_random(value)
    return seems and not (_ABOUT_A_SECRET.search(words) or _ORDINARY.search(words))


def is_sure_credential(name: str, value: str) -> bool:
    """As `is_credential`, for evidence, where `"key": "PROJ-123"` and `password = input()` stay."""
    if len(value) < _SHORTEST_IN_MESSAGES or not _HINTED.search(name):
        return False
    if looks_random(value) or _SCHEME.match(value):
        return is_credential(name, value)
    return _names_credential(name) and not _CODE_OR_PROSE.search(value)


def is_secret_field(name: str, value: str) -> bool:
    """For a field of a tool's arguments or the like, where a `password` may be a plain word."""
    if not (value and _HINTED.search(name)):
        return False
    is_always = _ALWAYS_SECRET.search(_words(name)) and _names_credential(name)
    return bool(is_always) or is_sure_credential(name, value)


@lru_cache(1024)
def _names_credential(name: str) -> bool:
    """Whatever the value."""
    return is_credential(name, "a")


def spellings(value: str) -> set[str]:
    """A value as it is, and as JSON and addresses write it."""
    raw = value.encode(errors="replace")
    escaped = {dumps(value)[1:-1], dumps(value, ensure_ascii=False)[1:-1]}
    slashed = {form.replace("/", "\\/") for form in escaped}
    return {value, *escaped, *slashed, quote(raw), quote(raw, safe=""), quote_plus(raw)}


class _Credentials:
    """Those that this process has met. Readers take no lock, so each tuple is replaced whole."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._labels: dict[str, str] = {}
        self._certain: set[str] = set()
        self.environment: dict[Any, Any] = {}
        self.in_messages: tuple[tuple[str, str], ...] = ()
        self.in_outputs: tuple[str, ...] = ()
        self.in_json: tuple[bytes, ...] = ()

    def add(self, value: str, label: str = MASK, *, certain: bool = True) -> None:
        if len(value) < _SHORTEST_IN_MESSAGES:
            return
        forms = spellings(value)
        with self._lock:
            self._labels = dict.fromkeys(forms, label) | self._labels
            # Masking a password such as "password" would garble outputs, and so give it away.
            if certain and len(value) >= SHORTEST_CREDENTIAL and not _PLAIN_WORD.fullmatch(value):
                self._certain |= forms
            self.in_messages = tuple(sorted(self._labels.items(), key=lambda p: -len(p[0])))
            self.in_outputs = tuple(sorted(self._certain, key=len, reverse=True))
            stored = {dumps(form, ensure_ascii=False)[1:-1] for form in self._certain}
            self.in_json = tuple(form.encode(errors="replace") for form in stored | self._certain)

    def add_variable(self, name: str, value: str) -> None:
        _register_logins(value)
        if is_credential(name, value):
            self.add(_SCHEME.sub("", value), f"${{{name}}}")
        elif _DOUBTFUL_VARIABLE.search(name) and len(value) >= SHORTEST_CREDENTIAL:
            self.add(value, f"${{{name}}}", certain=False)

    def read_environment(self) -> None:
        current = _environment().copy()
        for raw_name, raw_value in current.items() - self.environment.items():
            self.add_variable(os.fsdecode(raw_name), os.fsdecode(raw_value).strip())
        self.environment = current


_known = _Credentials()


def _environment() -> dict[Any, Any]:
    """The dictionary behind `os.environ`. The cache would take a read of `os.environ` itself for
    the system's, and make its outputs depend on every variable."""
    variables: Any = getattr(os.environ, "_data", os.environ)
    return variables  # type: ignore[no-any-return]


def register_credential(value: str, *, user: str | None = None) -> None:
    """Mask this value from now on. With `user` it is a password, and its Basic login is too."""
    _known.add(_SCHEME.sub("", value.strip()))
    if user is not None:
        _known.add(basic_login(user, value))


def basic_login(user: str, password: str) -> str:
    return b64encode(f"{user}:{password}".encode(errors="replace")).decode()


def _register_logins(text: str) -> None:
    for user, password in _LOGIN.findall(text):
        register_credential(unquote(password), user=unquote(user))


def register_settings(settings: Any, name: str = "") -> None:
    """Register the credentials in a `config` block and in the environment, as a run starts."""
    if not name:
        _known.read_environment()
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            register_settings(value, str(key))
    elif isinstance(settings, list | tuple):
        for value in settings:
            register_settings(value, name)
    elif isinstance(settings, str):
        _register_logins(settings)
        if is_credential(name, settings):
            register_credential(settings)


def register_dotenv_files(root: Path) -> None:
    """Libraries such as pydantic-settings read these without putting them in the environment."""
    for path in (*root.glob(".env.*"), *root.glob("*.env")):
        with suppress(OSError):
            is_real = path.is_file() and path.suffix not in (".example", ".sample", ".template")
            text = path.read_text("utf-8-sig", "replace") if is_real else ""
            for name, *values in _DOTENV_LINE.findall(text):
                _known.add_variable(name, "".join(values))


def mask_json(data: bytes) -> bytes:
    """JSON without the known credentials. If it holds none, the very same object is returned."""
    if len(_environment()) != len(_known.environment):  # the app may have loaded a .env file
        _known.read_environment()
    for form in _known.in_json:
        if data.find(form) >= 0:
            changed = _JSON_SCALAR.sub(_masked_scalar, data)
            return data if changed == data else changed
    return data


def _masked_scalar(match: re.Match[bytes]) -> bytes:
    """Each string is decoded first, so that a mask never splits an escape."""
    token = match[0]
    if not token.startswith(b'"'):
        return f'"{MASK}"'.encode() if token in _known.in_json else token
    text = loads(token)
    changed = without_credentials(text)
    return token if changed == text else dumps(changed, ensure_ascii=False).encode()


def without_credentials(text: str) -> str:
    """Text without the known credentials, as `mask_json` would leave it."""
    for form in _known.in_outputs:
        text = text.replace(form, MASK)
    return text


def masked(text: str) -> str:
    """A message without the known credentials, nor anything shaped or named like one."""
    if _environment() != _known.environment:
        _known.read_environment()
    for form, label in _known.in_messages:
        if len(form) >= SHORTEST_CREDENTIAL:
            text = text.replace(form, label)
        elif form in text:
            text = label.join(re.split(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", text))
    return _without_assignments(_without_shapes(text), is_credential)


def masked_evidence(text: str) -> str:
    """A prompt or a reply from another process, whose credentials we cannot know by value."""
    return _without_assignments(_without_shapes(without_credentials(text)), is_sure_credential)


def _without_shapes(text: str) -> str:
    possible = [shape for marks, shape in _SHAPES.items() if any(map(text.__contains__, marks))]
    return re.sub("|".join(possible), MASK, text) if possible else text


def _without_assignments(text: str, is_secret: Callable[[str, str], bool]) -> str:
    """Mask the value in `password=...` and `"api_key": "..."`, even within another value."""
    kept, start, position = [], 0, 0
    folded = text.encode("ascii", "replace").lower()  # a quick search of it skips most of a text
    while (near := _NAME_AND_SIGN.search(folded, position)) and (
        match := _ASSIGNMENT.search(text, max(position, near.start() - 64))
    ):
        position = match.start("value")
        if _assigns_credential(match, is_secret):
            kept.append(text[start:position])
            start = position = match.end()
    return MASK.join([*kept, text[start:]])


def _assigns_credential(match: re.Match[str], is_secret: Callable[[str, str], bool]) -> bool:
    value = match["value"]
    # After a bare colon, as in "invalid token: expired", a word is more likely prose.
    bare_colon = "=" not in match["sign"] and not match["quote"]
    if bare_colon and _PLAIN_WORD.fullmatch(value.rstrip(".")):
        return False
    is_value = value.lower() not in _NO_VALUE and not value.startswith("${")
    return is_value and is_secret(match["name"], value)


def without_secrets(settings: Any, name: str = "") -> Any:
    """Settings as they may be stored or shown."""
    if isinstance(settings, dict):
        all_secret = name if _ALWAYS_SECRET.search(name.lower().replace("_", " ")) else ""
        return {
            key: without_secrets(value, all_secret or str(key)) for key, value in settings.items()
        }
    if isinstance(settings, list | tuple):
        return [without_secrets(value, name) for value in settings]
    if type(settings) in (str, int) and is_credential(name, str(settings)):
        return MASK
    return masked(settings) if isinstance(settings, str) else settings


def in_ci() -> bool:
    """Whether what is printed goes to a CI log, which is often public."""
    with_ci = _environment().get(b"CI") or _environment().get("CI") or ""
    return os.fsdecode(with_ci).lower() not in ("", "0", "false")


def quotable(words: str) -> str:
    """A server's or a program's own words, for a message that is printed. They may quote a
    case, so in CI they are left out."""
    return "" if in_ci() else words
