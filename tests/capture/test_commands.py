"""Recording and replay through the command line: at import, in other processes, staged, resumed."""

import pytest
from model_stand_in import Answer, usual_answer

APP = """
    import os

    def ask(text):
        import httpx

        body = {"model": "chat", "messages": [{"role": "user", "content": str(text)}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = httpx.post(url, json=body, timeout=None, verify=False).raise_for_status()
        return reply.json()["choices"][0]["message"]["content"]

    def answer(n):
        return ask(n).split()[0]
"""
ROWS = [{"id": f"c{n}", "input": f"q{n}", "expected": "good"} for n in range(6)]
RULES = [{"metric": "ok", "min": 0.1}]


def made(project):
    counts = project.inspect()["model_calls"]
    return counts["live"], counts["replayed"], counts["discarded"]


@pytest.mark.fresh_processes
def test_a_client_is_hooked_when_the_app_imports_it_and_never_imported_by_us(project, server):
    heavy = {"httpx", "oloproof.capture.tape"}
    app = f"import sys\ndef answer(n): return sorted({heavy} & set(sys.modules))"
    project.set_up(app, [{"input": 1, "expected": []}], []).cli("run", expect=0)
    assert project.metric()["estimate"] == 1
    project.set_up(APP + "    ask('warm up')\n", ROWS, RULES, {"replay": "always"})
    assert "6 live, 0 replayed, 1 outside any case" in project.cli("run", expect=0).out
    project.edit("app.py", "def answer", "# A comment.\ndef answer")
    server.reset()
    assert "0 live, 6 replayed, 1 to check" in project.cli("run", expect=0).out
    assert len(server.requests) == 2


def test_other_processes_record_replay_and_keep_their_time_outs(project, server):
    server.answer = lambda asked: Answer("good", hang="q3" in asked.text)
    project.set_up(APP, ROWS, RULES, {"replay": "always", "timeout_s": 4})
    project.cli("run", "--processes", 2, expect=0)
    assert made(project) == (6, 0, 0)
    assert project.inspect()["cost"]["lines"][0]["unreported"] == 1
    server.answer = usual_answer
    for number, where in enumerate((["--processes", 3], [])):
        project.edit("app.py", "def answer", f"# Edit {number}.\ndef answer")
        server.reset()
        assert "1 call(s) timed out" in project.cli("run", *where, expect=0).out
        assert made(project)[:2] == (0, 6) and len(server.requests) <= 2
    project.call("verify", expect=0)


def test_each_stage_of_a_staged_system_is_recorded_and_replayed(project, server):
    app = (
        APP
        + """
    from oloproof import Passage, Retrieval, rag_system

    @rag_system(name="bot", depth=1, top_k=1, index_version="1", replay="always")
    class Bot:
        def retrieve(self, question, depth):
            return Retrieval(depth=depth, candidates=[Passage(doc_id="d", text=ask(question))])

        def generate(self, question, context):
            return answer("Use " + context[0].text)
    """
    )
    project.set_up(app, ROWS, RULES, {"rag": {"object": "app:Bot"}}).cli("run", expect=0)
    [line] = project.inspect()["cost"]["lines"]
    assert (line["calls"], line["input_tokens"], line["output_tokens"]) == (12, *server.tokens)
    project.edit("app.py", "Use ", "Quote ")
    project.cli("run", expect=0)
    assert made(project) == (6, 6, 1)
    calls = project.inspect("latest", "--case", "c5")["calls"][0]
    assert [call["stage"] for call in calls if not call["discarded"]] == ["retrieve", "generate"]


def test_a_resumed_run_pays_for_no_call_twice(project, server):
    settings = {"concurrency": {"system": 1}, "budget": {"model_calls": 4}}
    project.set_up(APP, ROWS, RULES, {"replay": "always"}, **settings).cli("run")
    project.cli("resume", expect=0)
    assert len(server.requests) == 6
    for case in ("c0", "c5"):  # the first was inherited, and the last was not
        [[call]] = project.inspect("latest", "--case", case)["calls"]
        assert f"q{case[1]}" in call["request"]
    project.call("report", "--html", "r.html", "--include-content", expect=0)
    assert (project.path / "r.html").read_text("utf-8").count('"title":"Call 1"') == 6
    project.edit("app.py", "def answer", "# A comment.\ndef answer")
    project.cli("run", expect=0)
    assert made(project) == (0, 6, 1)
    assert (
        project.cli("run", "--estimate", "--json", expect=0).json["cost"]["lines"][0]["calls"] == 6
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"system": {"replay": "alway"}}, "always"),
        ({"system": {"replay": ["http://localhost:8080"]}}, "is no host"),
        ({"system": {"replay": "always", "http": {"url": "http://127.0.0.1:9"}}}, "Python system"),
        ({"pricing": "publishd"}, "published"),
    ],
)
def test_a_mistaken_setting_is_refused_with_its_line(project, settings, said):
    done = project.set_up(**settings).call("run", expect=2)
    assert "oloproof.yaml:" in done.err and said in done.err, done
