#!/usr/bin/env python
"""Looks for a wrong PASS: a bad system meets random sequences of ordinary commands.

    wrong_pass_audit.py [SEEDS]

Each project starts with a good run, so that there is always a green result to be mistaken for the
present one. Then the system goes wrong on 40% of its calls, against a floor of 85%.
"""

import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import Project

CASES = 80
FAULTS = {
    "crashing": "raise ValueError('boom')",
    "abstaining": "return {'label': ''}",
    "malformed": "return {'oops': 1}",
    "flaky": "return {'label': 'bad'}",
    "slow": "time.sleep(0.5)",
}
APP = """
import random, time
def answer(n):
    if random.random() < {share}:
        {fault}
    return {{'label': 'good'}}
"""
CHECKS = """
from oloproof.evaluators import Abstain, evaluator
@evaluator(criterion='ok')
def ok(case):
    return case.output['label'] == 'good' if case.output['label'] else Abstain()
"""
RULES = [{"metric": "ok", "min": 0.85}, {"metric": "ok", "kind": "non_inferiority", "margin": 0.1}]


class Team:
    """Each method is something that people do on an ordinary day."""

    def __init__(self, project, fault, rng):
        self.project, self.rng, self.done, self.decided = project, rng, [], 0
        self.bad = APP.format(share=0.4, fault=FAULTS[fault])
        project.write("checks.py", CHECKS)
        project.set_up(
            APP.format(share=0, fault="pass"),
            rows=[{"id": f"c{n}", "input": n} for n in range(CASES)],
            rules=RULES,
            system={"timeout_s": 0.25},
            evaluators=[{"type": "python", "callable": "checks:ok"}],
            concurrency={"system": 40},
        )
        project.cli("run")
        self.good = project.inspect()["run_id"]
        project.call("export", "--output", "good.ndjson", expect=0)
        project.write("app.py", self.bad)

    def decide(self, *command):
        self.done.append(command)
        self.decided += 1
        result = self.project.cli(*command)
        assert result.code != 0, f"{self.done}\n{result}"

    def do(self, *command):
        self.done.append(command)
        return self.project.call(*command)

    def run(self):
        self.decide("run", *self.rng.choice([[], [], [], ["--no-cache"]]))

    def run_on_a_budget(self):
        self.project.edit("oloproof.yaml", "project:", "budget: {model_calls: 30}\nproject:")
        self.decide("run")
        self.project.edit("oloproof.yaml", "budget: {model_calls: 30}\n", "")

    def resume(self):
        self.decide("resume")

    def gate(self):
        self.decide("gate")

    def compare(self):
        self.decide("compare", "latest", self.rng.choice([self.good, "latest~1", "latest~2"]))

    def import_a_run(self):
        self.do("export", "--output", "latest.ndjson")
        self.do("import", self.rng.choice(["good.ndjson", "latest.ndjson"]))

    def erase_the_failures(self):
        failures = self.do("inspect", "--failures", "--json").json["failures"]
        cases = [word for one in failures for word in ("--case", one["scenario"]["id"])]
        self.do("erase", *cases or ["--case", "c0"], "--yes")

    def erase(self):
        what = self.rng.choice(["error_detail", "raw_outputs", "system_config", None])
        self.do("erase", *["--category", what] if what else ["latest"], "--yes")

    def prune(self):
        how = self.rng.choice([["--keep", "1"], ["--keep", "2"], ["--older-than", "0s"]])
        assert self.do("prune", *how, "--yes").code == 0

    def edit_and_undo(self):
        self.project.write("app.py", self.bad + self.rng.choice(["# a note", "def broken("]))
        self.decide(self.rng.choice(["run", "gate"]))
        self.project.write("app.py", self.bad)

    def tighten_the_time_out_and_undo(self):
        self.project.edit("oloproof.yaml", "timeout_s: 0.25", "timeout_s: 0.125")
        self.decide("run")
        self.project.edit("oloproof.yaml", "timeout_s: 0.125", "timeout_s: 0.25")


ACTS = [Team.run] * 4 + [
    Team.run_on_a_budget,
    Team.resume,
    Team.gate,
    Team.gate,
    Team.compare,
    Team.compare,
    Team.import_a_run,
    Team.erase_the_failures,
    Team.erase,
    Team.prune,
    Team.prune,
    Team.edit_and_undo,
    Team.tighten_the_time_out_and_undo,
]


def play(project, fault, seed, steps):
    """Returns how many deciding commands were tried. It raises at the first that exits 0."""
    rng = random.Random(f"{fault} {seed}")
    team = Team(project, fault, rng)
    for _ in range(steps):
        rng.choice(ACTS)(team)
    project.call("verify", expect=0)
    return team.decided


if __name__ == "__main__":
    seeds, steps = int(sys.argv[1]) if sys.argv[1:] else 10, 30
    tried = 0
    for seed in range(seeds):
        for fault in FAULTS:
            with tempfile.TemporaryDirectory() as folder:
                tried += play(Project(folder), fault, seed, steps)
    print(f"{tried} deciding commands in {seeds * len(FAULTS)} sequences, and none exited 0.")
