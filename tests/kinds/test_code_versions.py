"""A custom evaluator's version covers the project code that it uses, and nothing else."""

import json
import sys
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path

import pytest

from harness import Project
from oloproof.config.plan import Plan, keyed_version, plain_version
from oloproof.config.project import SuiteSettings
from oloproof.evaluators import evaluator
from oloproof.settings.loading import convert_settings
from oloproof.store.project import ProjectStore
from oloproof.store.validations import adopt_validations

FILES = {
    "checks.py": """
        import re, textual.cleaning
        from functools import lru_cache
        from pathlib import Path
        from oloproof.evaluators import evaluator
        from limits import Band, configure, limit, unused
        from registry import RULES
        from starred import *
        import rules

        HERE = Path(__file__).parent
        PATTERN = re.compile("a+")
        WEIGHTS = {"a": 1}
        WEIGHTS["b"] = 2
        OTHER = "other"
        result = "shadowed"
        configure("strict")

        @evaluator(criterion="ok", timeout_s=5)
        def ok(case):
            from lazily import late
            result = textual.cleaning.clean(case.output)  # a comment
            checks = [rule(result) for rule in RULES]
            return later(result) and limit() and Band().holds(checks) and late() and star()

        @lru_cache(maxsize=3)
        def later(text):
            return bool(PATTERN.match(f"{text:>{WEIGHTS['a']}}")) and HERE.is_dir()

        def unrelated():
            return OTHER, unused

        if __name__ == "__main__":
            print(unrelated(), "main")
    """,
    "textual/__init__.py": "",
    "textual/cleaning.py": """
        from .marks import MARKS
        def clean(text): return text.strip(MARKS)
        def shout(text): return text.upper()
    """,
    "textual/marks.py": "MARKS = '.,'\nSPARE = 'spare'",
    "limits.py": """
        from pathlib import Path
        FLOOR = float(Path(__file__).with_name("floor.txt").read_text())
        FOLDER = str(Path(__file__).parent)
        BANNED = set(Path(FOLDER, "banned.txt").read_text().split())
        MODE = None
        def configure(mode):
            global MODE
            MODE = mode
        def limit(): return MODE, FLOOR, BANNED
        class Base:
            def holds(self, checks): return all(checks)
        class Band(Base): pass
        def unused(): return "nothing"
    """,
    "floor.txt": "0.8",
    "banned.txt": "darn heck",
    "registry.py": "RULES = []\ndef rule(function): RULES.append(function)",
    "rules.py": "from registry import rule\n@rule\ndef short(text): return len(text) < 9",
    "lazily.py": "THIRD = 1 / 3\ndef late(): return THIRD < 1",
    "starred.py": "def star(): return 'star'\ndef moon(): return 'moon'",
}
PINNED = "sha256:7d7186df03a87102a09daeddd44e0c1e89a408fc1fd6c00013243f4f7eb054fc"
"""Of the files above, under any version of Python. Committed validations rest on it."""


@contextmanager
def planned(project, **entry):
    """A plan of the project's files as they now are, as a new process would make it."""
    entry = {"type": "python", "callable": "checks:ok", **entry}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(project.path)
        for name in {Path(file).parts[0].removesuffix(".py") for file in FILES} & {*sys.modules}:
            patch.delitem(sys.modules, name)
        try:
            yield Plan(convert_settings({"evaluators": [entry]}, SuiteSettings), project.path)
        finally:
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(str(project.path)):
                    del sys.modules[name]


def version(project):
    with planned(project) as plan:
        return plain_version(plan.evaluators[0])


