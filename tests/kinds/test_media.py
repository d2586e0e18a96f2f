"""Images, recordings and PDFs that cases name."""

import base64
import json
import sys

import pytest

from harness import loopback
from oloproof import ConfigError, MediaFile, evaluate, evaluate_comparison
from oloproof.evaluators import ExactMatch, evaluator
from oloproof.store.project import ProjectStore
from oloproof_projections.run.cases import Cases
from provider_mocks import rubric_judge, verdict

APP = """
import os
def answer(given):
    os.write(2, b"called " + given["photo"].name.encode() + b"\\n")
    with open(given["photo"], "rb") as file:
        return file.read().decode()[:3]
"""
PROGRAM = """
import base64, json, sys
for line in sys.stdin:
    data = base64.b64decode(json.loads(line)["photo"]["base64"])
    print(json.dumps(data.decode()[:3]), flush=True)
"""
ANIMALS = ["cat", "dog", "owl"]
SAID = {
    "choices": [{"message": {"content": verdict(True)}}],
    "content": [{"type": "text", "text": verdict(True)}],
    "output": [{"type": "message", "content": [{"type": "output_text", "text": verdict(True)}]}],
    "candidates": [{"content": {"parts": [{"text": verdict(True)}]}}],
}
"""A passing verdict, in every protocol at once."""


def pixels(name):
    return name + "-pixels" * 30


def encoded(name):
    return base64.b64encode(pixels(name).encode())


def photos(project, suffix=".png"):
    for name in ANIMALS:
        project.write(f"photos/{name}{suffix}", pixels(name))
    return [
        {"id": name, "input": {"photo": {"$file": f"photos/{name}{suffix}"}}, "expected": name}
        for name in ANIMALS
    ]


def stored(project, name="cat", run="latest"):
    with ProjectStore.of(project.path) as store:
        cases = Cases(store, store.fold(run))
        return [file.data for file in cases.files(cases.named(name)[0])]


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("MOCK_JUDGE_KEY", "not-a-key")
    return project


def test_editing_one_image_calls_that_case_again_and_makes_the_run_stale(project):
    project.set_up(APP, photos(project), rules=[{"metric": "ok", "min": 0.1}])
    assert project.cli("run", expect=0).err.count("called ") == 3
    project.call("gate", "latest", expect=0)
    project.write("photos/dog.png", pixels("dog") + "!")
    assert "the dataset" in project.call("gate", "latest", expect=3).text
    again = project.cli("run", expect=0).err
    assert (again.count("called "), again.count("called photos/dog.png")) == (1, 1)
    project.call("gate", "latest", expect=0)
    project.call("verify", "latest", expect=0)


def test_a_program_gets_the_bytes_and_one_edit_is_one_call(project):
    project.write("bot.py", PROGRAM)
    system = {"command": [sys.executable, "bot.py"], "version": "1"}
    project.set_up(rows=photos(project), rules=[], system=system).cli("run")
    assert project.metric()["estimate"] == 1
    project.write("photos/dog.png", pixels("fox"))
    project.cli("run")
    assert project.inspect()["cache"]["execution_misses"] == 1
    assert project.metric()["estimate"] == pytest.approx(2 / 3)


