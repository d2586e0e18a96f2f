"""One generated project for each kind of system, evaluator family, interval method and reader."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

WORDS = [
    "ticket",
    "parcel",
    "invoice",
    "late",
    "broken",
    "card",
    "address",
    "please",
    "when",
    "why",
]

APP = """
import oloproof as op

def reply(case):
    n = len(case["text"])
    return {"answer": "About: " + case["text"], "label": str(n % 7), "score": n % 97 / 97}

@op.system(name="bench", version="1")
def answer(case):
    return reply(case)

def candidate(case):
    return reply(case) | ({"label": "3"} if len(case["text"]) % 23 == 0 else {})

@op.system(name="bench", version="1")
async def awaited(case):
    return reply(case)

@op.system(name="bench", version="1")
def spending(case):
    op.current_case().usage(input_tokens=len(case["text"]), cost_usd=len(case["text"]) / 1e4)
    return reply(case)

@op.system(name="bench", version="1", records=["agent_trajectory/v1"])
def agent(case):
    tools = enumerate(case["text"].split()[:4], 1)
    steps = [{"index": at, "kind": "tool_call", "tool_name": tool} for at, tool in tools]
    op.current_case().agent_trajectory({"steps": steps})
    return reply(case)

@op.rag_system(name="bench", version="1", depth=5, top_k=3, index_version="1")
class Staged:
    def retrieve(self, case, depth):
        words = case["text"].split()[:depth]
        return {"depth": depth, "candidates": [{"doc_id": w, "text": w * 9} for w in words]}

    def generate(self, case, context):
        return reply(case) | {"citations": [context[0].doc_id]}

def bulky(case):
    return reply(case) | {"answer": (case["text"] * 9000)[:100_000]}

def heavy(case):
    sum(n * n for n in range(200_000))
    return reply(case)

def length(case):
    return len(case.output["answer"]) % 101 / 100
"""


def row(n, rng):
    text = " ".join(rng.choices(WORDS, k=rng.randint(4, 30))) + f" {n}"
    label = str(len(text) % 7 if rng.random() < 0.9 else rng.randrange(7))
    return {"id": f"c{n}", "input": {"text": text}, "expected": {"label": label}}


def with_(**more):
    def make(n, rng):
        made = row(n, rng)
        return made | {key: value(n, rng) for key, value in more.items()}

    return make


def jsonl(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(one) + "\n" for one in rows)


def table(path, rows):
    with path.open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "input.text", "expected.label"])
        sheet.writerows([r["id"], r["input"]["text"], r["expected"]["label"]] for r in rows)


LABEL = {"type": "exact_match", "criterion": "label", "field": "label"}
CHECKS = [
    LABEL,
    {"type": "json_schema", "criterion": "shape", "schema": {"required": ["answer", "label"]}},
    {
        "type": "regex",
        "criterion": "clean",
        "field": "answer",
        "pattern": "@",
        "pass_if": "no_match",
    },
]
RULES = [
    {"id": "floor", "metric": "label", "min": 0.1},
    {"id": "hold", "metric": "label", "kind": "non_inferiority", "margin": 0.05},
]


@dataclass(frozen=True)
class Feature:
    config: dict = field(default_factory=lambda: {"evaluators": CHECKS})
    system: dict = field(default_factory=lambda: {"callable": "app:answer"})
    policy: dict = field(default_factory=lambda: {"rules": RULES})
    row: Callable = row
    dataset: str = "cases.jsonl"
    write: Callable = jsonl
    app: str = APP
    share: int = 1
    """It runs on this fraction of the cases, since each is a round trip."""


def measuring(*evaluators, system="answer", row=row, share=1, **config):
    config["evaluators"] = [LABEL, *evaluators]
    target = (
        {"rag": {"object": "app:Staged"}} if system == "Staged" else {"callable": f"app:{system}"}
    )
    return Feature(config, target, row=row, share=share)


JUDGE = {
    "criterion": "fine",
    "provider": "openai_compatible",
    "model": "judge",
    "base_url": "URL/v1",
}
PLAIN = Feature()
FEATURES = {
    "callable, text checks": PLAIN,
    "async callable": measuring(system="awaited"),
    "HTTP system": replace(PLAIN, system={"http": {"url": "URL"}}, share=10),
    "staged RAG": measuring(
        *({"type": kind, "k": 5} for kind in ("hit_rate", "recall", "mrr", "ndcg")),
        {"type": "citation_validity"},
        system="Staged",
        row=with_(
            expected=lambda n, rng: {"label": "3", "relevant": [{"doc_id": rng.choice(WORDS)}]}
        ),
        slices=["relevant_position"],
    ),
    "agent": measuring(
        {"type": "agent_no_tool_loop"},
        {"type": "agent_tool_sequence"},
        system="agent",
        row=with_(expected=lambda n, rng: {"label": "3", "tools": rng.choices(WORDS, k=4)}),
        slices=["first_tool"],
    ),
    "predictive, ranking": measuring(
        *(
            {"type": f"predictive_{kind}", "criterion": kind}
            for kind in ("recall", "brier", "ranking")
        ),
        predictive={"positive": "3"},
    ),
    "custom score, mean": measuring(
        {"type": "python", "callable": "app:length", "criterion": "length"}
        | {"value_type": "score", "score_range": [0, 1]}
    ),
    "quantiles": measuring(
        system="spending",
        metrics=[
            {"id": source, "type": "quantile", "source": source, "quantile": 0.9}
            for source in ("latency_ms", "input_tokens", "cost_usd")
        ],
    ),
    "replicates": measuring(replicates=3),
    "slices": measuring(
        row=with_(metadata=lambda n, rng: {"k": rng.randrange(50)}), slices=["metadata.k"]
    ),
    "groups": measuring(row=with_(group_id=lambda n, rng: n // 5)),
    "early stopping": replace(
        PLAIN,
        policy={"early_stopping": True, "rules": [{"id": "near", "metric": "label", "min": 0.914}]},
    ),
    "rubric judge": measuring(
        {"type": "rubric_judge", "rubric_text": "Polite.", **JUDGE}, share=10
    ),
    "probability judge": measuring(
        {"type": "probability_judge", "question": "Polite?", "form": "yes_no", **JUDGE}
        | {"min_probability": 0.5},
        share=10,
    ),
    "CSV dataset": replace(PLAIN, dataset="cases.csv", write=table),
    "JSON dataset": replace(
        PLAIN,
        dataset="cases.json",
        write=lambda path, rows: path.write_text(json.dumps(list(rows))),
    ),
}


MODEL_APP = """
import pathlib, time
from openai import OpenAI
from oloproof.capture.scope import OWN_WORK, current_scope

client = OpenAI(base_url="URL/v1", api_key="sk-benchmark-0123456789")
starts = []

def recorded(case):
    starts.append(time.perf_counter())
    if len(starts) % 50 == 0:  # the first cases, which import the client's modules, are left out
        each_ms = (starts[-1] - starts[10]) / (len(starts) - 11) * 1000
        pathlib.Path("ms.txt").write_text(str(each_ms))
    messages = [{"role": "system", "content": "Be brief and kind. " * 20}]
    messages.append({"role": "user", "content": case["text"]})
    reply = client.chat.completions.create(model="chat", messages=messages)
    return {"label": reply.choices[0].message.content}

def unrecorded(case):
    current_scope.set(OWN_WORK)
    return recorded(case)
"""


def calling_a_model(function):
    config = {"evaluators": [LABEL], "concurrency": {"system": 1}}
    return Feature(config, {"callable": f"app:{function}"}, app=MODEL_APP)
