"""The review queue's page in a real browser, and a workspace that decides on preferences."""

import json
import re
from contextlib import contextmanager

import pytest

from browser import chromium, needs_browser
from oloproof.workspace.review import plans
from preferring import duelling, higher
from provider_mocks import chat_judge, judge_server, rubric_judge
from workspace_harness import reasons

CONTENT = ["raw_inputs", "raw_outputs", "system_config"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def draw(project, size, *more):
    drawn = project.call("labels", "request", *more, "--sample", size, "--validate-only", expect=0)
    return drawn.out.split("/")[-1].strip()


@contextmanager
def opened(browser, team, sample):
    """The page's clock stands still until `wait`, so that no test depends on real time."""
    with browser.new_context(viewport={"width": 1200, "height": 700}) as context:
        cookie = team.cookie("ann", "reviewer")
        context.add_cookies([{"name": "oloproof", "value": cookie, "url": team.served.url}])
        page = context.new_page()
        page.clock.install(time=0)
        page.clock.pause_at(1000)
        page.goto(f"{team.served.url}{team.pages}/review/{sample}")
        yield ready(page)


def arrived(page):
    page.wait_for_selector("#case.arrived")


def ready(page):
    arrived(page)
    page.clock.run_for(500)
    page.wait_for_selector("#skip:enabled")
    return page


def type_slowly(page, text):
    for letter in text:
        page.keyboard.press(letter)
        page.clock.run_for(300)


def done(page):
    return int(page.inner_text("#count").split()[0])


@pytest.fixture
def queue(bot, team, browser):
    @contextmanager
    def open_queue(size=10, egress=CONTENT, judge=rubric_judge, says=True):
        with judge_server(lambda asked: says) as server:
            bot.set_up(rows=10, evaluators=[judge(server)], egress=egress).pin()
        with opened(browser, team, draw(bot.project, size)) as page:
            yield page

    return open_queue


@needs_browser
def test_stray_keys_answer_no_case(queue):
    with queue() as page:
        page.keyboard.press("n")
        page.clock.run_for(5000)
        type_slowly(page, "fails to pass, see specs")
        assert page.is_visible("text=This project takes no notes")
        page.keyboard.press("Escape")
        type_slowly(page, "this fails")
        assert (done(page), page.is_enabled("#pass")) == (0, True)

        page.keyboard.press("Escape")
        page.keyboard.press("p")
        arrived(page)
        page.clock.run_for(200)
        page.keyboard.press("p")
        assert done(ready(page)) == 1


@needs_browser
def test_typing_during_a_save_reaches_neither_the_next_note_nor_its_answer(queue):
    with queue(egress=[*CONTENT, "label_notes"]) as page:
        held = []
        page.route("**/answers", lambda route: held.append(route))
        with page.expect_request("**/answers"):
            page.keyboard.press("f")
        type_slowly(page, "nit ")
        page.wait_for_function("true")
        held[0].continue_()
        type_slowly(ready(page), "fails")
        assert (done(page), page.input_value("#note"), len(held)) == (1, "", 1)


@needs_browser
def test_undo_waits_until_it_is_known_whether_an_answer_was_saved(queue):
    with queue() as page:
        page.keyboard.press("p")
        second = ready(page).inner_text("#given")
        page.route("**/answers", lambda route: (route.fetch(), route.abort()))
        page.keyboard.press("f")
        page.wait_for_selector("text=may not have been saved")
        assert page.is_disabled("#undo")
        page.click("#retry")
        ready(page).click("#undo")
        assert (ready(page).inner_text("#given"), done(page)) == (second, 1)


@needs_browser
def test_ratings_are_given_by_digit_and_the_last_one_asks_before_it_closes(queue, bot):
    def judge(server):
        return chat_judge(server, "rating_judge", rubric_text="Good?", scale={0: "no", 5: "yes"})

    with queue(2, judge=judge, says='{"rating": 3}') as page:
        assert "5: yes" in page.inner_text("#question")
        page.keyboard.press("0")
        ready(page).keyboard.press("4")
        page.wait_for_selector("dialog[open]")
        page.keyboard.press("Enter")
        assert "not saved" in ready(page).inner_text("#said")
        page.keyboard.press("5")
        page.click("#confirm")
        page.wait_for_selector("text=The sample is closed")
    bot.call("labels", "pull", expect=0)
    measured = bot.call("evaluators", "validate", "ok", "--by", "ann", "--json").json["validation"]
    assert [count["people"] for count in measured["grades"]] == [[0], [5]]


def label_pairs(team, sample, people=higher):
    path = f"{team.api}/samples/{sample}"
    with team.http(team.token("reviewer")) as http:
        turn = http.post(f"{path}/turn", json={}).json()
        while case := turn["case"]:
            assert not re.search("candidate|baseline|REASONING", json.dumps(turn))
            a, b = (int(case["exhibit"][side]["entries"][0][1]) for side in ("output", "second"))
            answer = {"position": case["position"], "choice": people(a, b).lower()}
            turn = http.post(f"{path}/answers", json=answer).json()


@needs_browser
def test_a_workspace_decides_a_preference_by_its_own_reviewers(project, team, browser, tmp_path):
    def gate(expect):
        return project.call("gate", duel.candidate, "--remote", "--json", expect=expect).json

    project.env = team.env()
    with duelling(project) as duel:
        duel.config["egress"] = CONTENT
        duel.baseline = duel.run("old", lambda n: 500)
        project.call("policy", "set", "release.yaml", expect=0)
        project.call("policy", "baseline", duel.baseline, expect=0)
        duel.candidate = duel.run("new", lambda n: 900 if n % 4 else 100)
        project.call("push", expect=0)
        assert "oloproof prefer" in gate(3)["notes"][0]
        judged = duel.prefer("--json").json["run_id"]
        project.call("push", expect=0)
        assert reasons(gate(3)) == ["evaluator_not_validated"]

        sample = draw(project, 40)
        with opened(browser, team, sample) as page:
            page.screenshot(path=tmp_path / "pair.png")
            a, b = map(int, page.locator("#output .text").all_inner_texts())
            page.keyboard.press(higher(a, b).lower())
            assert done(ready(page)) == 1
            with team.opened() as space, space.writing() as store:
                store.query("UPDATE review_cases SET held_until = 0")
        label_pairs(team, sample)
        assert "baseline 10/10, candidate 30/30" in team.page(f"/runs/{judged}/sample")
        assert "Plan a review" not in team.page(f"/runs/{duel.candidate}")
        with team.opened() as space:
            plans.validate(space, "olga", judged, "ok")
        assert reasons(gate(0)) == ["difference_above_zero"]
        assert "See the review" in team.page(f"/runs/{judged}")

        duel.candidate = duel.run("newer", lambda n: 901)
        duel.prefer()
        project.call("push", "--gate", expect=0)
        label_pairs(team, draw(project, 40), lambda a, b: higher(b, a))
        assert reasons(gate(3)) == ["evaluator_below_policy_bar"]
