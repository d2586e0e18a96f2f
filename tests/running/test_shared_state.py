"""Systems that run in one process, and what the app keeps between their calls."""

import json
import re
import sys
import textwrap

import pytest

GLOBAL = """
model = None

def load(skill):
    global model
    if model is None:
        model = {"skill": skill}
    return model
"""
LEAKS = {
    "global": GLOBAL,
    "class": """
        class Model:
            only = None

            @classmethod
            def get(cls, skill):
                cls.only = cls.only or {"skill": skill}
                return cls.only

        def load(skill):
            return Model.get(skill)
        """,
    "closure": """
        def once(function):
            made = None
            def call(*args):
                nonlocal made
                if made is None:
                    made = function(*args)
                return made
            return call

        @once
        def load(skill):
            return {"skill": skill}
        """,
    "dict": """
        held = {}

        def load(skill):
            return held.setdefault("model", {"skill": skill})
        """,
    "library": """
        import decimal
        ready = False

        def load(skill):
            global ready
            if not ready:
                decimal.DefaultContext.prec = skill
                ready = True
            return {"skill": decimal.DefaultContext.prec}
        """,
    "singleton": """
        class Model:
            only = None

            def __new__(cls):
                if cls.only is None:
                    cls.only = super().__new__(cls)
                return cls.only

            def load(self, skill):
                if not hasattr(self, "weights"):
                    self.weights = {"skill": skill}
                return self.weights

        def load(skill):
            return Model().load(skill)
        """,
    "function attribute": """
        def load(skill):
            if not hasattr(load, "model"):
                load.model = {"skill": skill}
            return load.model
        """,
    "default argument": """
        def load(skill, held=[]):
            if not held:
                held.append({"skill": skill})
            return held[0]
        """,
    "namespace": """
        from types import SimpleNamespace
        state = SimpleNamespace(model=None)

        def load(skill):
            state.model = state.model or {"skill": skill}
            return state.model
        """,
    "slot": """
        state = {"model": None, "calls": 0}

        def load(skill):
            state["calls"] += 1
            if state["model"] is None:
                state["model"] = {"skill": skill}
            return state["model"]
        """,
    "cached, by a variable": """
        import functools, os

        @functools.cache
        def model():
            return {"skill": int(os.environ["SKILL"])}

        def load(skill):
            os.environ["SKILL"] = str(skill)
            return model()
        """,
    "by another global": """
        chosen, held = 0, None

        def build():
            return {"skill": chosen}

        def model():
            global held
            if held is None:
                held = build()
            return held

        def load(skill):
            global chosen
            chosen = skill
            return model()
        """,
    "by a context variable": """
        from contextvars import ContextVar
        chosen, held = ContextVar("skill"), None

        def model():
            global held
            held = held or {"skill": chosen.get()}
            return held

        def load(skill):
            chosen.set(skill)
            return model()
        """,
    "set in two places": """
        model = None

        def small():
            global model
            model = model or {"skill": 100}
            return model

        def large():
            global model
            model = model or {"skill": 200}
            return model

        def load(skill):
            return small() if skill == 100 else large()
        """,
    "left switched on": """
        small = None

        def shrink():
            global small
            small = small or {"skill": 100}

        def load(skill):
            if skill == 100:
                shrink()
            return small or {"skill": 200}
        """,
    "through a local": """
        model = None

        def load(skill):
            global model
            options = {}
            options["skill"] = skill
            if model is None:
                model = dict(options)
            return model
        """,
    "cached, by a variable that only one sets": """
        import functools, os

        @functools.cache
        def model():
            return {"skill": int(os.environ.get("SKILL", 200))}

        def load(skill):
            if skill == 100:
                os.environ["SKILL"] = "100"
            return model()
        """,
    "cached, under a patch": """
        import functools, os
        from unittest import mock

        @functools.cache
        def model():
            return {"skill": int(os.environ["SKILL"])}

        def load(skill):
            with mock.patch.dict(os.environ, SKILL=str(skill)):
                return model()
        """,
    "a number": """
        SKILL = 200

        def load(skill):
            global SKILL
            if skill == 100:
                SKILL = 100
            return {"skill": SKILL}
        """,
    "a number among defaults": """
        DEFAULTS = {"skill": 200}

        def load(skill):
            DEFAULTS.update({"skill": 100} if skill == 100 else {})
            return dict(**DEFAULTS)
        """,
    "in a cached object": """
        import functools

        class Service:
            __slots__ = ("model",)

        @functools.cache
        def service():
            return Service()

        def load(skill):
            if getattr(service(), "model", None) is None:
                service().model = {"skill": skill}
            return service().model
        """,
    "private to a pydantic model": """
        import pydantic

        class Service(pydantic.BaseModel):
            _model: dict | None = None

        service = Service()

        def load(skill):
            service._model = service._model or {"skill": skill}
            return service._model
        """,
    "in a nested dict": """
        state = {"models": {}}

        def load(skill):
            return state["models"].setdefault("main", {"skill": skill})
        """,
    "under a part of its key": """
        from types import SimpleNamespace
        models = {}

        def get(settings):
            if settings.name not in models:
                models[settings.name] = {"skill": settings.skill}
            return models[settings.name]

        def load(skill):
            return get(SimpleNamespace(name="main", skill=skill))
        """,
    "imported late": """
        def load(skill):
            import models
            return models.load(skill)
        """,
}
LAZY = {
    "with a key that is read first": """
        import os
        client = None

        def load(skill):
            global client
            key = os.environ.get("KEY")
            if client is None:
                client = [key]
            return client and {"skill": skill}
        """,
    "of the app's own class": """
        import dataclasses

        @dataclasses.dataclass
        class Settings:
            depth: int = 3

        class Retriever:
            def __init__(self, path):
                self.path = path
                self.settings = Settings()

            def search(self):
                return self.path, self.settings.depth

        held = None

        def load(skill):
            global held
            if held is None:
                held = Retriever("index")
            return held.search() and {"skill": skill}
        """,
    "in two classes": """
        class Search:
            _client = None

            def client(self):
                if self._client is None:
                    self._client = object()
                return self._client

        class Chat:
            _client = None

            def connect(self):
                self._client = self._client or object()
                return self._client

        search, chat = Search(), Chat()

        def load(skill):
            return search.client() and chat.connect() and {"skill": skill}
        """,
    "with a fallback": """
        client = None

        def connect():
            global client
            if client is None:
                try:
                    client = open("absent")
                except OSError:
                    client = object()
            return client

        def load(skill):
            return connect() and {"skill": skill}
        """,
    "by a loader": """
        index = None

        def read_index():
            global index
            index = [1]

        def load(skill):
            if index is None:
                read_index()
            return index and {"skill": skill}
        """,
    "under its whole key": """
        vectors = {}

        def embed(text):
            if text not in vectors:
                vectors[text] = [len(text)]
            return vectors[text]

        def load(skill):
            return embed(str(skill > 0)) and {"skill": skill}
        """,
    "a token that expires": """
        import time
        token, expires = None, 0

        def fresh_token():
            global token, expires
            if time.time() > expires:
                token, expires = "token", time.time() + 3600
            return token

        def load(skill):
            return fresh_token() and {"skill": skill}
        """,
    "the largest so far": """
        largest = 0

        def load(skill):
            global largest
            largest = max(largest, skill)
            return {"skill": skill}
        """,
    "a setting that each call sets": """
        SETTINGS = {"is_on": False, "depth": 0}

        def load(skill):
            SETTINGS["depth"] = min(skill, 5)
            return SETTINGS["depth"] and {"skill": skill}
        """,
    "in place": """
        client = None

        def load(skill):
            global client
            client = client or object()
            return {"skill": skill}
        """,
    "by a getter": """
        import os, threading
        PATH, held, lock = "index", None, threading.Lock()

        def index(path, key=None):
            global held
            with lock:
                if held is None:
                    key = key or os.environ.get("KEY")
                    held = [path, key]
            return held

        def load(skill):
            return index(PATH) and {"skill": skill}
        """,
    "behind a flag": """
        ready, table = False, None

        def prepare():
            global ready, table
            if ready:
                return
            rows = [1]
            table, ready = rows, True

        def load(skill):
            prepare()
            return table and {"skill": skill}
        """,
    "by functools": """
        import functools

        class Service:
            @functools.cached_property
            def client(self):
                return object()

        @functools.cache
        def service():
            return shared

        shared = Service()

        def load(skill):
            return service().client and {"skill": skill}
        """,
    "on each object": """
        class Model:
            def __init__(self, skill):
                self.skill = skill
                self.weights = None

            def load(self):
                if self.weights is None:
                    self.weights = {"skill": self.skill}
                return self.weights

        small, large = Model(200), Model(300)

        def load(skill):
            return (small if skill == 200 else large).load()
        """,
    "import": """
        def load(skill):
            global fractions
            import fractions
            return {"skill": fractions.Fraction(skill)}
        """,
    "notes of the calls": """
        seen, last = set(), None

        def load(skill):
            global last
            last = "called"
            seen.add(1)
            return {"skill": skill}
        """,
    "beside a proxy": """
        class Proxy:
            def __call__(self): ...

            def __getattribute__(self, name):
                raise RuntimeError("outside a request")

        request, client = Proxy(), None

        def load(skill):
            global client
            client = client or object()
            return {"skill": skill} or request
        """,
}
HARMLESS = {
    "lazy client": LAZY["in place"],
    "keyed": """
        models = {}

        def load(skill):
            return models.setdefault(skill, {"skill": skill})
        """,
    "reloaded": """
        model = None

        def load(skill):
            global model
            if model is None or model["skill"] != skill:
                model = {"skill": skill}
            return model
        """,
    "cached": """
        from functools import cache

        @cache
        def load(skill):
            return {"skill": skill}
        """,
}
ANSWER = """
def answer(n, *, skill):
    return n if n < load(skill)["skill"] else -1
"""
COMPARE = """
import oloproof
from oloproof.evaluators import ExactMatch

def candidate(n):
    return answer(n, skill=100)

def baseline(n):
    return answer(n, skill=200)

def compare():
    rule = {"id": "kept", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}
    try:
        return oloproof.evaluate_comparison(
            candidate_system=candidate,
            baseline_system=baseline,
            dataset=[{"id": str(n), "input": n, "expected": n} for n in range(200)],
            evaluators=[ExactMatch(criterion="ok")],
            policy={"rules": [rule]},
        ).gate.exit_code
    except oloproof.ConfigError as error:
        return error
"""


