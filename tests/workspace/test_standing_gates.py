"""Whatever changes a gate, every page shows what `gate --remote` then says."""

from provider_mocks import judge_server, rubric_judge
from workspace_gates import badge, listed, run_as_a_job, verdict

FLOOR = {"metric": "ok", "min": 0.6}
JUDGED = {"metric": "good", "min": 0.3}
NO_WORSE = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}


def shown_gates(team, runs, job):
    """Every statement of a gate on any page, as (page, run, exit code)."""
    first, of_job = runs[:2]
    lists = ["", "/project?project=test", "/jobs", f"/jobs/{job}"]
    lists += [f"/runs/{run}{tab}" for run in runs[1:] for tab in (f"/against/{first}", "")]
    pages = {path: team.page(path) for path in [*lists, f"/runs/{first}"]}
    for path, html in pages.items():
        rows = listed(html)
        assert rows or path in (f"/runs/{run}" for run in runs), path
        yield from ((path, of_job if name == job else name, code) for name, code in rows)
    yield "the project's heading", runs[-1], badge(pages[""].partition("<h2")[2])
    yield "the job's status", of_job, badge(pages[f"/jobs/{job}"].partition("<dt>Status")[2])
    for run in runs:
        yield "the verdict", run, verdict(pages[f"/runs/{run}"])
        yield "beside the client's", run, badge(pages[f"/runs/{run}"].partition("'s gate</h4>")[2])
    for run in runs[1:]:
        html = pages[f"/runs/{run}/against/{first}"]
        aside = html.partition("candidate's gate is")[2]
        yield "the comparison", run, badge(aside) if aside else verdict(html)


def test_no_page_disagrees_with_the_remote_gate_after_any_event(bot, team):
    owner, key_file = team.http(team.owner), bot.project.path / "runner.pem"
    key = bot.call("runner", "keygen", "--output", key_file, expect=0).out.strip()
    bot.call("runner", "register", key, "--name", "ci", expect=0)
    bot.project.env |= {
        "OLOPROOF_PROJECT_KEY": "the team's key!!",
        "OLOPROOF_RUNNER_KEY": str(key_file),
    }

    def gates_are(*expected):
        # The pages are read first, since asking for a gate brings its record up to date.
        shown = list(shown_gates(team, runs, job))
        allowed = [run for run, _ in listed(team.page("/project?project=test&gate=ALLOW"))]
        remote = {run: bot.call("gate", run, "--remote").code for run in runs}
        assert tuple(remote.values()) == expected
        assert [(page, run) for page, run, code in shown if code != remote[run]] == []
        assert set(allowed) == {run for run in runs if remote[run] == 0}

    def set_policy(*rules, options=()):
        bot.project.policy(*rules)
        bot.call("policy", "set", "release.yaml", "--like", runs[0], *options, expect=0)

    with judge_server(lambda asked: asked.data["output"] != -1) as judge:
        evaluators = [
            {"type": "exact_match", "criterion": "ok"},
            rubric_judge(judge, criterion="good", api_key_env=None),
        ]
        egress = ["raw_inputs", "raw_outputs", "system_config"]
        bot.set_up(60, "1", rules=[FLOOR], evaluators=evaluators, egress=egress)
        bot.wrong = set(range(12))
        bot.commit()
        runs = [bot.pin()]
        bot.commit()
        bot.wrong = set(range(1, 12))
        job, of_job = run_as_a_job(bot, bot.url, judge.url)
        runs.append(of_job)
        gates_are(0, 0)
        assert "Signed by the runner ci." in bot.call("job", job, expect=0).out
        assert bot.remote(of_job, 0)["signer"] == "ci"
        assert "The runner ci" in team.page(f"/jobs/{job}")

        set_policy(FLOOR, JUDGED)
        gates_are(3, 3)

        drawn = bot.call("labels", "request", of_job, "--sample", 60, expect=0)
        sample = f"{team.api}/samples/{drawn.out.split('/')[-1].strip()}"
        turn = owner.post(f"{sample}/turn", json={}).json()
        while case := turn["case"]:
            choice = "fail" if "-1" in str(case["exhibit"]["output"]) else "pass"
            answer = {"position": case["position"], "choice": choice}
            turn = owner.post(f"{sample}/answers", json=answer).json()
        gates_are(3, 0)

        pulled = " ".join(bot.call("labels", "pull", expect=0).out.split())
        assert f"Fetched {of_job}" in pulled and "Pulled 60 label(s)" in pulled
        bot.call("evaluators", "validate", "good", "--by", "model", expect=0)

        owner.post(f"{team.pages}/runs/{of_job}/validation")
        gates_are(0, 0)
        assert "Validated judges: good" in bot.call("policy", "show", expect=0).out

        set_policy(FLOOR, JUDGED, NO_WORSE, options=["--require-runner"])
        gates_are(3, 3)
        bot.call("policy", "baseline", runs[0], expect=0)
        gates_are(3, 0)

        bot.wrong = set(range(45))
        runs.append(bot.pushed(expect=1)["run_id"])
        gates_are(3, 1, 1)
    bot.call("policy", "supersede", runs[2], "--reason", "an outage", expect=0)
    gates_are(3, 0, 1)

    erasure = {"categories": ["raw_inputs", "raw_outputs"]}
    owner.post(f"{team.api}/erasures?project=test", json=erasure).raise_for_status()
    gates_are(3, 0, 1)

    bot.call("runner", "revoke", "ci", expect=0)
    gates_are(3, 3, 1)
    set_policy(FLOOR, JUDGED)
    gates_are(0, 0, 1)

    owner.post(f"{team.pages}/runs/{of_job}/retirement")
    gates_are(4, 4, 1)
    assert "Validated judges: none" in bot.call("policy", "show", expect=0).out
