"""Running small apps that call a model, through the SDK."""

import ssl

import httpx2
import openai

import oloproof
from oloproof.evaluators import ExactMatch

_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the certificates would take 20 ms
LOOKUP = {"name": "lookup", "parameters": {"type": "object"}}
TOKENS = [
    {"type": "quantile", "id": name, "source": name, "quantile": 0.5}
    for name in ("input_tokens", "cost_usd")
]


def client(kind=openai.OpenAI, **options):
    http = httpx2.AsyncClient if kind.__name__.startswith("Async") else httpx2.Client
    return kind(**{"max_retries": 0, "http_client": http(verify=_NO_TLS), **options})


def user(text):
    return [{"role": "user", "content": str(text)}]


def ask(api, text, **options):
    reply = api.chat.completions.create(model="chat", messages=user(text), **options)
    return reply.choices[0].message.content


def asking(**options):
    """An app that answers with the first word of the model's reply."""
    api = client(**options)
    return lambda question: ask(api, question).split()[0]


def run(app, cases=3, evaluators=None, **options):
    rows = cases
    if isinstance(cases, int):
        rows = [{"id": f"c{n}", "input": f"q{n}", "expected": "good"} for n in range(cases)]
    return oloproof.evaluate(
        system=app,
        dataset=rows,
        evaluators=evaluators or [ExactMatch(criterion="ok")],
        **{"replay": "always", **options},
    )


def executions(result):
    return [case.execution for case in result.cases()]


def outputs(result):
    """Each case's output, or the type of its error."""
    return [one.error.type if one.error else one.output for one in executions(result)]


def tokens(result):
    usages = [one.usage for one in executions(result)]
    return sum(one.input_tokens for one in usages), sum(one.output_tokens for one in usages)


def counts(result):
    """How many calls were live, replayed, and checks of the served model."""
    made = result.run.model_call_counts
    return made.live, made.replayed, made.discarded
