"""An evaluator's version follows its settings, and holds from one release to the next."""

import gzip
import json
from pathlib import Path

import pytest
from msgspec import structs

from harness import ROOT
from oloproof import evaluate
from oloproof.config.plan import Plan, plain_earlier_versions, plain_version
from oloproof.config.project import SuiteSettings
from oloproof.evaluators import Contains, ExactMatch, HitRate, Verdict, text
from oloproof.evaluators.registry import BUILT_IN
from oloproof.settings.loading import convert_settings

PINNED = json.loads(Path(__file__).with_name("versions.json").read_text("utf-8"))
"""Settings, with the digest of each revision. The first is that of the format-1 release."""


def resolved(settings):
    suite = convert_settings({"evaluators": [settings]}, SuiteSettings)
    return Plan(suite, Path()).evaluators[0]


@pytest.mark.parametrize("pinned", PINNED, ids=lambda pinned: pinned["settings"]["type"])
def test_a_version_never_changes_unless_its_revision_rises(pinned):
    evaluator = resolved(pinned["settings"])
    assert [*plain_earlier_versions(evaluator), plain_version(evaluator)] == pinned["digests"]


def test_every_built_in_has_a_pinned_version():
    assert {pinned["settings"]["type"] for pinned in PINNED} == BUILT_IN.keys() - {"python"}


def test_a_new_optional_field_changes_no_version_until_it_is_set():
    source = Path(text.__file__).read_text("utf-8")
    added = "    strip: bool = True\n    accents: bool = False\n    ignore: tuple[str, ...] = ()\n"
    later = {"__name__": text.__name__}
    exec(source.replace("    strip: bool = True\n", added), later)
    before = plain_version(ExactMatch(criterion="ok", casefold=True))
    grown = later["ExactMatch"](criterion="ok", casefold=True)
    assert plain_version(grown) == before
    assert plain_version(structs.replace(grown, accents=True)) != before
    assert plain_version(structs.replace(grown, ignore=("a",))) != before


class Lenient(ExactMatch):
    def judge(self, case):
        return Verdict(passed=True)


class Renamed(HitRate):
    pass


def test_a_subclass_has_its_own_version_and_verify_does_not_take_it_for_its_parent(project):
    rows = [{"id": "a", "input": "x", "expected": "y"}]
    evaluators = [Lenient(criterion="ok"), Contains(criterion="has")]
    result = evaluate(system=lambda given: given, dataset=rows, evaluators=evaluators)
    assert [metric.estimate for metric in result.metrics] == [1, 0]
    lenient = resolved(Lenient(criterion="ok"))
    assert plain_version(lenient) != plain_version(ExactMatch(criterion="ok"))
    assert plain_earlier_versions(lenient) == []
    assert resolved(Renamed(3)).criterion == "hit_rate_at_3"
    [run] = project.call("verify", "--json", expect=0).json["runs"]
    assert (run["not_judged_again"], run["judgments_repeated"]) == (["ok"], 1)


def test_verify_says_that_it_lacks_an_earlier_revision(project):
    bundle = ROOT / "tests" / "formats" / "1" / "run.ndjson.gz"
    (project.path / "run.ndjson").write_bytes(gzip.decompress(bundle.read_bytes()))
    said = " ".join(project.call("verify", "run.ndjson", expect=0).out.split())
    assert "not judged again" in said
    assert "revision 1" in said
