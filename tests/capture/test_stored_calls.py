"""What the record of a model call holds, how large it is, and when it leaves the machine."""

import json
import os
import random
from itertools import combinations

import pytest
import verify_bundle
from model_stand_in import Answer

from harness import Project
from model_apps import ask, asking, client, counts, outputs, run, user
from oloproof.capture.repeats import parts_of
from oloproof_events.model_calls import CALL_CATEGORIES
from oloproof_events.vocabulary import Category

PROMPT = "PLANTED-PROMPT"


def prompting():
    api = client()
    return lambda question: ask(api, f"{PROMPT} {question}").split()[0]


def test_a_prompt_leaves_only_with_all_four_categories(server, project, tmp_path):
    app, path = prompting(), tmp_path / "run.ndjson"
    for result in (
        run(app),
        run(app),
    ):  # a replayed run names its source's content, and exports alone
        for kept in combinations(CALL_CATEGORIES, 3):
            others = set(Category) - set(CALL_CATEGORIES)
            assert PROMPT not in result.to_bundle(path, include=[*kept, *others]).read_text()
        assert verify_bundle.main(str(path)) == 0
        partial = tmp_path / "partial.ndjson"
        path.replace(partial)
        assert PROMPT in result.to_bundle(path, include=CALL_CATEGORIES).read_text()
        assert verify_bundle.main(str(path)) == 0
    other = Project(tmp_path / "other")
    other.call("import", partial, expect=0)
    assert PROMPT not in other.call("inspect", "--case", "c0", expect=0).out
    other.call("import", path, expect=0)
    assert PROMPT in other.call("inspect", "--case", "c0", expect=0).out
    other.call("verify", expect=0)


@pytest.mark.parametrize("category", CALL_CATEGORIES)
def test_erasing_any_of_the_four_erases_the_calls(server, project, category):
    app = prompting()
    run(app), run(app)
    project.call("erase", "--case", "c1", "--category", category, "--yes", expect=0)
    stored = project.store_bytes()
    assert f"{PROMPT} q1".encode() not in stored and f"{PROMPT} q0".encode() in stored
    project.call("verify", expect=0)
    project.call("erase", "--category", category, "--yes", expect=0)
    assert PROMPT.encode() not in project.store_bytes()
    project.call("verify", expect=0)


@pytest.mark.parametrize("stream", [False, True])
def test_keys_are_stored_nowhere_and_a_reply_that_leaks_one_is_not_replayed(
    server, project, stream
):
    key, ambient = f"written-in-the-code-{stream}-4711", os.environ["OPENAI_API_KEY"]
    api = client(api_key=key, default_headers={"X-Tenant": "PLANTED-HEADER"})
    server.answer = lambda asked: Answer(key if "q0" in asked.text else "good")

    def app(question):
        reply = api.chat.completions.create(
            model="chat", messages=user(f"{question} {key} {ambient}"), stream=stream
        )
        return len(list(reply))

    run(app)
    assert counts(run(app)) == (3, 0, 0), "or only the case that leaked would be drawn again"
    for secret in key[:12], key[12:], ambient, "PLANTED-HEADER":
        assert secret.encode() not in project.store_bytes()


def bundle_size(result, tmp_path):
    return result.to_bundle(tmp_path / "size.ndjson", include=list(Category)).stat().st_size


@pytest.mark.parametrize("shape", ["messages", "scratchpad"])
def test_an_agents_record_grows_with_its_steps(server, tmp_path, shape):
    api, words = client(), random.Random(1)

    def agent(steps):
        def app(question):
            notes = []
            for step in range(steps):
                notes.append(words.randbytes(500).hex())
                turns = notes if shape == "messages" else ["\n".join(notes)]
                messages = [
                    {"role": "system", "content": f"step {step}"},
                    *(user(t)[0] for t in turns),
                ]
                api.chat.completions.create(model="chat", messages=messages, temperature=0)

        return app

    short = bundle_size(run(agent(10), 1, replay="never"), tmp_path)
    server.reset()
    result = run(agent(50), 1, replay="never")
    assert bundle_size(result, tmp_path) < 5.2 * short
    stored = [json.loads(call.request) for call in result.model_calls(result.cases()[0])]
    assert stored == [request.body for request in server.requests]


def test_a_long_system_prompt_is_stored_once_and_outlives_no_erasure(server, project, tmp_path):
    api, rules = client(), random.Random(2).randbytes(10_000).hex()
    # A run also lists the files that this process has loaded, which depend on the tests before.
    plain = run(lambda q: ask(api, f"about {q}"), 20, concurrency={"system": 1})
    result = run(lambda q: ask(api, f"{rules} about {q}"), 20, concurrency={"system": 1})
    assert bundle_size(result, tmp_path) - bundle_size(plain, tmp_path) < 2 * len(rules)
    assert rules in result.model_calls(result.cases()[7])[0].request
    project.call("erase", "--case", "c0", "--yes", expect=0)
    assert "7" in project.call("inspect", "--case", "c7", expect=0).out.partition("     > ")[2]
    project.call("verify", expect=0)


def test_parts_always_join_to_the_text():
    draws = random.Random(3)
    for _ in range(300):
        blocks = [draws.choice(["é", "ab", "\n"]) * draws.randrange(60) + str(n) for n in range(12)]
        earlier, text = ("".join(draws.choices(blocks, k=draws.randrange(14))) for _ in "12")
        parts = parts_of(text, earlier)
        assert "".join(p if isinstance(p, str) else earlier[p[0] : p[1]] for p in parts) == text


def test_inspect_shows_the_calls(server, project):
    app = asking()
    first = run(app)
    assert outputs(run(app, concurrency={"system": 1})) == ["good"] * 3
    shown = project.call("inspect", "--case", "c0", expect=0).out
    assert (
        "1. chat (served by stand-in-1), OK" in shown and f"replayed from {first.run.id}" in shown
    )
    assert '"q0"' in shown and "< good " in shown and "it checked the served model" in shown
    document = project.inspect("latest", "--case", "c1")
    assert document["model_calls"]["replayed"] == 3
    assert json.loads(document["calls"][0][0]["request"])["messages"] == user("q1")