def sweep_of(project, app):
    app = textwrap.dedent(app) + ANSWER
    return project.set_up(app, 30, system={"params": {"skill": 3}}, variants={"skill": [3, 30]})


def estimates(done):
    board = json.loads(done.out.splitlines()[-1])
    return {v["params"]["skill"]: v["metrics"][0]["estimate"] for v in board["variants"]}


def compared(project, app, then="print(compare())"):
    project.write("check.py", textwrap.dedent(app) + ANSWER + COMPARE + then)
    return project.cli("check.py", program=sys.executable, expect=0).out.splitlines()


@pytest.mark.parametrize("name", LEAKS)
def test_a_candidate_whose_model_answered_for_the_baseline_is_not_released(project, name):
    project.write("models.py", GLOBAL)
    first, second = compared(project, LEAKS[name], "print(compare()); print(compare())")
    assert (
        re.match(r"The app keeps (__main__|models|os)\.", first) and "nothing is decided" in first
    )
    assert "nothing is decided" in second


def test_the_runs_of_a_refused_comparison_release_nothing_afterwards(project):
    compared(project, GLOBAL)
    project.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.1})
    one, other = (run["run_id"] for run in project.call("runs", "--json").json)
    said = project.call("compare", one, other, expect=5).text
    assert "Mend the error that stopped it" in said and "oloproof resume" not in said
    assert "An error stopped" in project.call("baseline", "set", other, expect=2).text
    project.policy({"metric": "ok", "min": 0.1})
    project.call("gate", one, expect=5)
    project.call("verify", expect=0)


