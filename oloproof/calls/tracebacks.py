"""Where in the user's code an exception was raised, with no frame of ours and no secret."""

import os
import sys
import sysconfig
from functools import cache
from linecache import getline
from traceback import walk_tb

from oloproof.masking import masked

_FRAMES, _CAUSES, _LINE = 20, 3, 300
_OWN = ("oloproof", "oloproof_events", "oloproof_projections")
_CALLERS = "oloproof.systems.recorder"
"""The module whose frames call the user's code."""


def trace(error: BaseException) -> tuple[str | None, str | None]:
    """The innermost file and line that is not a library's, and the frames, outermost first."""
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)]
    frames = _frames(error) if _CALLERS in modules else []
    if not frames:
        return None, None
    own = [frame for frame in frames if not frame[0].startswith(_libraries())]
    file, line, _ = (own or frames)[-1]
    lines, cause = _lines(frames), error
    for _ in range(_CAUSES):
        earlier = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
        if earlier is None:
            break
        cause = earlier
        lines += [f"caused by {_summary(cause)}", *_lines(_frames(cause)[-2:])]
    return _storable(f"{_shown(file)}:{line}"), _storable("\n".join(lines))


@cache
def _libraries() -> tuple[str, ...]:
    return (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


def _frames(error: BaseException) -> list[tuple[str, int, str]]:
    return [
        (frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _OWN
    ]


def _lines(frames: list[tuple[str, int, str]]) -> list[str]:
    if (left_out := len(frames) - _FRAMES) > 0:
        half = _FRAMES // 2
        return [*_lines(frames[:half]), f"({left_out} more frames)", *_lines(frames[-half:])]
    lines = []
    for file, line, function in frames:
        lines.append(f"{_shown(file)}:{line} in {function}")
        if source := masked(getline(file, line or 0).strip())[:_LINE]:
            lines.append(f"  {source}")
    return lines


def _summary(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {masked(str(error)[:20_000])[:_LINE]}"
    except Exception:
        return type(error).__name__


def _shown(file: str) -> str:
    """From the folder that it was imported from, which is the project's or a library's."""
    folders = [os.path.join(os.path.abspath(folder), "") for folder in sys.path[:1]]
    folders += sorted((os.path.join(one, "") for one in _libraries()), key=len, reverse=True)
    return min((file.removeprefix(folder) for folder in folders), key=len)


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
