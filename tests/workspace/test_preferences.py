"""What a workspace asks of a preference run, and what erasure does to one."""

from oloproof.workspace.runs.erasures import erase_run
from oloproof_events.vocabulary import Category
from preferring import SUPERIOR, duelling
from workspace_harness import reasons


def test_a_preference_run_must_be_signed_too_and_loses_only_what_is_erased(project, team):
    def gate(expect):
        return reasons(project.call("push", "--gate", "--json", expect=expect).json["gate"])

    key = project.call("runner", "keygen", "--output", "ci.pem", expect=0).out.strip()
    project.env = team.env() | {"OLOPROOF_RUNNER_KEY": "ci.pem"}
    project.call("runner", "register", key, "--name", "ci", expect=0)
    with duelling(project) as duel:
        duel.config["egress"] = ["raw_inputs", "raw_outputs", "judge_rationales"]
        duel.baseline = duel.run("old", lambda n: "ANSWER OF THE BASELINE", 12)
        project.policy(SUPERIOR, require_validated_evaluators=False)
        project.call("policy", "set", "release.yaml", "--require-runner", expect=0)
        project.call("policy", "baseline", duel.baseline, expect=0)
        duel.candidate = duel.run("new", lambda n: "ANSWER OF THE CANDIDATE", 12)
        del project.env["OLOPROOF_RUNNER_KEY"]
        duel.prefer()
        assert gate(3) == ["workspace_cannot_decide"]
        project.env["OLOPROOF_RUNNER_KEY"] = "ci.pem"
        duel.prefer()
        assert gate(0) == ["difference_above_zero"]

    with team.opened() as space:
        erase_run(space, "olga", duel.candidate, list(Category))
    assert gate(0) == ["difference_above_zero"]
    stored = b"".join(p.read_bytes() for p in team.served.data.rglob(f"{team.name}/**/*sqlite*"))
    kept = [text in stored for text in (b"OF THE BASELINE", b"OF THE CANDIDATE", b"REASONING")]
    assert kept == [True, False, False]
