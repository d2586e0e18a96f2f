"""`init` writes a project that fits the function or the file that it is given."""

import pytest
import yaml

from harness import Project, loopback

LABELLED = "Text,Label\n" + "".join(f"q{n} {'ab'[n % 2]},{'ab'[n % 2]}\n" for n in range(6))


def config(project):
    return yaml.safe_load((project.path / "oloproof.yaml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("source", "data"),
    [
        ("def go(text, *, model='small'): return {'why': '', 'label': text[-1]}", LABELLED),
        ("def go(case): return case['q'] + case.get('r')", "id,q,r,answer\n1,a,b,ab\n"),
        ("async def go(q, context, n=1): return q + context", "question,context,gold\na,b,ab\n"),
    ],
)
def test_a_function_and_its_data_run_as_they_are(project, source, data):
    project.write("mine.py", source)
    project.write("data.csv", data)
    created = project.call("init", "--system", "mine:go", "--data", "data.csv", "--json").json
    assert "oloproof.yaml" in created["created"] and config(project)["concurrency"] == "auto"
    project.cli("run", expect=3)
    assert project.metric("correct")["estimate"] == 1


def test_a_spreadsheets_own_headers_are_mapped_or_asked_for(project):
    project.write("mine.py", "def go(text): return text[-1]")
    rows = "".join(f"{n % 2};{n};q{n} {'ab'[n % 2]};{'ab'[n % 2]};chat\n" for n in range(120))
    project.write("data.csv", "Customer ID;Ticket ID;Customer message;Team;Channel\n" + rows)
    init = "init", "--system", "mine:go", "--data", "data.csv"
    refusal = project.call(*init, expect=2).err
    assert "--expected" in refusal and "Team, Channel" in refusal
    said = " ".join(project.call(*init, "--expected", "Team", expect=0).out.split())
    assert "id: Ticket ID" in said and "input: Customer message" in said
    assert "margin: 0.1\n" in (project.path / "release.yaml").read_text("utf-8")
    project.cli("run", expect=0)
    assert project.metric("correct")["estimate"] == 1


def test_labelled_data_gets_a_prompt_that_lists_the_labels(project):
    project.write("data.csv", LABELLED.replace(",a\n", ",{{a\n"))
    project.call("init", "data.csv", expect=0)
    with loopback(lambda r: r.reply({"choices": [{"message": {"content": "B."}}]})) as server:
        project.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
        project.call("run")
    assert all(b"b, {{a" in request[3] for request in server.requests)
    assert project.metric("correct")["estimate"] == 0.5


def test_data_with_outputs_gets_a_recorded_system(project):
    project.write("log.jsonl", [{"query": "2+2", "reference": 4, "response": "4.0"}])
    project.call("init", "suite", "--data", "log.jsonl", expect=0)
    project.call("run", "--config", "suite", expect=3)
    assert Project(project.path / "suite").metric("correct")["estimate"] == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--system", "mine:og"), "mine.py has no 'og'"),
        (("--system", "mine:none"), "takes no argument"),
        (("--system", "mine:go", "--data", "one.csv"), "has no such column"),
        (("elsewhere", "--system", "mine:go"), "folder that holds it"),
        (("--data", "one.csv"), "right answers"),
        (("--data", "three.csv"), "Name one with --input"),
        (("--data", "three.csv", "--input", "Body", "--expected", "Teem"), "Is 'Team' meant"),
        (("--input", "question"), "Add --data"),
        (("--data", "gone.csv"), "gone.csv"),
    ],
)
def test_what_cannot_be_fitted_writes_nothing(project, arguments, said):
    project.write("mine.py", "def go(a, b): pass\ndef none(): pass\nraise SystemExit")
    project.write("one.csv", "question\nhi\n")
    project.write("three.csv", "Opened,Body,Team\nMonday,hi,a\n")
    assert said in " ".join(project.call("init", *arguments, expect=2).text.split())
    assert not list(project.path.rglob("*.yaml"))