def test_bytes_are_stored_once_left_out_of_exports_and_erased_with_their_case(project):
    project.set_up(APP, photos(project), rules=[]).cli("run")
    project.cli("run")
    assert stored(project) == [pixels("cat").encode()]
    assert project.store_bytes().count(encoded("cat")) == 1
    project.call("export", "latest", "--output", "bare.ndjson", expect=0)
    project.call("export", "latest", "--output", "all.ndjson", "--include", "raw_inputs", expect=0)
    assert encoded("cat") not in (project.path / "bare.ndjson").read_bytes()
    assert encoded("cat") in (project.path / "all.ndjson").read_bytes()
    project.call("verify", "all.ndjson", expect=0)
    project.call("erase", "--case", "cat", "--yes", expect=0)
    assert encoded("cat") not in project.store_bytes()
    assert stored(project, "dog") == [pixels("dog").encode()]
    project.call("verify", "latest", expect=0)
    project.cli("run")
    assert stored(project) == [pixels("cat").encode()]
    project.call("verify", "latest", expect=0)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone.png", "there is no file"),
        ("../outside.png", "outside the dataset's folder"),
        ("link.png", "outside the dataset's folder"),
        ("huge.png", "limit of 20 MB"),
        ("empty.png", "is empty"),
        ("notes.txt", "no image"),
        ("a\0.png", "there is no file"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_before_any_call(here, name, cause):
    here.write("outside.png", "x")
    for good in "a.png", "notes.txt":
        here.write(f"data/{good}", "x")
    here.write("data/empty.png", "")
    if name == "link.png":
        (here.path / "data/link.png").symlink_to(here.path / "outside.png")
    with (here.path / "data/huge.png").open("wb") as file:
        file.truncate(21 << 20)
    here.write("data/cases.jsonl", [{"input": {"$file": one}} for one in ("a.png", name)])
    calls = []
    suite = {"dataset": "data/cases.jsonl", "evaluators": [ExactMatch(criterion="ok")]}
    with pytest.raises(ConfigError, match=f"cases.jsonl:2: .*{cause}"):
        evaluate(system=lambda file: calls.append(file), **suite)
    assert not calls
    if "outside" in cause:
        evaluate(system=lambda file: calls.append(file), **suite, media_folders=["."])
        assert [file.read_bytes() for file in calls] == [b"x", b"x"]


def test_a_column_of_a_table_can_name_files_and_custom_evaluators_get_them(here):
    from oloproof import DatasetSource

    photos(here)
    here.write("cases.csv", "input,expected\nphotos/cat.png,cat\nphotos/dog.png,dog\n")

    @evaluator(criterion="ok", reads=["input", "output"])
    def same(case):
        file = case.scenario.input
        return isinstance(file, MediaFile) and file.data_url() == case.output

    dataset = DatasetSource(path="cases.csv", types={"input": "file"})
    result = evaluate(system=lambda file: file.data_url(), dataset=dataset, evaluators=[same])
    assert [record["ok"] for record in result.records()] == [True, True]


def test_a_file_that_changes_during_the_run_stops_it(here):
    def system(given):
        here.write(given["photo"].name, "other")
        return given["photo"].read_bytes().decode()

    with pytest.raises(ConfigError, match="has changed since the run began"):
        evaluate(system=system, dataset=photos(here), evaluators=[ExactMatch(criterion="ok")])


def test_one_image_under_two_names_is_a_copy(project):
    rows = photos(project)
    project.write("photos/dog.png", pixels("cat"))
    assert "1 case(s) duplicate" in project.set_up(APP, rows, rules=[]).cli("run").text


def test_an_http_body_can_use_the_bytes(here):
    def respond(request):
        request.reply(base64.b64decode(request.json["image"].partition(",")[2]).decode()[:3])

    body = {"image": "data:{{ input.photo.media_type }};base64,{{ input.photo.base64 }}"}
    with loopback(respond) as server:
        system = {"http": {"url": server.url, "body": body}}
        result = evaluate(
            system=system, dataset=photos(here), evaluators=[ExactMatch(criterion="ok")]
        )
    assert [record["ok"] for record in result.records()] == [True] * 3


@pytest.mark.parametrize(
    ("provider", "suffix", "mark"),
    [
        ("openai", ".png", '"image_url":{"url":"data:image/png;base64,%s"'),
        ("openai", ".mp3", '"input_audio":{"data":"%s","format":"mp3"'),
        ("openai", ".pdf", '"file_data":"data:application/pdf;base64,%s"'),
        ("openai_responses", ".jpg", '"input_image","image_url":"data:image/jpeg;base64,%s"'),
        ("anthropic", ".pdf", '"media_type":"application/pdf","data":"%s"'),
        ("gemini", ".wav", '"inlineData":{"mimeType":"audio/wav","data":"%s"'),
    ],
)
def test_prompts_and_judges_send_the_providers_own_parts(here, provider, suffix, mark):
    with loopback(lambda request: request.reply(SAID)) as server:
        judge = rubric_judge(server, provider=provider)
        model = {key: judge[key] for key in ("provider", "model", "base_url", "api_key_env")}
        system = {"prompt": {**model, "template": "What is this? {{ input.photo }} Be brief."}}
        result = evaluate(system=system, dataset=photos(here, suffix)[:1], evaluators=[judge])
    assert [record["ok"] for record in result.records()] == [True]
    bodies = [body.decode() for *_, body in server.requests]
    assert [mark % encoded("cat").decode() in body for body in bodies] == [True, True]
    assert not any("photos/" in body for body in bodies)


def test_a_judge_that_cannot_be_shown_a_file_never_passes_the_case(here):
    with loopback(lambda request: request.reply(SAID)) as server:
        deaf = rubric_judge(server, provider="anthropic")
        with pytest.raises(ConfigError, match=r"row 1: the judge 'ok' cannot be shown .*audio/wav"):
            evaluate(system=lambda _: "", dataset=photos(here, ".wav"), evaluators=[deaf])
        result = evaluate(
            system=lambda _: {"$file": "photos/dog.png"},
            dataset=photos(here),
            evaluators=[rubric_judge(server)],
        )
    assert [record["ok"] for record in result.records()] == [None] * 3
    assert not server.requests


def test_a_judge_whose_server_drops_the_image_can_say_so(here):
    blind = {"choices": [{"message": {"content": "UNSEEN_ATTACHMENT"}}]}
    with loopback(lambda request: request.reply(blind)) as server:
        suite = {"dataset": photos(here)[:1], "evaluators": [rubric_judge(server)]}
        assert evaluate(system=lambda _: "cat", **suite).records()[0]["ok"] is None
    assert len(server.requests) == 1


def test_a_prompt_asks_again_only_about_the_edited_image(here):
    choice = {"message": {"role": "assistant", "content": "cat"}, "finish_reason": "stop"}
    with loopback(lambda request: request.reply({"model": "m", "choices": [choice]})) as server:
        model = {"provider": "openai_compatible", "model": "m", "base_url": f"{server.url}/v1"}
        model |= {"api_key_env": "MOCK_JUDGE_KEY", "template": "{{ input.photo }}"}
        system = {"prompt": model, "replay": "always"}
        suite = {"dataset": photos(here), "evaluators": [ExactMatch(criterion="ok")]}
        evaluate(system=system, **suite)
        here.write("photos/dog.png", pixels("fox"))
        evaluate(system=system, **suite)
    assert "2 replayed" in here.call("inspect", "latest").out
    assert encoded("fox") in b"".join(body for *_, body in server.requests[3:])


def test_a_file_handed_to_a_child_process_counts_for_its_case_alone(project):
    app = """
    import subprocess, sys
    def answer(given):
        return subprocess.call([sys.executable, "-Sc", "", given["photo"].path])
    """
    project.set_up(app, photos(project), rules=[], system={"version": "1"}).cli("run")
    project.write("photos/dog.png", pixels("fox"))
    project.cli("run")
    assert project.inspect()["cache"]["execution_misses"] == 1


def test_a_pairwise_judge_is_shown_the_stored_image(here):
    tie = {"choices": [{"message": {"content": json.dumps({"rationale": "", "better": "tie"})}}]}
    with loopback(lambda request: request.reply(tie)) as server:
        evaluate_comparison(
            candidate_system=lambda _: "a cat",
            baseline_system=lambda _: "a dog",
            dataset=photos(here)[:1],
            evaluators=[rubric_judge(server) | {"type": "pairwise_judge"}],
            policy={"rules": [{"id": "r", "metric": "ok", "kind": "superiority"}]},
        )
    assert [encoded("cat") in body for *_, body in server.requests] == [True, True]
    assert here.store_bytes().count(encoded("cat")) == 1


def test_a_job_refuses_files(here):
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.workspace.client.submitting import prepared_job

    here.set_up(rows=photos(here), system={"http": {"url": "http://127.0.0.1:9/"}})
    refusal = pytest.raises(ConfigError, match=r"cases\.jsonl:1: a job cannot have files")
    with refusal, prepared_job(read_project(here.path / "oloproof.yaml"), Policy(), print):
        pass


def test_labellers_get_copies_of_the_files(here):
    with loopback(lambda request: request.reply(SAID)) as server:
        here.set_up(APP, photos(here)[:1], rules=[], evaluators=[rubric_judge(server)]).cli("run")
    here.call("labels", "export", "--criterion", "ok", "--sample", 1, "--out", "s.csv", expect=0)
    [copy] = (here.path / "s-files").iterdir()
    assert copy.read_text() == pixels("cat")
    assert f"s-files/{copy.name}" in (here.path / "s.csv").read_text("utf-8")
    asked = here.cli("review", "--criterion", "ok", "--by", "ana", input="q\n")
    assert "To see photos/cat.png, open " in asked.out
