"""Opening users' files as UTF-8 text, with errors that name the file and the line."""

import io
from pathlib import Path

from oloproof.errors import ConfigError


def open_bytes(path: Path) -> io.BufferedReader:
    """Open a file that the user named. One that ends in .gz is decompressed as it is read."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        raise ConfigError(f"{path}: there is no such file. Check the path.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ConfigError(f"{path}: cannot be read ({cause}). Name a readable file.") from None
    if path.suffix.lower() != ".gz":
        return file
    from oloproof.files.gzipped import Gunzipped

    return io.BufferedReader(Gunzipped(file, path.name), 1 << 16)


def format_suffix(path: Path) -> str:
    """The suffix that tells a file's format: `.csv` for `Cases.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a file as UTF-8, less any byte-order mark, with its line ends as they are.

    Pass what is read through `checked`: bad bytes are kept until then, so that it can tell
    their line.
    """
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig", "surrogateescape", newline="")


def checked(text: str, name: str, line: int = 1) -> str:
    """`text`, which starts at `line` of the file `name`, provided that it was UTF-8 text."""
    fault = text.find("\0")
    if fault < 0 and not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            fault = error.start
    if fault < 0:
        return text
    line += text.count("\n", 0, fault)
    cause = "this is not UTF-8 text"
    if text[fault] == "\0":
        cause = "this holds a NUL character, as UTF-16 and binary files do, so it is not UTF-8 text"
    raise ConfigError(
        f'{name}:{line}: {cause}. Save the file with the encoding UTF-8 (in Excel, as "CSV UTF-8").'
    )


def read_text(path: Path, megabytes: int) -> str:
    """The whole of a text file of at most `megabytes`."""
    limit = megabytes * 1024 * 1024
    with open_bytes(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ConfigError(
            f"{path.name}:1: the file is larger than the limit of {megabytes} MB. Make it smaller."
        )
    return checked(data.decode("utf-8-sig", "surrogateescape"), path.name)
