"""The review queue and the collector. Every label here is given by the test itself."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from msgspec.structs import replace

from browser import check_layout, chromium, needs_browser
from harness import Project, loopback, posix_only
from oloproof.report.cases.exhibits import exhibit
from oloproof.store.project import ProjectStore
from oloproof.workspace.protocol import tickets
from oloproof.workspace.protocol.api import FORMAT_HEADER
from oloproof.workspace.review.samples import ticket_secret
from oloproof_events.journal import LabelRecorded
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.metrics.measuring import measure
from provider_mocks import judge_server, probability_judge, rubric_judge, verdict
from workspace_harness import reasons

TODAY = {FORMAT_HEADER: "2"}
RUBRIC = "Pass if the reply gives the delivery day of the reference, and promises nothing more."
RATIONALE = "the judge's own reasoning"
CONTENT = "When will parcel", "due on Tuesday", "Thanks for waiting", RUBRIC, RATIONALE
RIGHT = "Thanks for waiting! It arrives on Tuesday.\n\n<img src=x onerror=alert(1)>"
WRONG = "Thanks for waiting! It may arrive on Friday."


class Desk:
    """A pinned run of 60 cases. The system gets the first 12 wrong, and the judge fails those."""

    def __init__(self, project, team):
        self.project, self.team, self.call = project, team, project.call
        self.owner = team.http(team.owner)

    def gate(self, expect, run=None):
        return self.call("gate", run or self.run, "--remote", "--json", expect=expect).json

    def rerun(self, *more):
        self.call("run", "--push", *more)
        return self.project.inspect()["run_id"]

    def draw(self, size, *more):
        drawn = self.call("labels", "request", "--sample", size, *more, expect=0)
        self.sample = drawn.out.split("/")[-1].strip()
        return drawn

    def reviewer(self):
        http = self.team.http(self.team.token("reviewer"))
        path = f"{self.team.api}/samples/{self.sample}"
        return lambda action="turn", **body: http.post(f"{path}/{action}", json=body).json()

    def register(self, address):
        return self.owner.put(f"{self.team.api}/collector?project=test", json={"address": address})

    def close(self):
        self.owner.post(f"{self.team.api}/samples/{self.sample}/closing").raise_for_status()

    @contextmanager
    def collector(self, *options, project=None):
        with (project or self.project).start("collect", "--port", 0, *options) as process:
            try:
                while not (line := process.stdout.readline()).startswith("Collecting"):
                    assert line, process.stderr.read()
                self.register(url := line.split()[-1]).raise_for_status()
                yield url
            finally:
                process.terminate()
            assert "Traceback" not in process.stderr.read()

    def fetch(self, url, ticket, origin=None, method="GET"):
        headers = {"origin": origin or self.team.served.url}
        headers |= {"authorization": f"Bearer {ticket}"} if ticket else {}
        return httpx.request(method, url, headers=headers, verify=False, trust_env=False)


@pytest.fixture
def desk(project, team):
    def answer(request):
        request.reply(
            WRONG if int(re.search(r"parcel (\d+)", str(request.json))[1]) < 12 else RIGHT
        )

    def judge(asked):
        return verdict("Tuesday" in asked.data["output"], RATIONALE)

    def set_up(egress=(), minimum=0.3, **config):
        rows = [
            {
                "id": f"c{n}",
                "input": {"question": f"When will parcel {n} arrive?", "order": 2**60 + 1},
                "expected": "It is due on Tuesday.",
            }
            for n in range(60)
        ]
        project.set_up(
            rows=rows,
            rules=[{"metric": "on_time", "min": minimum}],
            system={"http": {"url": system.url}, "version": "1"},
            evaluators=[rubric_judge(model, criterion="on_time", rubric_text=RUBRIC)],
            egress=list(egress),
            **config,
        )
        project.call("run", expect=3)
        project.call("policy", "set", "release.yaml", expect=0)
        made = Desk(project, team)
        made.run = project.inspect()["run_id"]
        return made

    project.env = team.env()
    with loopback(answer) as system, judge_server(judge) as model:
        yield set_up


PUSHED = ["raw_inputs", "raw_outputs"]


def label_all(ask, judged=lambda output: "Tuesday" in output, most=1000):
    turn = ask()
    while turn["case"] and turn["yours"] < most:
        passed = judged(str(turn["case"]["exhibit"]["output"]))
        turn = ask("answers", position=turn["case"]["position"], choice=("fail", "pass")[passed])
    return turn


@needs_browser
def test_two_reviewers_label_a_sample_in_browsers_and_the_gate_decides(desk, team):
    desk, traffic, problems = desk(), [], []
    assert reasons(desk.gate(3)) == ["evaluator_not_validated"]

    def signed_in(name, role):
        context = browser.new_context(viewport={"width": 1200, "height": 700})
        cookie = {"name": "oloproof", "value": team.cookie(name, role), "url": team.served.url}
        context.add_cookies([cookie])
        page = context.new_page()
        page.add_init_script(
            "window.setTimeout = (act, ms) => { if (ms < 1000) act(); else window.poll = act; }"
        )
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("requestfinished", lambda request: note(role, request))
        return page

    def note(role, request):
        body = request.response().text() if request.resource_type == "fetch" else ""
        traffic.append((role, request.url, f"{request.url} {request.post_data} {body}"))

    def sees(page, *texts):
        shown = page.inner_text("body")
        assert all(text in shown for text in texts), shown

    def press(page, key=None):
        """Gives the output that is then shown."""
        if key:
            page.keyboard.press(key)
        page.wait_for_selector("#queue[aria-busy=false]")
        return page.inner_text("#output")

    def right_key(output):
        return "p" if "Tuesday" in output else "f"

    with desk.collector() as collector, chromium() as browser:
        owner = signed_in("olga", "owner")
        owner.goto(f"{team.served.url}{team.pages}/runs/{desk.run}")
        owner.click("text=Plan a review")
        sees(owner, "Rule 'rule0' needs")
        owner.fill("[name=size]", "18")
        owner.click("text=Draw the sample")
        sees(owner, "0 of 18")

        ann, bob = signed_in("ann", "reviewer"), signed_in("bob", "reviewer")
        for page in (ann, bob):
            page.goto(team.served.url)
            listed = page.content()
            page.click("text=Start")
        shown = {page: press(page) for page in (ann, bob)}
        sees(ann, RUBRIC, "When will parcel", "due on Tuesday", str(2**60 + 1))
        first = ann.inner_text("#given")
        assert first != bob.inner_text("#given")
        press(ann, "s")
        assert ann.inner_text("#given") != first
        press(ann, "u")
        assert ann.inner_text("#given") == first
        sees(ann, "0 of 18 done", "you had answered Skip")

        for at in range(18):
            page = (ann, bob)[at % 2]
            if at == 17:
                sees(ann, "Another reviewer has the last case")
                assert reasons(desk.gate(3)) == ["evaluator_not_validated"]
                page.keyboard.press(right_key(shown[page]))
                page.click("#confirm")
            shown[page] = press(page, None if at == 17 else right_key(shown[page]))
        sees(bob, "The sample is closed", "18 of 18")
        ann.evaluate("poll()")
        sees(ann, "The sample is closed", "You answered 9")
        owner.reload()
        sees(owner, "9 by ann", "9 by bob", "Agreement", "100")
        check_layout(owner)
    assert [problem for problem in problems if "409" not in problem] == []

    ruling = desk.gate(0)
    assert ruling["decisions"][0]["state"] == "PASS"
    [metric] = desk.owner.post(f"{team.api}/runs/{desk.run}/gate", headers=TODAY).json()["metrics"]
    assert (metric["method"], metric["estimate"]) == ("stratified_judge_rate@1", pytest.approx(0.8))
    with_workspace = [text for _, url, text in traffic if url.startswith(team.served.url)]
    to_reviewers = [text for role, _, text in traffic if role == "reviewer"]
    assert {url.split("/cases/")[0] for _, url, _ in traffic if "/cases/" in url} == {collector}
    for text in CONTENT:
        assert text not in "".join(with_workspace) + listed
        assert text.encode() not in team.served.stored_bytes()
    assert RUBRIC in "".join(to_reviewers)
    assert not re.search(f'{RATIONALE}|"(passed|judgments|gate|metrics)"', "".join(to_reviewers))
    reviewer = team.http(team.token("reviewer"))
    for path in ("", "/cases", "/sample"):
        assert reviewer.get(f"{team.pages}/runs/{desk.run}{path}").status_code == 403


def test_the_collector_gives_one_case_for_its_ticket_and_nothing_else(desk, team):
    desk = desk()
    desk.draw(20)
    assert desk.reviewer()()["error"] == "no_collector"
    with desk.collector() as collector:
        mine, theirs = desk.reviewer()()["case"], desk.reviewer()()["case"]
        url, ticket = mine["url"], mine["ticket"]
        with team.opened() as space:
            secret = ticket_secret(space)
        claim = tickets.checked(ticket, tickets.read_key(tickets.public_key(secret)))
        assert 0 < claim.expires - time.time() <= 300

        shown = desk.fetch(url, ticket)
        assert f"parcel {claim.unit} " in shown.text and RATIONALE not in shown.text
        assert set(shown.json()) == {"question", "given", "output", "sources", "absent"}
        assert shown.headers["access-control-allow-origin"] == team.served.url
        preflight = desk.fetch(url, None, method="OPTIONS")
        assert preflight.headers["access-control-allow-headers"] == "authorization"

        expired = tickets.signed(replace(claim, expires=int(time.time()) - 1), secret)
        elsewhere = "http://127.0.0.1:1"  # only ever a header
        for status, reply in (
            (401, desk.fetch(url, None)),
            (401, desk.fetch(url, "nonsense")),
            (401, desk.fetch(url, expired)),
            (401, desk.fetch(url, tickets.signed(claim, bytes(32)))),
            (403, desk.fetch(url, theirs["ticket"])),
            (403, desk.fetch(collector + "/", ticket)),
            (405, desk.fetch(url, ticket, method="POST")),
            (409, desk.fetch(url, tickets.signed(replace(claim, head=bytes(32)), secret))),
        ):
            assert reply.status_code == status and "parcel" not in reply.text, reply.text
        for method in ("GET", "OPTIONS"):
            reply = desk.fetch(url, ticket, elsewhere, method)
            assert reply.status_code == 403 and "access-control-allow-origin" not in reply.headers

        policy = desk.owner.get(f"{team.pages}/review/{desk.sample}").headers
        assert policy["content-security-policy"].endswith(f"connect-src 'self' {collector}")
        assert collector not in str(desk.owner.get(f"{team.pages}/review").headers)
        desk.call("erase", "--case", f"c{claim.unit}", "--yes", expect=0)
        assert desk.fetch(url, ticket).status_code == 410
    for address in ("http://cases.example", "https://a.example/x", "https://a;b", "https://*"):
        assert desk.register(address).status_code == 422


@posix_only
def test_a_collector_reads_bundles_with_no_store_or_token_and_leaves_no_copy(desk, team, tmp_path):
    desk, elsewhere = desk(), Project(tmp_path / "elsewhere" / "ci")
    (scratch := tmp_path / "scratch").mkdir()
    elsewhere.env = {"TMPDIR": str(scratch), "OLOPROOF_HOME": str(tmp_path / "none")}
    pin = re.search(r"oloproof collect (--url \S+ --key \w+)", team.page("/review"))[1].split()
    options = *pin, "--bundle", tmp_path / "run.ndjson"
    desk.call("export", "--output", options[-1], expect=0)
    assert "--include raw_outputs" in elsewhere.call("collect", *options, expect=2).err
    assert "unencrypted" in elsewhere.call("collect", "--host", "cases.invalid", expect=2).err
    flags = "--include", "raw_inputs", "--include", "raw_outputs"
    desk.call("export", "--output", options[-1], *flags, expect=0)
    desk.draw(20)
    with desk.collector(*options, project=elsewhere):
        case = desk.reviewer()()["case"]
        shown = desk.fetch(case["url"], case["ticket"]).json()
        assert "Thanks for waiting" in str(shown["output"]) and shown["absent"] == ["rubric"]
    assert list(scratch.iterdir()) == []


def test_a_run_gets_one_sample_whose_size_is_weighed_first(desk, team):
    desk = desk(PUSHED)
    plan = desk.call("labels", "request", expect=0).out
    assert "labels if people agree" in plan and "Nothing was drawn" in plan
    assert "undecided" in desk.call("labels", "request", "--sample", 2, expect=2).err
    member = team.http(team.token())
    assert member.post(f"{team.api}/runs/{desk.run}/sample", json={"size": 30}).status_code == 403
    desk.draw(30)
    assert "one sample" in desk.call("labels", "request", "--sample", 40, expect=2).err

    desk.rerun()
    assert "same answers" in desk.call("labels", "request", "--sample", 30, expect=2).err
    label_all(desk.reviewer(), most=3)
    assert "still open" in desk.call("labels", "pull", expect=0).out
    assert desk.owner.get(f"{team.api}/labels?project=test").json()[0]["labels"] == []
    desk.close()
    assert reasons(desk.gate(3)) != ["evaluator_not_validated"]
    assert "Missing</dt><dd>27" in team.page(f"/runs/{desk.run}/sample")
    again = desk.owner.post(f"{team.api}/runs/{desk.rerun()}/sample", json={"size": 30})
    assert "already corrects them" in again.text


def test_people_who_disagree_with_a_lenient_judge_fail_the_commit(desk, project):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for command in ("init -q", "commit -q --allow-empty -m one"):
        subprocess.run([*git, *command.split()], cwd=project.path, check=True)
    desk = desk(PUSHED, 0.4)
    desk.draw(60)
    again = desk.rerun("--no-cache")
    assert "same commit" in desk.call("labels", "request", "--sample", 60, expect=2).err
    with ThreadPoolExecutor(4) as pool:
        reviewers = [desk.reviewer() for _ in range(4)]
        turns = list(pool.map(lambda ask: label_all(ask, lambda _: False), reviewers))
    assert sum(turn["yours"] for turn in turns) == 60
    assert desk.gate(1)["decisions"][0]["state"] == "FAIL"
    assert reasons(desk.gate(1, again)) == ["upper_bound_below_minimum"]  # it has the same answers
    assert "Validate the judge" not in desk.team.page(f"/runs/{desk.run}/sample")
    refused = desk.owner.post(f"{desk.team.pages}/runs/{desk.run}/validation")
    assert "is not validated" in refused.text


def test_a_case_is_one_reviewers_until_it_is_abandoned_and_answers_end_at_the_close(desk, team):
    desk = desk(PUSHED)
    desk.draw(2, "--force")
    ann, bob, cy = (desk.reviewer() for _ in range(3))
    assert [ask()["case"]["position"] for ask in (ann, ann, bob)] == [0, 0, 1]
    assert cy()["case"] is None
    assert bob("answers", position=0, choice="pass")["error"] == "not_yours"
    assert "egress" in ann("answers", position=0, choice="pass", note="quoted")["error_description"]
    assert [ann("answers", position=0, choice="pass")["yours"] for _ in range(2)] == [1, 1]
    assert bob("undo", position=0)["error"] == "not_yours"
    assert [ann("undo", position=0)["yours"] for _ in range(2)] == [0, 0]
    ann("answers", position=0, choice="fail")

    with team.opened() as space, space.writing() as store:
        store.query("UPDATE review_cases SET held_until = held_until - 601")
    assert cy()["case"]["position"] == 1
    assert bob("answers", position=1, choice="pass")["error"] == "not_yours"
    assert cy("answers", position=1, choice="skip")["progress"]["closed"]
    assert ann("undo", position=0)["error"] == "closed"
    [pulled] = desk.owner.get(f"{team.api}/labels?project=test").json()
    assert [label["passed"] for label, _ in pulled["labels"]] == [False]
    assert b"quoted" not in team.served.stored_bytes()


def test_labels_validate_the_judge_at_home_and_in_the_workspace(desk, team):
    desk = desk([*PUSHED, "label_notes"])
    desk.draw(60, "--validate-only")
    ask = desk.reviewer()
    case = ask()["case"]
    choice = "pass" if "Tuesday" in str(case["exhibit"]["output"]) else "fail"
    ask("answers", position=case["position"], choice=choice, note="a close call")
    label_all(ask, most=59)
    page = f"{team.pages}/runs/{desk.run}"
    assert "still open" in desk.owner.post(f"{page}/validation").text
    label_all(ask)

    assert "Pulled 60 label(s)" in desk.call("labels", "pull", expect=0).out
    assert "60 were here already" in desk.call("labels", "pull", "latest", expect=0).out
    with ProjectStore.of(desk.project.path) as store:
        notes = [store.journal.content.value(x.note) for x in store.journal.of_type(LabelRecorded)]
    assert len(notes) == 60 and set(notes) == {None, "a close call"}
    desk.call("evaluators", "validate", "on_time", "--by", "model", expect=0)
    desk.call("gate", expect=0)

    desk.gate(3)
    assert "Validate the judge" in team.page(f"/runs/{desk.run}/sample")
    desk.owner.post(f"{page}/validation")
    desk.gate(0, desk.rerun())
    desk.owner.post(f"{page}/retirement")
    assert reasons(desk.gate(4)) == ["evaluator_retired"]
    desk.owner.post(f"{team.api}/runs/{desk.run}/erasures", json={"categories": ["label_notes"]})
    assert "close call" not in desk.owner.get(f"{team.api}/labels?project=test").text


def test_a_pulled_sample_corrects_the_interval_at_home_as_it_does_there(desk):
    desk = desk(PUSHED)
    desk.draw(20)
    label_all(desk.reviewer())
    assert "correct its interval here too" in desk.call("labels", "pull", expect=0).out
    desk.call("gate", expect=0)
    there = desk.owner.post(f"{desk.team.api}/runs/{desk.run}/gate", headers=TODAY).json()[
        "metrics"
    ][0]
    with ProjectStore.of(desk.project.path) as store:
        state = store.fold(desk.run)
        [here] = measure(state, state.started.policy, current_trust(store.journal, state))
    assert there["method"] == here.method == "stratified_judge_rate@1"
    assert there["interval"]["lower"] == here.interval.lower
    desk.call("push", "--gate", expect=0)


def test_a_question_with_several_answers_says_which_pass(project):
    levels = {"poor": "It is wrong", "fair": None, "good": "It is right"}
    with judge_server(lambda asked: {"C": 1.0}) as model:
        judge = probability_judge(model, form="score", levels=levels, pass_at_least="fair")
        project.set_up(rows=1, evaluators=[judge]).cli("run", expect=3)
    with ProjectStore.of(project.path) as store:
        shown = exhibit(store, store.fold("latest"), "ok", 0)
    assert shown.question.splitlines()[1:] == [
        "Fail: poor (It is wrong)",
        "Pass: fair",
        "Pass: good (It is right)",
    ]


def test_notes_outlast_a_skip_and_an_undo_and_show_once_the_sample_closes(desk, team):
    desk = desk([*PUSHED, "label_notes"])
    desk.draw(3, "--validate-only")
    ask = desk.reviewer()
    position = ask()["case"]["position"]
    ask("answers", position=position, choice="fail", note="the day is <wrong>")
    ask("undo", position=position)
    assert ask()["case"]["note"] == "the day is <wrong>"
    turn = ask("answers", position=position, choice="fail", note="the day is <wrong>")
    turn = ask("answers", position=turn["case"]["position"], choice="skip", note="no such parcel")
    sample_page = f"/runs/{desk.run}/sample"
    assert "no such parcel" not in team.page(sample_page)
    ask("answers", position=turn["case"]["position"], choice="pass")
    assert "the day is &lt;wrong&gt;" in team.page(sample_page)

    for _ in range(2):
        desk.call("labels", "pull", expect=0)
    notes = desk.call("labels", "notes", "--json", expect=0).json
    assert {(note["answer"], note["text"]) for note in notes} == {
        ("fail", "the day is <wrong>"),
        ("skip", "no such parcel"),
    }
    for note in notes:
        assert note["text"][:10] in team.page(f"/runs/{desk.run}/cases?case={note['case_id']}")
    order = {"categories": ["label_notes"]}
    desk.owner.post(f"{team.api}/runs/{desk.run}/erasures", json=order).raise_for_status()
    assert "no such parcel" not in team.page(sample_page)
    assert b"no such parcel" not in team.served.stored_bytes()


@needs_browser
def test_a_note_outlasts_a_failed_save_and_a_reload(desk, team):
    desk = desk([*PUSHED, "label_notes"])
    desk.draw(3, "--validate-only")
    with chromium() as browser:
        context = browser.new_context()
        cookie = team.cookie("ann", "reviewer")
        context.add_cookies([{"name": "oloproof", "value": cookie, "url": team.served.url}])
        page = context.new_page()
        page.goto(f"{team.served.url}{team.pages}/review/{desk.sample}")
        page.wait_for_selector("#pass:enabled")
        page.fill("#note", "unsure of the day")
        page.route("**/answers", lambda route: route.abort())
        page.click("#skip")
        page.click("#retry")
        page.wait_for_selector("#pass:enabled")
        assert page.input_value("#note") == "unsure of the day"
        page.unroute("**/answers")
        page.click("#skip")
        page.wait_for_selector("#undo:enabled")
        page.reload()
        page.click("#undo")
        page.wait_for_selector("#said:has-text('Undone')")
        assert page.input_value("#note") == "unsure of the day"


def test_a_sample_too_small_to_validate_is_enlarged_and_its_disagreements_are_listed(desk, team):
    desk = desk(PUSHED)
    desk.draw(5, "--validate-only")
    path, ask = f"/runs/{desk.run}/sample", desk.reviewer()
    case = ask()["case"]
    contrary = "fail" if "Tuesday" in str(case["exhibit"]["output"]) else "pass"
    ask("answers", position=case["position"], choice=contrary)
    assert "disagree" not in team.page(path)
    label_all(ask)
    number = re.search(r"parcel (\d+)", str(case["exhibit"]["given"]))[1]
    assert re.findall(r"show=disputed&amp;case=(\w+)", team.page(path)) == [f"c{number}"]
    assert "Enlarge the sample" in team.page(path) and "Validate the" not in team.page(path)
    assert "Pulled 5 label(s)" in desk.call("labels", "pull", expect=0).out

    assert "5 cases already" in desk.call("labels", "request", "--sample", 5, expect=2).err
    desk.draw(60)
    turn = ask()
    assert (turn["progress"]["labelled"], turn["case"]["position"], turn["last"]) == (5, 5, None)
    assert ask("undo", position=0)["error"] == "closed"
    label_all(ask)
    assert re.findall(r"show=disputed&amp;case=(\w+)", team.page(path)) == [f"c{number}"]
    assert "on 60 cases" in team.page(path) and "Enlarge the sample" not in team.page(path)
    assert "Pulled 55 label(s)" in desk.call("labels", "pull", expect=0).out


def test_labels_added_to_a_sample_count_against_a_validation_only_once_it_closes(desk, team):
    desk = desk(PUSHED, 0.1)
    desk.draw(50, "--validate-only")
    label_all(ask := desk.reviewer())
    desk.owner.post(f"{team.pages}/runs/{desk.run}/validation")
    desk.gate(0)
    desk.draw(60)
    label_all(ask, lambda output: "Tuesday" not in output, most=59)
    desk.call("policy", "set", "release.yaml", expect=0)  # has every gate decided afresh
    desk.gate(0)
    desk.close()
    desk.gate(3)


def test_a_named_run_is_fetched_with_its_labels_into_an_empty_store(desk, tmp_path):
    desk, laptop = desk(PUSHED), Project(tmp_path / "laptop")
    desk.draw(20)
    label_all(desk.reviewer())
    laptop.env = desk.project.env
    laptop.write("oloproof.yaml", (desk.project.path / "oloproof.yaml").read_text("utf-8"))
    assert f"oloproof labels pull {desk.run}" in laptop.call("labels", "pull", expect=0).out
    assert "Pulled 20" in laptop.call("labels", "pull", desk.run, expect=0).out
    laptop.call("verify", desk.run, expect=0)


def test_a_collector_tells_a_page_at_localhost_which_address_it_answers(desk, team):
    desk = desk()
    desk.draw(20)
    with desk.collector():
        case, alias = desk.reviewer()()["case"], team.served.url.replace("127.0.0.1", "localhost")
        assert desk.fetch(case["url"], None, alias, "OPTIONS").status_code == 204
        reply = desk.fetch(case["url"], case["ticket"], alias)
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (403, alias)
    assert f"Open the workspace at {team.served.url}" in reply.text and "parcel" not in reply.text


def test_after_a_small_correcting_sample_the_advised_step_validates_the_judge(desk, team):
    desk = desk(PUSHED)
    desk.draw(18)
    label_all(desk.reviewer())
    assert "push another run" in team.page(f"/runs/{desk.run}/sample")
    again = desk.rerun()
    desk.draw(45, "--validate-only")
    label_all(desk.reviewer())
    assert "Validate the judge" in team.page(f"/runs/{again}/sample")
