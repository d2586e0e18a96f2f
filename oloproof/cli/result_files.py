"""The files that `--junit` and `--html` name. A failed command never leaves an older result."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from oloproof.errors import ConfigError
from oloproof.files.replacing import replacing

_FAILED = "Nothing was decided: the command that was to write this file did not finish."
_UNDECIDED_JUNIT = f"""<?xml version='1.0' encoding='utf-8'?>
<testsuites name="oloproof" tests="1" failures="1" errors="0">
  <testsuite name="oloproof.gate" tests="1" failures="1" errors="0" skipped="0">
    <testcase name="nothing_decided" classname="oloproof.gate" time="0">
      <failure message="{_FAILED}" type="nothing_decided" />
    </testcase>
  </testsuite>
</testsuites>
"""
_UNDECIDED_PAGE = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Nothing was decided</title><h1>{_FAILED}</h1></html>
"""


def write_result(path: Path, parts: Iterable[bytes]) -> None:
    """Replace the file in one step, so that a kill never leaves half of it."""
    is_device = path.exists() and not path.is_file()  # or a pipe, such as /dev/stdout
    with nullcontext(path) if is_device else replacing(path) as draft, draft.open("wb") as file:
        file.writelines(parts)


def void_junit(path: Path) -> None:
    """Replace an earlier result with a failing one, until there is a new result to write.

    A file that does not exist is not made, since workflows take it as proof that a run was made.
    """
    if path.is_dir():
        raise ConfigError(f"--junit takes a file, and {path} is a folder.")
    if path.is_file():
        if path.read_bytes()[:1] not in (b"", b"<"):
            raise ConfigError(f"{path} exists and is not XML. Give --junit another name.")
        write_result(path, [_UNDECIDED_JUNIT.encode()])


def void_page(path: Path) -> None:
    """As `void_junit`, for a report."""
    if path.is_dir():
        raise ConfigError(f"--html takes a file, and {path} is a folder.")
    if path.is_file():
        if path.suffix.lower() not in (".html", ".htm"):
            raise ConfigError(
                f"{path} exists and is no web page. Give --html a name like report.html."
            )
        write_result(path, [_UNDECIDED_PAGE.encode()])


def void_named(arguments: list[str]) -> None:
    """Void the result files of a command line that was refused before its command could start."""
    from argparse import ArgumentParser
    from contextlib import suppress

    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    voiders = {"junit": void_junit, "html": void_page}
    for option in voiders:
        parser.add_argument(f"--{option}", type=Path, nargs="?")
    for option, path in vars(parser.parse_known_args(arguments)[0]).items():
        if path:
            with suppress(ConfigError, OSError):  # the command has already failed and said why
                voiders[option](path)
