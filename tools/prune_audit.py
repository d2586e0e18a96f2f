#!/usr/bin/env python
"""Plays one random history in two stores, and keeps pruning one of them.

    tools/prune_audit.py [SEEDS]
    tools/prune_audit.py --runs 300

The system, its model and its judge answer by chance, but alike in both stores at each step. So a
result that differs between the two was drawn again, or came back, because of pruning.

With `--runs` it instead makes so many runs of a few projects, and holds the pruned file to twice
the size of one run's. It first kills `prune` on copies of each store, which must lose nothing.
"""

import argparse
import os
import random
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import httpx
from kill_audit import Project, kill, verified_runs
from model_stand_in import Answer, ModelStandIn
from tamper_audit import command

import oloproof
from oloproof.api.sdk import evaluating
from oloproof.evaluators import RubricJudge
from oloproof.store.project import ProjectStore
from oloproof.systems.building import from_object

CASES = 8
SUITES = [range(CASES)] * 3 + [range(4), range(4, CASES), range(2, 6), range(CASES + 2)]
POLICY = {
    "rules": [{"id": "floor", "metric": "ok", "min": 0.5}],
    "require_validated_evaluators": False,
}
WORDY_APP = """
import random

def answer(question):
    rng = random.Random(f"{edit} {{question}}")
    return " ".join(f"w{{rng.randrange(5000)}}" for _ in range(60))
"""


class Twins:
    def __init__(self, folder, server, client, rng, *, calls_a_model):
        self.folders = [Path(folder, name, "project") for name in ("whole", "pruned")]
        self.server, self.client, self.rng, self.calls_a_model = server, client, rng, calls_a_model
        self.step, self.done, self.compared, self.pruned = 0, [], 0, 0
        self.erased = set()
        """When a pass is erased, the whole store falls back on a result that had been replaced."""
        server.answer = self.reply
        for one in self.folders:
            one.mkdir(parents=True)

    def luck(self, about):
        return random.Random(f"{self.step} {about}").random() < 0.6

    def reply(self, prompted):
        text = prompted.body["messages"][0]["content"]
        passed = str(self.luck(text)).lower()
        return Answer(f'{{"rationale": "at step {self.step}", "pass": {passed}}}')

    def answer(self, question):
        if self.calls_a_model:
            body = {"model": "chat", "messages": [{"role": "user", "content": question}]}
            reply = self.client.post(f"{self.server.url}/v1/chat/completions", json=body)
            return question + reply.json()["choices"][0]["message"]["content"]
        if not (self.luck(question) or self.luck("crash" + question)):
            raise ValueError(f"at step {self.step}")
        return f"{question} at step {self.step}"

    def run(self, version="1"):
        cases, rubric = self.rng.choice(SUITES), self.rng.choice(["Kind?", "Kind?", "Brief?"])
        cache = self.rng.random() < 0.75
        self.step += 1
        self.done.append((version, cases, rubric, cache))
        (ours, history), (theirs, their_history) = (
            self.run_in(folder, version, cases, rubric, cache) for folder in self.folders
        )
        ours, theirs = ([r for r in both if r[0] not in self.erased] for both in (ours, theirs))
        assert ours == theirs, (self.done, ours, theirs)
        sizes, their_sizes = ({look.cases for look in h.looks} for h in (history, their_history))
        assert sizes <= their_sizes or self.erased, (
            self.done,
            f"looks at {sizes}, and at {their_sizes}",
        )
        self.compared += len(ours)

    def run_in(self, folder, version, cases, rubric, cache):
        judge = RubricJudge(
            criterion="ok",
            rubric_text=rubric,
            provider="openai_compatible",
            model="judge",
            base_url=f"{self.server.url}/v1",
        )
        with chdir(folder):
            result = oloproof.evaluate(
                system=oloproof.system(name="bot", version=version)(lambda q: self.answer(q)),
                dataset=[{"id": f"c{n}", "input": f"{version}q{n}"} for n in cases],
                evaluators=[judge],
                policy=POLICY,
                cache=cache,
                replay="always",
            )
        with ProjectStore.of(folder) as store:
            history = store.fold(result.run.id).history
        return [
            (c.scenario.id, c.execution.output, c.execution.error, c.judgments)
            for c in result.cases()
        ], history

    def try_another_system(self):
        self.run(f"other {self.step}")
        self.run()

    def erase(self):
        case = f"c{self.rng.randrange(CASES)}"
        self.done.append(("erase", case))
        self.erased.add(case)
        for folder in self.folders:
            with chdir(folder):
                command("erase", "--case", case, "--category", "raw_outputs", "--yes")

    def prune(self):
        self.done.append("prune")
        with chdir(self.folders[1]):
            self.pruned += len(oloproof.prune(keep=1).runs)
            code, text = command("verify")
            assert code == 0, (self.done, text)


