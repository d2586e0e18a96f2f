"""Writes Inspect AI logs to the current folder. It runs in the environment that holds Inspect."""

import shutil

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import (
    Score,
    accuracy,
    at_least,
    includes,
    match,
    mean,
    model_graded_qa,
    score_reducer,
    scorer,
)
from inspect_ai.solver import solver


@solver
def answering(crashes=False):
    """Sample n is right in the first n % 4 of its epochs."""

    async def solve(state, generate):
        if crashes and state.sample_id % 5 == 0:
            raise RuntimeError("the app crashed")
        right = state.epoch <= state.sample_id % 4
        state.output = ModelOutput.from_content("mock", "yes, I think" if right else "no")
        return state

    return solve


@scorer(metrics={"right": [accuracy()], "brevity": [mean()]})
def parts():
    async def score(state, target):
        text = state.output.completion
        value = {"right": "C" if "yes" in text else "I", "brevity": 1 / len(text), "note": "fine"}
        return Score(value=value)

    return score


@scorer(metrics=[accuracy()])
def partial():
    async def score(state, target):
        return Score(value="CPI"[(state.sample_id + state.epoch) % 3])

    return score


@score_reducer(name="first")
def first():
    return lambda scores: scores[0]


def grader(name):
    reply = ModelOutput.from_content(name, "GRADE: C")
    reply.usage = ModelUsage()  # Otherwise the mock downloads a tokenizer to count them.
    return get_model(f"mockllm/{name}", custom_outputs=[reply] * 99)


def write(file, scorers, *, crashes=False, epochs=None, **options):
    samples = [Sample(f"Question {n}?", target="yes", id=n) for n in range(1, 13)]
    task = Task(samples, solver=answering(crashes), scorer=scorers, epochs=epochs)
    form = file.rpartition(".")[2]
    (log,) = eval(task, model="mockllm/model", display="none", log_format=form, **options)
    shutil.move(log.location, file)


write("plain.eval", includes())
write("plain.json", includes())
write("crashes.json", includes(), crashes=True, fail_on_error=False)
write("stopped.json", includes(), crashes=True, max_samples=1)
write("limited.json", includes(), limit=5)
for location in ("begin", "end"):
    write(f"match-{location}.json", match(location=location))
for name in ("strict", "lenient"):
    write(f"grader-{name}.json", model_graded_qa(), model_roles={"grader": grader(name)})
write("parts.json", parts())
write("twice.json", [match(location="begin"), match(location="end")])
write("dict.json", {"starts": match(location="begin"), "holds": includes(), "split": parts()})
for reducer in ("mean", "at_least_3", "pass_at_2", "pass_k_2", "max", "median", "mode"):
    write(f"epochs-{reducer}.json", [includes(), partial()], epochs=Epochs(3, reducer))
write("epochs-several.eval", [includes(), parts()], epochs=Epochs(3, ["at_least_2", "mean"]))
write("epochs-half.json", partial(), epochs=Epochs(3, at_least(2, value=0.5)))
write("epochs-custom.json", includes(), epochs=Epochs(3, first()))
write("epochs-crashes.json", includes(), epochs=Epochs(3, "max"), crashes=True, fail_on_error=False)
