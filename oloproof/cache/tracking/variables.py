"""Which environment variables may change a system's behaviour, and which part of their value."""

import re
from collections.abc import Iterable
from pathlib import Path

from oloproof.masking import SHORTEST_CREDENTIAL, is_credential

CREDENTIAL = "<a credential>"
"""Stands for the value of any credential, so that rotating one is no change."""
_RANDOM_LENGTH = 20

_AMBIENT = re.compile(
    # The shell, the terminal and the desktop
    r"_|__\w+|PATH|MANPATH|INFOPATH|HOME|PWD|OLDPWD|USER|USERNAME|LOGNAME|SHELL|SHLVL|HOSTNAME|MAIL"
    r"|PS[1-4]|PROMPT_COMMAND|HIST(FILE|SIZE|FILESIZE|CONTROL)|EDITOR|VISUAL|PAGER|LESS\w*"
    r"|LS_?COLORS|LANG|LC_\w+|TMPDIR|TEMP|TMP|TERM|TERM_\w+|TERMINFO\w*|COLORTERM|COLORFGBG"
    r"|COLUMNS|LINES|(NO|FORCE)_COLOR|CLICOLOR\w*|DISPLAY|WAYLAND_DISPLAY|WINDOWID|XAUTHORITY|STY"
    r"|TMUX\w*|SESSION_MANAGER|SESSIONNAME|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM"
    r"|(SSH|GPG|XDG|XPC|DBUS|GNOME|KDE|KONSOLE|VTE|ITERM|KITTY|WEZTERM|ALACRITTY|WT|WSL|VSCODE"
    r"|PYCHARM|JPY|DIRENV|STARSHIP|ZSH|BASH|SYSTEMD|GIT)_\w+"
    # Python's own tools
    r"|VIRTUAL_ENV\w*|_OLD_VIRTUAL_\w+|(CONDA|PYENV|POETRY|UV|PIP|PYTEST|COVERAGE|OLOPROOF)_\w+"
    # CI services
    r"|CI|TF_BUILD|Image(OS|Version)|BUILD_(ID|NUMBER|TAG|URL|BUILDID|BUILDNUMBER|SOURCE\w+)"
    r"|JOB_(NAME|URL)|EXECUTOR_NUMBER|NODE_NAME|STAGE_NAME|BRANCH_NAME|WORKSPACE|BUILDKITE\w*"
    r"|(CI|GITHUB|RUNNER|ACTIONS|GITLAB|JENKINS|CIRCLE|TRAVIS|BITBUCKET|CODEBUILD|TEAMCITY)_\w+"
)
_PASSWORD_IN_URL = re.compile(r"(://[^\s/@:]*:)[^\s/]+(?=@)")
_ASSIGNMENT = re.compile(r"""^([ \t]*(?:export )?(\w+) *= *["']?)([^\s"']+)""", re.MULTILINE)
_SETTINGS_CLASS = re.compile(
    rb"^( *)class \w+\([^)]*Settings\b[^\n]*\n((?:\1 .*\n|\s*\n)*)", re.MULTILINE
)
_FIELD = re.compile(rb"^ +(\w+) *: *\w", re.MULTILINE)
_WORD = re.compile(rb"[a-z]+|\d+")


def is_ambient(name: str) -> bool:
    """Whether it describes the shell or the CI job, and so differs from one run to the next."""
    return bool(_AMBIENT.fullmatch(name))


def without_credential(name: str, value: str) -> str:
    """Mistaking a setting for a credential would hide a change, so this is stricter than masking:
    `USE_AUTH=no` and `VARIANT_KEY=b-2` keep their values."""
    if value and is_credential(name, value):
        by_name_alone = is_credential(name, "word")
        shortest = SHORTEST_CREDENTIAL if by_name_alone else _RANDOM_LENGTH
        if len(value) >= shortest or name.upper().endswith("API_KEY"):
            return CREDENTIAL
    return _PASSWORD_IN_URL.sub(r"\1", value)


def without_credentials(dotenv: str) -> str:
    return _ASSIGNMENT.sub(lambda line: line[1] + without_credential(line[2], line[3]), dotenv)


def spelt_in(sources: Iterable[Path], names: Iterable[str]) -> set[str]:
    """The variables whose every word is in these files, as `APP_LLM_MODEL` is in a settings class
    with the prefix "app_" and the field `llm_model`."""
    words = {word for file in sources if file.is_file() for word in _words(file.read_bytes())}
    return {name for name in names if _words(name.encode(errors="replace")) <= words}


def settings_fields(sources: Iterable[Path]) -> set[str]:
    """The variables that settings classes in these files name. A field `temp` or `lang` makes a
    setting of what would otherwise only describe the shell."""
    texts = (file.read_bytes() + b"\n" for file in sources if file.is_file())
    bodies = (body for text in texts for _, body in _SETTINGS_CLASS.findall(text))
    return {name.decode().upper() for body in bodies for name in _FIELD.findall(body)}


def _words(text: bytes) -> set[bytes]:
    return set(_WORD.findall(text.lower()))
