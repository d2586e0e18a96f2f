"""Judged runs, and people who label them."""

import csv
import io
import sys

import pytest

from oloproof import evaluate, system
from oloproof.evaluators import evaluator

RULE = {"id": "rate", "metric": "ok", "min": 0.6}


def good(n):
    """What people think of the answer to case N."""
    return n % 5 != 0


def run(project, judge, cases=60, *, answer=str, name="c{}".format, rule=RULE, **options):
    """A run in this process. `judge` is an evaluator's settings, or else a verdict for case N."""
    if callable(judge):
        verdicts = judge

        @evaluator(criterion="ok", judge=True, version=options.pop("version", "1"))
        def judge(case):
            return verdicts(case.scenario.input)

    project.policy(rule)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.path)
        for variable, value in project.env.items():
            patch.setenv(variable, value)
        return evaluate(
            system=system(name="bot", version="1")(lambda n: answer(n)),
            dataset=[{"id": name(n), "input": n} for n in range(cases)],
            evaluators=[judge],
            policy={"rules": [rule]},
            **options,
        )


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, **dialect):
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def sheet(project, *selectors, people=good):
    """Export a sheet, and return its rows filled in. `people` may leave a case out with None."""
    path = project.path / "sheet.csv"
    path.unlink(missing_ok=True)
    project.call("labels", "export", *selectors, "--out", path, expect=0)
    words = {True: "pass", False: "fail", None: ""}
    return [row | {"passed": words[people(int(row["input"]))]} for row in read(path)]


def give(project, rows, by="ana", expect=0, **dialect):
    save(project.path / "sheet.csv", rows, **dialect)
    return project.call("labels", "import", "sheet.csv", "--by", by, expect=expect)


def label(project, *selectors, people=good, by="ana"):
    return give(project, sheet(project, *selectors, people=people), by)


def validate(project, *more, expect=0):
    return project.call("evaluators", "validate", "ok", "--by", "ana", *more, expect=expect)


def reasons(project, *more):
    return project.call("gate", "--json", *more).json["decisions"][0]["reasons"]


def review(project, typed, *more):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.StringIO(typed) if isinstance(typed, str) else typed)
        return project.call("review", "--by", "ana", *more, expect=0)
