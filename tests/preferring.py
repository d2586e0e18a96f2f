"""Two runs and a pairwise judge. An answer is a number, and people prefer the higher one."""

import json
from contextlib import contextmanager

from harness import loopback
from labelling import give, read
from provider_mocks import chat_judge, judge_server

SUPERIOR = {"metric": "ok", "kind": "superiority"}


def better(letter):
    return json.dumps({"rationale": "REASONING", "better": letter})


def higher(a, b):
    return "tie" if a == b else "AB"[a < b]


def fair(asked):
    return better(higher(asked.data["A"], asked.data["B"]))


def mostly_better(n):
    """The baseline always answers 500."""
    return 100 + n if n % 4 == 0 else 900 + n


class Duel:
    def __init__(self, project, system, model):
        self.project, self.system, self.model, self.call = project, system, model, project.call
        self.answer, self.judge, self.config = None, fair, {}

    def run(self, version, answer, cases=40, rule=SUPERIOR, **fields):
        """The system is a loopback server, so that it can run in this process."""
        self.answer = answer
        judge = chat_judge(self.model, "pairwise_judge", **{"rubric_text": "Higher.", **fields})
        system = {"http": {"url": self.system.url}, "version": version}
        self.project.set_up(
            rows=cases, rules=[rule], system=system, evaluators=[judge], **self.config
        )
        self.call("run", expect=0)
        return self.project.inspect()["run_id"]

    def both(self, answer=mostly_better, cases=40, **fields):
        self.baseline = self.run("old", lambda n: 500, cases, **fields)
        self.candidate = self.run("new", answer, cases, **fields)
        return self

    def prefer(self, *more, expect=0):
        return self.call("prefer", self.candidate, self.baseline, *more, expect=expect)

    def compare(self, *more, expect=None):
        return self.call("compare", self.candidate, self.baseline, "--json", *more, expect=expect)

    def reasons(self):
        return self.compare().json["gate"]["decisions"][0]["reasons"]

    def sheet(self, size, people=higher):
        path = self.project.path / "sheet.csv"
        path.unlink(missing_ok=True)
        self.call("labels", "export", self.candidate, "--sample", size, "--out", path, expect=0)
        return [
            row | {"better": people(int(row["output_A"]), int(row["output_B"]))}
            for row in read(path)
        ]

    def label(self, size, people=higher):
        give(self.project, self.sheet(size, people))


@contextmanager
def duelling(project):
    def respond(request):
        given = request.json["input"] if isinstance(request.json, dict) else request.json
        answer = duel.answer(given)
        request.reply(answer, 400 if answer is None else 200)

    with loopback(respond) as system, judge_server(lambda asked: duel.judge(asked)) as model:
        duel = Duel(project, system, model)
        yield duel
