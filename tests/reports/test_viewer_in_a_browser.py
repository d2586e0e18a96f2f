"""The viewer in Chromium, by mouse and by keyboard, at the width of a desk and of a phone."""

import pytest
import viewer_demo
from playwright.sync_api import expect

from browser import lists, needs_browser
from harness import Project
from report_projects import HOSTILE, SHOWN
from viewer_harness import listed, viewing

pytestmark = needs_browser
expect.set_options(timeout=20_000)
COMPARISON = "runs/latest/against/latest~1"
WHY = {
    "intent-0": ".side mark:text('delivery')",
    "score-1": ".side mark:text('soon, probably')",
    "rag-16": ".step:has-text('relevant, but not retrieved')",
    "agent-10": "pre:text('find_order: order is 111, and should be 110')",
    "conversation-11": ".step:has-text('Of course. What is it?')",
    "image-5": "img",
    "crash-6": ".code pre:has-text('app.py')",
}


@pytest.fixture(scope="module")
def support(tmp_path_factory):
    """A blocked comparison, in which each broken case fails two of its three replicates."""
    project = Project(tmp_path_factory.mktemp("support"))
    for version in "12":
        viewer_demo.write(project.path, version, cases=21, replicates=3)
        project.cli("run")
    project.call("compare", "latest", "latest~1", expect=3)
    with viewing(project) as client:
        client.project = project
        yield client


@pytest.mark.parametrize(("width", "scheme"), [(1300, "light"), (390, "dark")])
def test_two_clicks_lead_from_a_block_to_why_any_kind_of_case_broke(support, visit, width, scheme):
    page = visit(support.url)
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)

    def fits():
        page.wait_for_load_state()  # a click does not wait for the new page's style sheets
        assert page.evaluate("document.documentElement.scrollWidth") == width

    fits()
    page.click("text=blocked against")
    fits()
    page.click(".tallies a:text('Broken')")
    for case, why in WHY.items():
        page.click(f".case[data-id={case}]")
        expect(page.locator("#explorer-title h3")).to_have_text(case)
        expect(page.locator(f"#explorer-detail {why}").first).to_be_visible()
        fits()
        page.go_back()
    page.click(".case[data-id=intent-0]")
    expect(page.locator("#explorer-title")).to_contain_text("intent: 3 of 3 passed → 1 of 3 passed")


def test_the_keyboard_alone_searches_and_steps_through_cases(support, visit):
    page = visit(f"{support.url}{COMPARISON}/cases?show=broken")
    page.keyboard.press("/")
    page.keyboard.type("soon,")
    lists(page, ids := listed(support, f"{COMPARISON}/cases", show="broken", search="soon,"))
    for key, case in [("ArrowDown", 0), ("ArrowDown", 1), ("k", 0), ("j", 1)]:
        page.keyboard.press(key)
        expect(page.locator("#explorer-title h3")).to_have_text(ids[case])
    page.reload()
    expect(page.locator(".case[aria-current] b")).to_have_text(ids[1])
    expect(page.locator("#explorer-search")).to_have_value("soon,")


def test_the_offline_report_selects_the_same_cases_as_the_viewer(support, visit):
    project = support.project
    project.call("report", "latest", "latest~1", "--html", "r.html", "--include-content", expect=0)
    page = visit(project.path / "r.html")
    for query in (
        {"show": "flaky", "sort": "-cost"},
        {"show": "broken:coverage", "sort": "change:coverage"},
        {"slice": "slice/metadata.topic=refunds", "sort": "score:coverage"},
        {"search": "OF course", "sort": "-dataset"},
        {"search": "keyerror"},
    ):
        page.evaluate("query => { location.hash = new URLSearchParams(query) }", query)
        assert listed(support, f"{COMPARISON}/cases", **query)
        lists(page, listed(support, f"{COMPARISON}/cases", **query))


def test_markup_stays_text_and_a_picture_that_could_hold_script_is_not_drawn(project, visit):
    svg = "data:image/svg+xml;base64,PHN2ZyBvbmxvYWQ9ImFsZXJ0KDEpIi8+"
    given = {HOSTILE: [{"role": HOSTILE, "content": HOSTILE}], "picture": svg}
    rows = [{"id": HOSTILE[:48], "input": given, "expected": 1, "metadata": {"kind": HOSTILE}}]
    project.set_up(rows=rows, system={"name": HOSTILE}, slices=["metadata.kind"])
    for name in (HOSTILE[:48], "other"):
        project.cli("run", "--name", name)
    with viewing(project) as client:
        for path in ("", "runs/latest", COMPARISON, "grid/latest,latest~1", "runs/latest/cases"):
            page = visit(client.url + path)
            assert page.locator("main img").count() == 0
            assert SHOWN[:48] in page.inner_text("main")
        page.select_option("[name=slice]", index=1)
        page.click(".case")
        expect(page.locator("#explorer-detail")).to_contain_text(svg)
        expect(page.locator("#explorer-problem")).to_be_hidden()
        page.close()  # before the viewer stops, or a late request logs an error


def test_one_person_labels_blind_and_validates_a_judge(project, visit):
    app = """
    from oloproof.evaluators import Explained
    def answer(n): return n
    def ok(case): return Explained(case.output % 2 == 0, "Weighing it up. " * 200 + "CONCLUSION")
    """
    judge = {"type": "python", "criterion": "ok", "callable": "app:ok", "judge": True}
    project.set_up(app, 200, [{"metric": "ok", "min": 0.2}], evaluators=[judge]).cli(
        "run", expect=3
    )
    assert "up. CONCLUSION" in project.call("inspect", "--case", "c1").out.replace("\n  ", "")
    with viewing(project) as client:
        assert "Weighing it up. " * 200 + "CONCLUSION" in client.get("runs/latest/cases").text
        page = visit(client.url + "runs/latest")
        page.click("text=Check the judge of ok")
        page.fill("[name=by]", "tester")
        page.click("text=Start labelling")
        expect(page.locator("#pass")).to_be_enabled()
        first = int(page.inner_text("#output p"))
        page.fill("#note", "a slip")
        page.click("#pass" if first % 2 else "#fail")
        expect(page.locator("#pass")).to_be_enabled()
        assert listed(client, "runs/latest/cases", show="disputed") == [f"c{first}"]
        assert "a slip" in project.call("inspect", "--case", f"c{first}").out
        page.keyboard.press("u")
        expect(page.locator("#note")).to_have_value("a slip")

        def send(action, **body):
            headers = {"origin": client.url.rsplit("/", 2)[0]}
            return client.post(f"{page.url}/{action}", json=body, headers=headers)

        turn = send("turn")
        while case := turn.json()["case"]:
            assert "Weighing" not in turn.text
            choice = ("pass", "fail")[int(case["exhibit"]["output"]["entries"][0][1]) % 2]
            turn = send("answers", position=case["position"], choice=choice)
        assert send("answers", position=0, choice="pass").status_code == 400
        page.reload()
        page.click("text=See how the judge did")
        page.click("text=Validate the judge")
        expect(page.locator(".verdict h2")).to_have_text("The evidence supports release")
        assert "Out of date" in client.get("").text
        page.close()
    project.call("gate", expect=0)
