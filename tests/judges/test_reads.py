"""`reads:` shows a judge, and its labellers, more of a case."""

import runpy

import pytest

from labelling import read, review
from oloproof import AgentStep, AgentTrajectory, current_case, evaluate, system
from oloproof.config.plan import Plan, plain_version
from oloproof.config.project import SuiteSettings
from oloproof.errors import ConfigError
from oloproof.settings.loading import convert_settings
from oloproof.workspace.protocol.declarations import check_egress
from provider_mocks import judge_server, probability_judge, rubric_judge, tei_server


class Nowhere:
    url = "http://127.0.0.1:1"


def agent(tools=("find", "pay"), latency=1.0):
    """Case 0 records nothing, and case 1 a trajectory with steps left out."""

    @system(name="agent", records=["agent_trajectory/v1", "context/v1", "plan"])
    def answer(n):
        steps = [
            AgentStep(index=index, kind="tool_call", tool_name=tool, latency_ms=latency)
            for index, tool in enumerate(tools, 1)
        ]
        if n:
            current_case().agent_trajectory(AgentTrajectory(steps=steps, truncated=n == 1))
            current_case().artifact("context/v1", {"items": [{"doc_id": "d", "text": "Open."}]})
            current_case().artifact("plan", {"goal": "pay"})
        return "done"

    return answer


def run(judge, answer=None):
    rows = [{"id": f"c{n}", "input": n, "metadata": {"tier": n} if n else {}} for n in range(4)]
    [metric] = evaluate(system=answer or agent(), dataset=rows, evaluators=[judge]).metrics
    return metric


def plan(judge, root):
    return Plan(convert_settings({"evaluators": [judge]}, SuiteSettings), root)


def test_a_rubric_on_the_order_of_steps_fails_the_agent_that_gets_it_wrong(project):
    project.call("init", "--example", "agent", expect=0)
    reply_to = runpy.run_path("judge_server.py")["reply_to"]
    with judge_server(lambda asked: reply_to(asked.prompt)) as server:
        project.edit("judged.yaml", "http://127.0.0.1:8714", server.url)
        said = " ".join(project.cli("run", "--config", "judged.yaml", expect=1).out.split())
        assert "looks_first is shown only: input, expected, output, trajectory." in said
        assert project.metric("looks_first")["estimate"] == 1
        hasty = '    call(agent, "track_parcel", "unknown", order=order)\n    for _ in range('
        project.edit("app.py", "    for _ in range(", hasty)
        project.cli("run", "--config", "judged.yaml", expect=1)
    assert project.metric("looks_first")["estimate"] == 0


@pytest.mark.parametrize(
    ("name", "shown", "missing"),
    [
        ("trajectory", [{"index": 1, "kind": "tool_call", "tool_name": "find"}], 2),
        ("passages", [{"number": 1, "id": "d", "text": "Open."}], 1),
        ("metadata", {"tier": 3}, 1),
        ("metadata.tier", 3, 1),
        ("artifacts.plan", {"goal": "pay"}, 1),
    ],
)
def test_a_case_that_lacks_a_part_is_missing_and_never_passes(project, name, shown, missing):
    seen = {}

    def answer(asked):
        seen[asked.data["input"]] = asked.data[name]
        return True

    with judge_server(answer) as server:
        metric = run(rubric_judge(server, reads=[name]), agent(["find"]))
    assert (metric.n_missing, len(seen), seen[3]) == (missing, 4 - missing, shown)


def test_a_verdict_is_reused_until_a_part_that_it_read_changes(project):
    with judge_server(lambda asked: 0.9) as server:
        judge = probability_judge(server, reads=["trajectory"])
        run(judge), run(judge, agent(latency=2.0))
        assert len(server.requests) == 2
        run(judge, agent(("pay", "find")))
        assert len(server.requests) == 4


def test_both_stages_of_a_cascade_read_what_it_lists(project):
    def answer(asked):
        return 0.5 if "logprobs" in asked.body else "trajectory" in asked.data

    with judge_server(answer) as server:
        stages = {"first": probability_judge(server), "then": rubric_judge(server)}
        judge = {"type": "cascade", "criterion": "ok", "escalate_between": [0.2, 0.8], **stages}
        assert run(judge | {"reads": ["trajectory"]}).estimate == 1
        with pytest.raises(ConfigError, match="on the cascade itself"):
            run(judge | {"then": rubric_judge(server, reads=["trajectory"])})


def test_a_classifier_takes_the_passages_as_its_premise(project):
    with tei_server(lambda pair: {"backed": float(pair == ["Open.", "done"])}) as server:
        judge = {"type": "model_classifier", "criterion": "ok", "model": "tiny-nli"}
        judge |= {"base_url": server.url, "label": "backed", "min_score": 0.5}
        metric = run(judge | {"reads": ["passages"], "premise": "passages"})
    assert (metric.estimate, metric.n_missing) == (1, 1)


def test_reads_counts_towards_a_version_only_when_it_adds_something(tmp_path):
    def version(**fields):
        return plain_version(plan(rubric_judge(Nowhere, **fields), tmp_path).evaluators[0])

    assert version() == version(reads=[]) == version(reads=["output"])
    both = version(reads=["trajectory", "metadata"])
    assert version() != both == version(reads=["metadata", "artifacts.agent_trajectory"])
    with pytest.raises(ConfigError, match="Did you mean"):
        version(reads=["trajectroy"])


def test_a_judge_that_is_asked_about_steps_it_is_not_shown_is_refused(project):
    with judge_server() as server:
        judge = rubric_judge(server, rubric_text="Pass if it calls find before pay.")
        with pytest.raises(ConfigError, match=r"reads: \[trajectory\]"):
            run(judge)
        assert not server.requests
        assert run(judge | {"reads": []}).n_observed == 4
        with pytest.raises(ConfigError, match="does not declare"):
            run(judge | {"reads": ["passages"]}, lambda n: n)


def test_labellers_see_what_the_judge_read(project):
    with judge_server() as server:
        run(rubric_judge(server, reads=["trajectory", "metadata.tier"]))
    project.call("labels", "export", "--cases", "c3", "--out", "sheet.csv", expect=0)
    for shown in (read("sheet.csv")[0]["sources"], review(project, "q", "--cases", "c3").out):
        assert "metadata.tier" in shown
        assert '"tool_name": "pay"' in shown


def test_a_job_must_send_the_steps_and_names_that_its_judge_reads(tmp_path):
    steps = plan(rubric_judge(Nowhere, reads=["trajectory"]), tmp_path)
    with pytest.raises(ConfigError, match="send artifacts, span_names"):
        check_egress(steps, ["raw_inputs", "raw_outputs", "system_config"], "")
