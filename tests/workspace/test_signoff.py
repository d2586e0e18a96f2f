"""Two members let a blocked run ship, and nothing less does."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from format_sample import SAMPLES
from markupsafe import escape
from msgspec.structs import replace

from browser import check_layout, chromium, needs_browser
from forging import rewrite
from harness import Project
from oloproof.workspace.accounts import members, tokens
from oloproof.workspace.protocol.api import FORMAT_HEADER
from oloproof_events import run as ev
from oloproof_events.workspace import Role
from provider_mocks import judge_server, rubric_judge
from workspace_gates import listed, run_as_a_job, verdict
from workspace_harness import Served, Team

FLOOR, JUDGED = {"metric": "ok", "min": 0.6}, {"metric": "good", "min": 0.3}
NO_WORSE = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
ADMIN = "server:admin"
MARKUP = "<img src=x onerror=alert(1)> `code` **bold** [a](http://x.test) @all | ]]> \x1b[2J"


class People:
    """Members with tokens as `oloproof login` gives them. Olga is an owner."""

    def __init__(self, team):
        self.team, self.tokens = team, {}
        for name in ("ann", "bob", "cat", "olga"):
            self.join(name, "owner" if name == "olga" else "member")

    def join(self, name, role="member"):
        """For someone who is here already, one more token."""
        with self.team.opened() as space:
            members.set_up(space, ADMIN, name, Role(role))
            self.tokens[name] = tokens.sign_in(space, name.casefold(), "login")

    def make_token(self, by, name, role="member"):
        with self.team.opened() as space:
            self.tokens[name] = tokens.create(space, by, name, Role(role), None, False)

    def ask(self, name, method, path, **body):
        with self.team.http(self.tokens[name]) as http:
            address, headers = self.team.api + path, {FORMAT_HEADER: "2"}
            return http.request(method, address, json=body, headers=headers)

    def ruling(self, run):
        return self.ask("olga", "POST", f"/runs/{run}/gate").json()

    def evidence(self, run):
        return self.ruling(run)["signoff"]["evidence"]

    def sign(self, name, run, reason="an urgent fix", evidence=None):
        evidence = evidence or self.evidence(run)
        return self.ask(name, "POST", f"/runs/{run}/signoff", reason=reason, evidence=evidence)

    def refused(self, name, run, status, words, **options):
        before = self.ruling(run)
        reply = self.sign(name, run, **options)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
        assert self.ruling(run) == before

    def release(self, run):
        assert self.sign("bob", run).json()["gate"]["release_action"] == "BLOCK"
        self.sign("cat", run).raise_for_status()
        assert self.standing(run) == (0, [None, None])

    def standing(self, run):
        """The exit code and why each signature lapsed, once the pages are seen to agree."""
        project = self.team.page("/project?project=test&every=true")
        signed = self.team.page("/project?project=test&every=true&gate=SIGNED_OFF")
        page, ruling = self.team.page(f"/runs/{run}"), self.ruling(run)
        code = ruling["gate"]["exit_code"]
        assert dict(listed(project))[run] == verdict(page) == code
        assert (run in dict(listed(signed))) == (ruling["gate"]["release_action"] == "SIGNED_OFF")
        return code, [one["lapsed"] for one in ruling["signoff"]["signatures"]]


@pytest.fixture
def people(team):
    return People(team)


@pytest.fixture
def call_as(bot, people):
    def call(name, *args, expect):
        bot.project.env |= {"OLOPROOF_TOKEN": people.tokens[name]}
        try:
            return bot.call(*args, expect=expect)
        finally:
            bot.project.env |= {"OLOPROOF_TOKEN": bot.team.owner}

    return call


@pytest.fixture
def push(bot, call_as):
    def push_a_failing_run(name="ann", expect=1):
        bot.wrong = set(range(30))
        done = call_as(name, "run", "--push", "--json", "--no-cache", expect=expect)
        return json.loads(done.out.splitlines()[-1])["run_id"]

    return push_a_failing_run


def words(text):
    return " ".join(text.split())


def test_two_members_release_a_run_and_every_output_says_who_and_why(bot, team, call_as, push):
    bot.project.policy({"metric": "ok", "min": 0.7}, {"metric": "ok", "min": 0.01})
    bot.pin()
    run = push()
    blocked = bot.remote(run, expect=1)
    way_out = f"oloproof signoff {run} --evidence {blocked['signoff']['evidence']} --reason"
    assert f"two members other than ann must sign: `{way_out}" in bot.call("gate", "--remote").out
    assert way_out in bot.call("gate", "--remote", "--summary", "markdown", expect=1).out

    first = call_as("bob", "signoff", run, "--reason", MARKUP, expect=0)
    assert "waives: rule0 is FAIL" in words(first.err) and "rule1" not in first.err
    assert "Gate: BLOCK (exit 1)" in first.out and "one more member" in first.out
    second = call_as("cat", *way_out.split()[1:], "the outage\nis worse", "--json", expect=0).json

    assert second == bot.remote(run, expect=0)
    assert (second["release_action"], second["decisions"]) == ("SIGNED_OFF", blocked["decisions"])
    said = [(one["by"], one["reason"]) for one in second["signoff"]["signatures"]]
    assert said == [("bob", MARKUP), ("cat", "the outage is worse")]
    text = bot.call("gate", run, "--remote", "--junit", "gate.xml", expect=0).out
    assert re.search(r"SIGNED_OFF \(exit 0\).*FAIL.*cat signed at .* the outage is", text, re.S)
    assert "\x1b" not in text and "must sign" not in text
    junit = ElementTree.parse(bot.project.path / "gate.xml")
    assert junit.find(".//failure") is None
    [skipped] = junit.findall(".//skipped")
    assert re.fullmatch("FAIL: .* Signed off by bob and cat.", skipped.get("message"))
    assert junit.find(".//*[@name='signed_off_by.cat']").get("value") == "the outage is worse"
    summary = bot.call("gate", run, "--remote", "--summary", "markdown", expect=0).out
    assert "Signed off to ship" in summary and "| `rule0` | **FAIL** |" in summary
    assert re.search(r"- `bob` signed at .*: `` <img.* \]\]> \\u001b\[2J ``\n", summary)
    for path in ("", "/project?project=test", f"/runs/{run}", "/audit"):
        page = team.page(path)
        assert "the outage is worse" in page and str(escape(MARKUP[:40])) in page, path
        assert "<img src=x" not in page and "<code>code</code>" not in page, path
    assert "waiving rule0 (FAIL) under policy 1" in page and "signed by bob and cat" in page
    old_client = team.http(team.owner).post(f"{team.api}/runs/{run}/gate").json()
    assert old_client["gate"]["release_action"] == "WARN" and "signoff" not in old_client
    assert old_client["notes"][-1] == "Signed off by cat: the outage is worse"

    bot.set_up(rows=41)
    stale = bot.call("gate", "--remote", expect=1).out
    assert "stale_run" in stale and "may ship" not in stale and "must sign" not in stale

    assert "no signature" in call_as("ann", "signoff", run, "--withdraw", expect=2).err
    assert "withdrew it" in call_as("bob", "signoff", run, "--withdraw", expect=0).out
    bot.remote(run, expect=1)
    assert "no signature" in call_as("bob", "signoff", run, "--withdraw", expect=2).err
    call_as("bob", "signoff", run, "--reason", "after all", expect=0)
    bot.remote(run, expect=0)


def test_a_mistaken_command_signs_nothing(bot, people, call_as, push):
    allowed, run = bot.pin(), push()
    for arguments, said in [
        ([run], "--reason"),
        ([run, "--reason", " \n"], "--reason"),
        ([run, "--reason", "x" * 501], "Keep it to 500"),
        ([run, "--reason", "\udcff"], "UTF-8"),
        ([run, "--reason", "x", "--withdraw"], "takes no"),
        ([run, "--reason", "x", "--evidence", ""], "Nothing was signed"),
        ([allowed, "--reason", "x"], "not blocked"),
        (["run_" + "0" * 26, "--reason", "x"], "has no run"),
    ]:
        assert said in words(call_as("bob", "signoff", *arguments, expect=2).err)
    people.refused("bob", run, 422, "Say why", reason=" ")
    assert people.standing(run) == (1, [])


def test_nobody_who_answers_for_a_push_can_sign(bot, team, people, call_as, push):
    bot.pin()
    run = push()
    people.join("ann")
    people.refused("ann", run, 403, "having pushed it")
    with team.opened() as space:
        members.remove(space, ADMIN, "ann")
    people.join("ANN")
    people.refused("ANN", run, 403, "having pushed it")

    people.release(run)
    call_as("olga", "push", run, expect=0)
    assert people.standing(run) == (0, [None, None])
    people.refused("olga", run, 403, "having pushed it")
    people.refused("ANN", run, 403, "having pushed it")
    call_as("bob", "push", run, expect=0)
    assert people.standing(run) == (1, ["pushed", None])

    people.make_token("olga", "admin", "owner")
    people.make_token("token:admin", "ci")
    by_ci = push("ci")
    with team.opened() as space:
        tokens.revoke(space, ADMIN, "ci")
    people.make_token(ADMIN, "ci")
    people.refused("olga", by_ci, 403, "made the token")
    assert people.ruling(push("ci"))["signoff"]["pushers"] == []

    key = bot.call("runner", "keygen", "--output", "ci.pem", expect=0).out.strip()
    call_as("olga", "runner", "register", key, "--name", "hers", expect=0)
    bot.project.env["OLOPROOF_RUNNER_KEY"] = "ci.pem"
    people.refused("olga", push("ci"), 403, "registered the runner")


def test_a_jobs_submitter_cannot_sign_and_its_result_says_who_did(bot, team, people, call_as):
    bot.project.env["OLOPROOF_PROJECT_KEY"] = "the team's key!!"
    bot.set_up(egress=["raw_inputs", "raw_outputs", "system_config"]).pin()
    bot.wrong, bot.project.env["OLOPROOF_TOKEN"] = set(range(30)), people.tokens["ann"]
    people.make_token("olga", "worker", "worker")
    job, run = run_as_a_job(bot, bot.url, expect=1, token=people.tokens["worker"])
    people.refused("olga", run, 403, "made the token")
    people.refused("ann", run, 403, "submitted its job")
    people.release(run)
    result = bot.call("job", job, "--json", expect=0).json
    assert result["gate"]["release_action"] == "SIGNED_OFF"
    assert [one["by"] for one in result["signoff"]["signatures"]] == ["bob", "cat"]
    for path in ("/jobs", f"/jobs/{job}"):
        assert "Signed off" in (page := team.page(path)) and "cat: an urgent fix" in page


def test_one_person_counts_once_and_only_while_they_may_sign(bot, team, people, push):
    bot.pin()
    run = push()
    for role in ("owner", "member", "reviewer", "worker"):
        people.make_token(ADMIN, role, role)
        people.refused(role, run, 403, f"is a {role} token")
    people.join("rita", "reviewer")
    people.refused("rita", run, 403, "rita is a reviewer")

    people.join("BOB")
    evidence = people.evidence(run)
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda name: people.sign(name, run, "now", evidence), ["bob", "BOB"] * 2)
    assert sorted(reply.status_code for reply in replies) == [200, 409, 409, 409]
    with team.opened() as space:
        members.remove(space, ADMIN, "bob")
    people.join("bob")
    assert people.standing(run) == (1, ["removed"])
    people.sign("bob", run).raise_for_status()
    assert people.standing(run) == (1, [None])

    people.sign("cat", run).raise_for_status()
    people.join("cat", "owner")
    assert people.standing(run) == (0, [None, None])
    for role in ("reviewer", "member"):
        people.join("cat", role)
        assert people.standing(run) == (1, [None, "demoted"])
    assert "a role that cannot sign" in team.page(f"/runs/{run}")


def test_each_change_of_evidence_or_policy_ends_a_signature_even_if_it_is_undone(
    bot, team, people, call_as, push
):
    def lapses(cause, *changes):
        seen = people.evidence(run)
        for change in changes:
            bot.call(*change, expect=0) if isinstance(change, tuple) else change()
            assert people.standing(run) == (1, [cause, cause])
        people.refused("bob", run, 409, "evidence_changed", evidence=seen)
        people.release(run)

    def set_policy(file):
        return "policy", "set", file, "--like", first

    def press(path):
        return lambda: team.http(team.owner).post(f"{team.pages}/runs/{run}/{path}")

    def review():
        drawn = bot.call("labels", "request", run, "--sample", 40, "--force", expect=0)
        sample = f"/samples/{drawn.out.split('/')[-1].strip()}"
        turn = people.ask("olga", "POST", f"{sample}/turn").json()
        while case := turn["case"]:
            choice = "fail" if "-1" in str(case["exhibit"]["output"]) else "pass"
            answer = {"position": case["position"], "choice": choice}
            turn = people.ask("olga", "POST", f"{sample}/answers", **answer).json()

    def erase(path, **what):
        return lambda: people.ask("olga", "POST", path, **what).raise_for_status()

    key = bot.call("runner", "keygen", "--output", "ci.pem", expect=0).out.strip()
    bot.call("runner", "register", key, "--name", "ci", expect=0)
    bot.project.env["OLOPROOF_RUNNER_KEY"] = "ci.pem"
    with judge_server(lambda asked: asked.data["output"] != -1) as judge:
        evaluators = [
            {"type": "exact_match", "criterion": "ok"},
            rubric_judge(judge, criterion="good", api_key_env=None),
        ]
        settings = {"rules": [FLOOR, JUDGED, NO_WORSE], "evaluators": evaluators}
        bot.set_up(egress=["raw_inputs", "raw_outputs"], **settings).commit()
        first = bot.pin()
        bot.call("policy", "baseline", first, expect=0)
        bot.commit()
        other = push()
        bot.commit()
        people.release(run := push())
        people.refused("bob", other, 409, "evidence_changed", evidence=people.evidence(run))
        assert people.standing(other) == (1, [])
        people.ask("ann", "PUT", f"/runs/{other}", corrected=["good"]).raise_for_status()
        people.refused("bob", other, 409, "No signature waives ppi_not_verified")

        lapses("attempt", push)
        attempt = team.runs()[-1]
        assert people.standing(attempt) == (1, [])
    lapses("attempt", ("policy", "supersede", attempt, "--reason", "an outage"))
    bot.project.policy(FLOOR, file="other.yaml")
    lapses("policy", set_policy("other.yaml"), set_policy("release.yaml"))
    lapses("baseline", ("policy", "baseline", other), ("policy", "baseline", first))
    lapses("labels", review)
    lapses("judge", press("validation"))
    lapses("judge", press("retirement"))
    bot.set_up(egress=["raw_inputs", "raw_outputs", "judge_rationales"], **settings)
    lapses("evidence", lambda: call_as("ann", "push", run, expect=0))
    lapses("erasure", erase(f"/runs/{first}/erasures", categories=["raw_outputs"]))
    lapses("erasure", erase("/erasures?project=test", cases=["c1"]))
    lapses("runner", ("runner", "revoke", "ci"))


def test_a_sweep_that_comes_to_light_ends_a_signature(bot, people, push, tmp_path):
    bot.pin()
    laptop = Project(tmp_path / "laptop").set_up(
        "def answer(n, *, skill): return n", 40, variants={"skill": [1, 2]}
    )
    laptop.env = bot.team.env() | {"OLOPROOF_PROJECT_KEY": bot.call("key").out.strip()}
    variant = json.loads(laptop.cli("sweep", "--json").out.splitlines()[-1])["variants"][0]
    people.release(run := push())
    laptop.call("push", variant["run_id"], expect=0)
    assert people.standing(run) == (1, ["evidence", "evidence"])


def test_the_teams_other_work_leaves_a_signature_standing(bot, team, people, push):
    bot.project.policy(FLOOR, NO_WORSE)
    bot.commit()
    first = bot.pin()
    bot.call("policy", "baseline", first, expect=0)
    bot.commit()
    people.release(run := push())
    bot.commit()
    later = push()
    bot.call("compare", later, run, expect=1)
    people.ask("olga", "POST", f"/runs/{later}/comparisons", baseline=run).raise_for_status()
    assert verdict(team.page(f"/runs/{run}/against/{first}")) == 0
    assert people.standing(later) == (1, [])
    people.ask("olga", "POST", f"/runs/{later}/erasures", categories=["raw_inputs"])
    for promoted in (run, later):
        bot.call("policy", "baseline", promoted, expect=0)
    assert run in bot.call("prune", "--keep", 1, "--yes", "--json", expect=0).json["runs"]
    assert bot.remote(run[-8:], expect=0)["release_action"] == "SIGNED_OFF"
    assert "was pruned" in bot.call("push", run[-8:], expect=2).err
    bot.set_up(project="other").pin()
    team.served.kill()
    team.served.start()
    assert people.standing(run) == (0, [None, None])


@pytest.mark.parametrize("path", ["/runs/{}/erasures", "/erasures?project=test"])
def test_a_reason_is_content_that_an_owner_can_erase(bot, team, people, push, path):
    bot.pin()
    people.sign("bob", run := push(), "MARK-REASON").raise_for_status()
    bot.call("policy", "supersede", run, "--reason", "MARK-REASON too", expect=0)
    with team.opened() as space:
        events = [line for b in space.store.blocks(space.store.journal_name) for line in b.lines]
    assert b"MARK-REASON" in team.served.stored_bytes() and b"MARK-REASON" not in b"".join(events)
    people.ask("olga", "POST", path.format(run), categories=["label_notes"])
    assert b"MARK-REASON" not in team.served.stored_bytes()
    assert [one["reason"] for one in people.ruling(run)["signoff"]["signatures"]] == [None]
    for address in (f"/runs/{run}", "/audit"):
        assert "(erased)" in (page := team.page(address)) and "MARK-REASON" not in page
    bot.call("admin", "--data", team.served.data, "--workspace", team.name, "verify", expect=0)


def test_a_run_that_is_broken_or_untrusted_cannot_be_signed_off(bot, team, people, call_as, push):
    def cannot(run, why):
        people.refused("bob", run, 409, why)
        assert "must sign" not in bot.call("gate", run, "--remote").out
        assert 'name="evidence"' not in (page := team.page(f"/runs/{run}")) and why in page

    def cut(events):
        head = [e for e in events if isinstance(e, ev.RunStarted | ev.CaseListed)]
        done = [e for e in events if isinstance(e, ev.CaseExecuted | ev.CaseJudged) and e.case < 39]
        return [*head, *done, replace(events[-1], status="RUN_ERROR", cause="killed")]

    run = push(expect=3)
    cannot(run, "No signature waives workspace_cannot_decide")
    bot.call("policy", "set", "release.yaml", "--require-runner", expect=0)
    assert bot.remote(run, expect=1)["decisions"][0]["reasons"] == ["upper_bound_below_minimum"]
    cannot(run, "requires a runner")

    bot.project.policy(FLOOR, block_on_partial_run=False)
    bot.call("policy", "set", "release.yaml", expect=0)
    rewrite(path := bot.bundle(), cut)
    cannot(team.push_bundle(path, people.tokens["cat"]).json()["run_id"], "not finish")
    bot.set_up(rows=39)
    cannot(push(expect=3), "No signature waives workspace_cannot_decide")

    people.release(run)
    bot.call("policy", "set", "release.yaml", "--like", run, "--no-signoff", expect=0)
    assert people.standing(run) == (1, ["policy", "policy"])
    bot.call("policy", "accept", run, expect=0)
    assert "Sign-off: turned off" in bot.call("policy", "show", expect=0).out
    cannot(run, "takes no sign-off")


def test_whoever_pushed_the_first_part_of_a_resumed_run_cannot_sign(bot, people, call_as):
    bot.pin()
    bot.broken = set(range(40))
    call_as("ann", "run", "--push", "--no-cache", expect=5)
    bot.broken, bot.wrong = set(), set(range(40))
    done = call_as("bob", "resume", "--push", "--json", expect=None)
    run = json.loads(done.out.splitlines()[-1])["run_id"]
    assert people.ruling(run)["signoff"]["pushers"] == ["ann", "bob"]


def test_a_format_1_workspace_takes_signatures(project, tmp_path):
    data, sample = tmp_path / "data", SAMPLES / "1"
    pushed = json.loads((sample / "facts.json").read_text())["pushed"]
    (folder := data / "workspaces" / "sample").mkdir(parents=True)
    packed = (sample / "workspace.sqlite.gz").read_bytes()
    (folder / "store.sqlite").write_bytes(gzip.decompress(packed))
    run, metric = pushed["run"], pushed["gate"]["decisions"][0]["metric"]
    with Served(data) as served:
        people = People(Team(served, "sample", exists=True))
        name = people.ruling(run)["project"]
        policy = {
            "rules": [{"id": "a", "metric": metric, "min": 0, "requires_manual_review": True}]
        }
        people.ask("olga", "PUT", f"/policy?project={name}", policy=policy, like=run)
        codes = [people.sign(who, run).json()["gate"]["exit_code"] for who in ("bob", "cat")]
    assert codes == [4, 0]
    project.call("admin", "--data", data, "verify", expect=0)


@needs_browser
def test_signing_and_withdrawing_in_a_browser(bot, team, people, push, tmp_path):
    def sees(name, *texts):
        shown = page.inner_text("body")
        assert all(text in shown for text in texts), shown
        check_layout(page)
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    def press(label):
        page.click(f"#signoff button:text('{label}')")
        with page.expect_navigation():
            page.click("dialog [value=yes]")

    bot.pin()
    run, problems = push(), []
    with chromium() as browser:
        page = browser.new_page()
        page.on("console", lambda message: problems.append(message.text))
        cookie = {"name": "oloproof", "value": team.cookie("bob", "member"), "url": team.served.url}
        page.context.add_cookies([cookie])
        page.goto(f"{team.served.url}{team.pages}/runs/{run}")
        sees("blocked", "What is waived", "rule0: ok needs", "other than ann")
        bot.call("policy", "set", "release.yaml", expect=0)
        page.fill("#signoff [name=reason]", "from a stale page")
        press("Sign off")
        sees("stale", "Nothing was signed", "0 signed")
        people.sign("cat", run, "x" * 500)
        page.fill("#signoff [name=reason]", MARKUP)
        press("Sign off")
        sees("signed", "The run may ship", "Gate: SIGNED_OFF (exit 0)", MARKUP[:60], "Failed")
        page.click(".eyebrow a")
        sees("list", "Signed off", "bob: <img")
        page.click("nav >> text=Projects")
        sees("projects", "Signed off", "bob: <img")
        page.goto(f"{team.served.url}{team.pages}/runs/{run}")
        press("Withdraw")
        sees("withdrawn", "Gate: BLOCK (exit 1)", "because they withdrew it")
    assert problems == []