def test_that_is_seen_though_their_answers_differ(project):
    then = "def baseline(n): return answer(n, skill=200) if n else -2\nprint(compare())"
    assert "set it from its own arguments" in compared(project, GLOBAL, then)[0]


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_not_depend_on_the_system_or_is_keyed_may_be_shared(project, name):
    assert compared(project, HARMLESS[name]) == ["1"]


@pytest.mark.parametrize("name", LAZY)
def test_what_is_made_alike_for_any_caller_stops_no_systems_that_answer_alike(project, name):
    then = "def candidate(n): return answer(n, skill=300)\nprint(compare())"
    assert compared(project, LAZY[name], then) == ["0"]


def test_systems_that_close_over_one_object_share_it(project):
    then = """
def systems():
    from types import SimpleNamespace
    service = SimpleNamespace(model=None)

    def ask(n, skill):
        if service.model is None:
            service.model = {"skill": skill}
        return n if n < service.model["skill"] else -1

    return lambda n: ask(n, 100), lambda n: ask(n, 200)

candidate, baseline = systems()
print(compare())
"""
    assert "nothing is decided" in compared(project, "", then)[0]


def test_a_dicts_keys_are_never_printed(project):
    app = """
    models = {"secret_key": None}

    def load(skill):
        [key] = models
        models[key] = models[key] or {"skill": skill}
        return models[key]
    """
    [said] = compared(project, app)
    assert "The app keeps __main__.models between" in said and "secret_key" not in said


