"""Signed runs: made, carried, checked offline, and required by a workspace."""

import base64
import json
import os
import stat
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from harness import Project
from workspace_harness import reasons

UNVERIFIED = ["execution_not_verified"]


def sign_as(bot, name, register=True):
    """Later runs are signed with a new key, whose public half this gives."""
    key = bot.call("runner", "keygen", "--output", f"{name}.pem", expect=0).out.strip()
    bot.project.env["OLOPROOF_RUNNER_KEY"] = f"{name}.pem"
    if register:
        bot.call("runner", "register", key, "--name", name, expect=0)
    return key


def with_header(path, **changes):
    header, _, rest = path.read_bytes().partition(b"\n")
    changed = path.with_name(f"changed-{path.name}")
    changed.write_bytes(json.dumps(json.loads(header) | changes).encode() + b"\n" + rest)
    return changed


def header_of(path):
    return json.loads(path.read_bytes().partition(b"\n")[0])


def test_only_a_registered_runners_run_decides_and_it_reuses_no_unsigned_work(bot):
    bot.set_up(version="v1")
    assert reasons(bot.remote(bot.pin("--require-runner"), 3)) == UNVERIFIED

    unknown = sign_as(bot, "stranger", register=False)
    pushed = bot.pushed(expect=3)
    assert reasons(pushed["gate"]) == UNVERIFIED and unknown in pushed["notes"][0]

    key = sign_as(bot, "ci")
    pushed = bot.pushed(expect=0)
    assert pushed["cache"]["execution_hits"] == 0 and pushed["cache"]["execution_misses"] == 40
    assert key in bot.call("runner", "list", expect=0).out

    bot.call("runner", "revoke", "CI", expect=0)
    gate = bot.remote(pushed["run_id"], 3)
    assert reasons(gate) == UNVERIFIED and "revoked" in gate["notes"][0]
    assert "no registered runner signed" in bot.team.page(f"/runs/{pushed['run_id']}")
    assert "for good" in bot.call("runner", "register", key, "--name", "ci", expect=2).err


def test_a_required_runner_also_signs_the_baseline(bot):
    rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
    bot.project.policy(rule)
    unsigned = bot.pin("--require-runner")
    assert "is not signed" in bot.call("policy", "baseline", unsigned, expect=2).err
    sign_as(bot, "main")
    bot.call("policy", "baseline", bot.pushed(expect=3)["run_id"], expect=0)
    sign_as(bot, "branch")
    candidate = bot.pushed(expect=0)["run_id"]
    bot.call("runner", "revoke", "main", expect=0)
    assert reasons(bot.remote(candidate, 3)) == ["workspace_cannot_decide"]


def test_an_auditor_checks_a_signature_offline_and_it_fits_no_other_run(bot, team, tmp_path):
    unsigned, other = bot.bundle(), sign_as(bot, "other", register=False)
    key, signed, auditor = sign_as(bot, "ci"), bot.bundle(), Project(tmp_path / "auditor")
    assert auditor.call("verify", signed, "--key", key, "--json", expect=0).json["ok"]
    assert "by no key given" in auditor.call("verify", signed, "--key", other, expect=1).text
    assert "not signed" in auditor.call("verify", unsigned, "--key", key, expect=1).text

    header = header_of(signed)
    [signature] = header["signatures"]
    statement = b"oloproof-run-1\n" + base64.b64decode(header["head"]) + b"test"
    public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.removeprefix("ed25519:")))
    public.verify(base64.b64decode(signature["value"]), statement)

    moved = with_header(unsigned, signatures=[signature])
    auditor.call("verify", moved, expect=1)
    auditor.call("import", moved, expect=2)
    assert team.push_bundle(moved).status_code == 422 and team.runs() == []
    auditor.call("import", signed, expect=0)
    auditor.call("verify", "--key", key, expect=0)


def test_a_run_that_arrived_without_its_signature_gets_it_from_a_later_push(bot, team):
    bot.pin("--require-runner")
    sign_as(bot, "ci")
    stripped = with_header(bot.bundle(), signatures=[])
    assert reasons(team.push_bundle(stripped).json()["gate"]) == UNVERIFIED
    bot.call("push", "--gate", expect=0)


def test_a_signed_run_resumes_only_what_its_own_key_signed(bot):
    bot.set_up(budget={"model_calls": 5}, concurrency={"system": 1})
    bot.call("run", expect=5)
    sign_as(bot, "first", register=False)
    assert "is not signed by the key" in bot.call("resume", expect=2).err
    bot.call("run", expect=5)
    key = sign_as(bot, "second", register=False)
    bot.call("resume", expect=2)
    bot.call("run", expect=5)
    bot.set_up().call("resume", expect=0)
    bot.call("verify", "--key", key, expect=0)


def test_the_sdk_signs_too(project, monkeypatch):
    from oloproof import evaluate
    from oloproof.evaluators import ExactMatch

    key = project.call("runner", "keygen", "--output", "key.pem", expect=0).out.strip()
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", "key.pem")
    rows = [{"id": "a", "input": 1, "expected": 1}]
    evaluate(system=lambda n: n, dataset=rows, evaluators=[ExactMatch(criterion="ok")])
    project.call("verify", "--key", key, expect=0)


def test_a_private_key_is_never_printed_or_replaced(bot):
    sign_as(bot, "ci", register=False)
    path = bot.project.path / "ci.pem"
    pem, digest = path.read_text(), sha256(path.read_bytes()).digest()
    assert os.name != "posix" or stat.S_IMODE(path.stat().st_mode) == 0o600
    bot.call("runner", "keygen", "--output", "ci.pem", expect=2)
    assert sha256(path.read_bytes()).digest() == digest
    body = pem.splitlines()[1]
    assert body not in bot.call("runner", "register", body, "--name", "ci", expect=2).text
    for named in (pem, "cases.jsonl"):
        bot.project.env["OLOPROOF_RUNNER_KEY"] = named
        assert body not in bot.call("run", expect=2).text


@pytest.mark.parametrize("role", ["member", "worker"])
def test_only_an_owner_registers(bot, team, role):
    key = sign_as(bot, "ci", register=False)
    bot.project.env = team.env(team.token(role))
    bot.call("runner", "register", key, "--name", "ci", expect=2)
