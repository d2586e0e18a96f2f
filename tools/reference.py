#!/usr/bin/env python
"""Writes the pages of docs/ that follow from the code. A test fails when they are out of date."""

from pathlib import Path

from typer.main import get_command

from oloproof.cli.app import COMMANDS, build
from oloproof_projections.gate.reasons import MEANINGS

DOCS = Path(__file__).parents[1] / "docs"


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def described(name, command):
    if hasattr(command, "commands"):
        return [
            line for sub, c in command.commands.items() for line in described(f"{name} {sub}", c)
        ]
    lines, rows = [f"### {name}", "", " ".join(command.help.split()), ""], []
    for parameter in command.params:
        if parameter.name == "config":
            continue
        if parameter.param_type_name == "argument":
            shown = parameter.metavar or parameter.name.upper()
        else:
            value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
            shown = ", ".join(parameter.opts + parameter.secondary_opts) + value
        notes = [parameter.help or ""]
        if choices := getattr(parameter.type, "choices", None):
            notes.append(f"One of: {', '.join(map(str, choices))}.")
        if parameter.required:
            notes.append("Required.")
        elif parameter.default not in (None, False):
            default = parameter.default
            notes.append(
                f"Default: `{default.as_posix() if isinstance(default, Path) else default}`."
            )
        rows.append(f"| `{cell(shown)}` | {cell(' '.join(notes))} |")
    return [*lines, "| Argument | Meaning |", "|---|---|", *rows, ""] if rows else lines


def commands():
    table = get_command(build()).commands
    lines = [
        "# Commands",
        "",
        "Every command takes `--config`, the project file; by default it is the nearest",
        "`oloproof.yaml` at or above the working folder. Results go to standard output. Progress,",
        "warnings and whatever your code prints go to standard error. `run --json` streams the",
        "run's events, one a line, and ends with a line of type `result`. See also the",
        "[exit codes](gates.md#exit-codes). `oloproof --install-completion` sets up your shell.",
        "",
    ]
    for panel, names in COMMANDS.items():
        lines += [f"## {panel}", ""]
        for name in names:
            lines += described(name, table[name])
    return "\n".join(lines)


def reasons():
    rows = [
        f"| `{code}` | {cell(m.sentence)} | {cell(m.next_step() or 'Nothing to do.')} |"
        for code, m in MEANINGS.items()
    ]
    head = [
        "# Reason codes",
        "",
        "[Gates](gates.md#rules) says in which order a rule checks these.",
        "",
    ]
    return "\n".join([*head, "| Code | Meaning | Next step |", "|---|---|---|", *rows, ""])


PAGES = {"commands.md": commands, "reasons.md": reasons}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (DOCS / page).write_text(text(), "utf-8")