def test_an_evaluator_may_keep_a_model_of_its_own(project):
    then = """
from oloproof.evaluators import evaluator
grader = None

@evaluator(criterion="ok")
def graded(case):
    global grader
    grader = grader or {"expected": True}
    return case.output == case.expected

ExactMatch = lambda criterion: graded
def candidate(n): return answer(n, skill=300)
print(compare())
"""
    assert compared(project, HARMLESS["cached"], then) == ["0"]


@pytest.mark.parametrize(("app", "said"), [(LAZY["by a getter"], "0"), (GLOBAL, "is decided")])
def test_the_stages_of_a_rag_system_are_read_as_a_function_is(project, app, said):
    then = """
@oloproof.rag_system(name="rag", depth=1, top_k=1)
class Rag:
    def __init__(self, skill):
        self.skill = skill

    def retrieve(self, n, depth):
        return oloproof.Retrieval(query="q", depth=depth, candidates=())

    def generate(self, n, context):
        return answer(n, skill=self.skill)

candidate, baseline = Rag(300), Rag(200)
print(compare())
"""
    assert said in compared(project, app, then)[0]


def test_a_candidate_may_keep_what_the_baseline_never_uses(project):
    then = "def baseline(n): return n if n < 100 else -1\nprint(compare())"
    assert compared(project, GLOBAL, then) == ["0"]


def test_two_copies_of_an_app_share_nothing(project):
    for name in "new", "old":
        project.write(f"{name}.py", GLOBAL + ANSWER)
    then = """
import new, old
candidate = lambda n: new.answer(n, skill=100)
baseline = lambda n: old.answer(n, skill=200)
print(compare())
"""
    assert compared(project, "", then) == ["1"]


def test_a_model_that_is_loaded_again_when_it_changes_stops_no_sweep(project):
    app = textwrap.dedent(HARMLESS["reloaded"]) + ANSWER.replace("skill):", "skill, cut):")
    app = app.replace("if n <", "if cut <= n <")
    for skills in [3, 30], [3, 30, 9]:
        project.set_up(app, 30, variants={"skill": skills, "cut": [0, 1]}).cli("sweep", expect=0)
    project.set_up(app, 30, variants=[{"skill": n, "cut": 0} for n in (3, 30, 5)])
    assert estimates(project.cli("sweep", "--json", expect=0))[5] == pytest.approx(5 / 30)


@pytest.mark.parametrize("name", ["global", "dict"])
def test_variants_that_answered_for_each_other_are_not_ranked(project, name):
    sweep_of(project, LEAKS[name])
    for _ in range(2):
        assert "The app keeps app." in project.cli("sweep", expect=2).err
    assert "ranks nothing" in project.call("sweep", "--show", "latest", expect=2).text


def test_a_variants_outputs_pass_no_run_and_no_sweep_in_processes(project):
    unseen = """
    import os

    def load(skill):
        return vars(os).setdefault("model", {"skill": skill})
    """
    sweep_of(project, unseen).cli("sweep", expect=0)
    assert "30 miss: it was drawn in a sweep" in project.cli("run", "--set", "skill=30").out
    for options in (), ("--race", "--no-cache"):
        done = project.cli("sweep", "--json", "--processes", 1, *options, expect=0)
        assert estimates(done)[30] == 1 and estimates(done)[3] < 0.3


def test_a_lazy_client_stops_no_sweep(project):
    done = sweep_of(project, HARMLESS["lazy client"]).cli("sweep", "--json", expect=0)
    assert estimates(done) == {3: 0.1, 30: 1}
    assert "The app keeps" not in done.text


def test_what_may_depend_on_the_variant_is_named_once_when_their_answers_differ(project):
    app = """
    seen = []

    def load(skill):
        if not seen:
            seen.append(skill)
        return {"skill": skill}
    """
    done = sweep_of(project, app).cli("sweep", expect=0)
    assert done.text.count("The app keeps app.seen between calls") == 1