def written(project):
    for name, text in FILES.items():
        project.write(name, text)
    return project


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("checks.py", "late() and", "late() or"),
        ("checks.py", "PATTERN.match", "PATTERN.search"),
        ("checks.py", '"a+"', '"a*"'),
        ("checks.py", '["b"] = 2', '["b"] = 3'),
        ("checks.py", '"strict"', '"loose"'),
        ("textual/cleaning.py", "text.strip", "text.lstrip"),
        ("textual/marks.py", "'.,'", "'.,!'"),
        ("limits.py", "all(checks)", "any(checks)"),
        ("floor.txt", "0.8", "0.1"),
        ("banned.txt", "heck", ""),
        ("rules.py", "< 9", "< 99"),
        ("lazily.py", "1 / 3", "2 / 3"),
        ("starred.py", "'star'", "''"),
    ],
)
def test_editing_what_it_uses_changes_the_version(project, file, old, new):
    before = version(written(project))
    project.edit(file, old, new)
    assert version(project) != before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("checks.py", "# a comment", "# another\n\n"),
        ("checks.py", "return OTHER", "return 1, OTHER"),
        ("checks.py", '"other"', '"else"'),
        ("checks.py", '"shadowed"', '"hidden"'),
        ("checks.py", '"main"', '"script"'),
        ("checks.py", "timeout_s=5", "timeout_s=6"),
        ("checks.py", "import re,", "import os, re,"),
        ("textual/cleaning.py", "upper", "lower"),
        ("textual/marks.py", "'spare'", "''"),
        ("limits.py", '"nothing"', '"something"'),
        ("starred.py", "'moon'", "''"),
    ],
)
def test_editing_anything_else_does_not(project, file, old, new):
    before = version(written(project))
    project.edit(file, old, new)
    assert version(project) == before


def test_the_version_is_the_same_in_any_folder_and_whatever_is_loaded(project, tmp_path):
    with planned(written(Project(tmp_path / "elsewhere"))) as plan:
        __import__("lazily")
        assert plain_version(plan.evaluators[0]) == PINNED
    assert version(written(project)) == PINNED


def version_of(function):
    return plain_version(evaluator(criterion="ok")(function))


class AtLeast:
    def __init__(self, floor):
        self.floor = floor

    def __call__(self, case):
        return case.output >= self.floor


def at_least(case, floor):
    return case.output >= floor


@pytest.mark.parametrize(
    "make",
    [
        lambda floor: lambda case: case.output >= floor,
        lambda floor: lambda case, floor=floor: case.output >= floor,
        lambda floor: partial(at_least, floor=floor),
        lambda floor: AtLeast(floor).__call__,
        AtLeast,
        lambda floor: eval("lambda case: case.output >= floor", {"floor": floor}),
    ],
)
def test_the_values_that_a_function_holds_count(make):
    assert version_of(make(1)) == version_of(make(1)) != version_of(make(2))


def test_two_lambdas_on_one_line_differ():
    one, other = lambda case: case.output > 1, lambda case: case.output < 1
    assert version_of(one) != version_of(other)


def test_a_list_that_the_evaluator_fills_is_no_change():
    seen = []

    def noting(case):
        seen.append(case)
        return True

    before = version_of(noting)
    noting("a case")
    assert version_of(noting) == before


def test_yaml_overrides_the_decorator_only_where_it_speaks(project):
    project.write(
        "checks.py",
        """
        from oloproof.evaluators import evaluator
        @evaluator(criterion="ok", cacheable=True, reads=["input"], timeout_s=5)
        def ok(case): return True
        """,
    )
    with planned(project, cacheable=False) as plan:
        [merged] = plan.evaluators
        assert (merged.cacheable, merged.reads, merged.timeout_s) == (False, ("input",), 5)


def test_a_format_1_validation_holds_until_a_helper_is_edited(project):
    written(project)
    source = sha256((project.path / "checks.py").read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    format_1 = {
        "type": "python",
        "criterion": "ok",
        "callable": "ok",
        "code": [source, None],
        "reads": ["output", "expected"],
        "cacheable": False,
        "version": None,
        "value_type": "binary",
        "score_range": None,
        "judge": False,
    }
    text = json.dumps(format_1, sort_keys=True, separators=(",", ":"))
    old = f"sha256:{sha256(text.encode()).hexdigest()}"

    with ProjectStore.of(project.path, create=True) as store:

        def still_holds():
            with planned(project) as plan:
                [info] = plan.definitions([], store.key, store.journal).evaluators
                adopt_validations(store, plan, project.path)
                return keyed_version(old, store.key) in info.earlier

        assert still_holds()
        project.edit("checks.py", "# a comment", "# a remark")
        assert still_holds()
        project.edit("checks.py", "# a remark", "# a comment")
        project.edit("limits.py", "all(checks)", "any(checks)")
        assert not still_holds()
        project.edit("limits.py", "any(checks)", "all(checks)")
        assert still_holds()
