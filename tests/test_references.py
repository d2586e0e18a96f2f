import re
import typing
from io import BytesIO

import pytest
import reference
from msgspec import structs

from harness import ROOT
from oloproof.config.project import AnyMetric, ConcurrencyConfig, ProjectConfig
from oloproof.evaluators.registry import BUILT_IN
from oloproof.systems.settings import SystemSettings
from oloproof_events.bundle import BundleReader, Header, header_line
from oloproof_events.chain import Chain
from oloproof_events.content import Content
from oloproof_events.policy import Family, ReleasePolicy, Rule
from oloproof_events.run import RunEvent
from oloproof_projections.run.reader import READER

DOCS = ROOT / "docs"


def read(*pages):
    return "".join((DOCS / page).read_text("utf-8") for page in pages)


def unmentioned(names, text):
    quoted = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return [name for name in names if not re.search(rf"\b{name}\b", quoted)]


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_up_to_date(page):
    assert read(page) == reference.PAGES[page](), "run tools/reference.py"


@pytest.mark.parametrize(
    "kind", [ProjectConfig, SystemSettings, ConcurrencyConfig, ReleasePolicy, Rule, Family]
)
def test_the_configuration_page_has_every_field(kind):
    assert not unmentioned([f.encode_name for f in structs.fields(kind)], read("configuration.md"))


def test_the_manual_has_every_evaluator_and_metric_with_its_fields():
    text = read(
        "evaluators.md",
        "rag.md",
        "agents.md",
        "predictive.md",
        "judges.md",
        "cost.md",
        "preferences.md",
    )
    for kind in (*BUILT_IN.values(), *typing.get_args(AnyMetric)):
        names = [kind.__struct_config__.tag, *(field.encode_name for field in structs.fields(kind))]
        assert not unmentioned(names, text), kind


def test_the_format_page_has_every_event_and_a_true_vector():
    page, run = read("format.md"), "run_" + "0" * 26
    assert not unmentioned([kind.__name__ for kind in typing.get_args(RunEvent)], page)
    lines = re.search("```ndjson\n(.*?)```", page, re.DOTALL)[1].encode()
    header = header_line(Header(run=run, length=2, head=b"", withheld=()))
    [block] = BundleReader(BytesIO(header + lines), "vector").blocks()
    chain = Chain(run)
    chain.check(block)
    assert f"digest[2] = {chain.head.hex()}" in page
    events = READER.events(run, 1, block.lines)
    assert Content.of(block.pieces).value(events[0].output) == {"label": "refund"}
    assert Chain(run).write(events).lines == block.lines


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert not [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name}" not in readme]