def trusting_version(*arguments, **options):
    """So that a run without the cache stores reusable outputs, as `run --no-cache` does."""
    return from_object(*arguments, **options | {"trusts_version": True})


def play(seed, steps):
    """The numbers of results compared and of runs pruned. It raises at the first difference."""
    rng = random.Random(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelStandIn() as server,
        patch.object(evaluating, "from_object", trusting_version),
        httpx.Client(trust_env=False, verify=False) as client,
    ):
        twins = Twins(folder, server, client, rng, calls_a_model=seed % 2)
        twins.run()
        acts = [twins.run] * 6 + [twins.prune] * 4 + [twins.try_another_system, twins.erase]
        for _ in range(steps):
            rng.choice(acts)()
    return twins.compared, twins.pruned


def shrink(folder, runs, cases, edited_every):
    """Each answer is 60 random words, so that it compresses no better than prose."""
    project, prune = Project(Path(folder, "project")), ("prune", "--keep", 1, "--yes")
    file = project.path / ".oloproof" / "store.sqlite"
    rows = [{"id": f"c{n}", "input": f"Question {n}?", "expected": "w"} for n in range(cases)]
    for number in range(runs):
        app = WORDY_APP.format(edit=number // edited_every)
        project.set_up(app, rows, evaluators=[{"type": "contains", "criterion": "ok"}])
        project.cli("run", expect=0)
        if not number:
            one = file.stat().st_size
    grown, head, left = file.stat().st_size, project.inspect()["head"], []
    for delay in 0, 0.002, 0.01, 0.05:
        copy = Project(shutil.copytree(project.path, Path(folder, "copy")))
        log = copy.path / ".oloproof" / "store.sqlite-wal"
        kill(copy, prune, lambda log=log: log.exists() and log.stat().st_size, delay)
        left.append(len(verified_runs(copy)))
        assert left[-1] in (1, runs) and copy.inspect()["head"] == head
        assert f"{cases} hit/0 miss" in copy.cli("run", expect=0).out
        shutil.rmtree(copy.path)
    project.cli(*prune, expect=0)
    pruned = file.stat().st_size
    assert len(verified_runs(project)) == 1
    assert f"{cases} hit/0 miss" in project.cli("run", expect=0).out
    print(
        f"{cases} cases, edited every {edited_every} run(s): one run {one:,} bytes, {runs} runs "
        f"{grown:,}, pruned {pruned:,} ({pruned / one:.2f} times one). Runs left by kills: {left}",
        flush=True,
    )
    return pruned <= 2 * one


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", type=int, nargs="?", default=40)
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    if runs := options.runs:
        small = []
        for cases, edited_every in (18, runs), (18, 1), (500, runs), (500, 10):
            with tempfile.TemporaryDirectory() as folder:
                small.append(shrink(folder, runs, cases, edited_every))
        return not all(small)
    played = [play(seed, 30) for seed in range(options.seeds)]
    compared, pruned = map(sum, zip(*played, strict=True))
    print(f"{compared} results in {len(played)} histories, {pruned} runs pruned: none differed.")
    return False


if __name__ == "__main__":
    raise SystemExit(main())
