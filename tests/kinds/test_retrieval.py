import random

import ir_measures
import pytest
from ir_measures import AP, RR, P, R, Success, nDCG

from oloproof import ConfigError, current_case, evaluate, system
from oloproof.evaluators import MAP, MRR, NDCG, CitationValidity, HitRate, Precision, Recall


@system(records=["retrieval/v1", "context/v1", "citations/v1"])
def replaying(recorded):
    for kind, payload in recorded.items():
        current_case().artifact(kind, payload)


def passages(names):
    """`a#1` is chunk 1 of document a."""
    return [dict(zip(("doc_id", "chunk_id"), name.split("#"), strict=False)) for name in names]


def row(found, relevant, depth=10, id="q"):
    retrieval = {"depth": depth, "candidates": passages(found)}
    return {"id": id, "input": {"retrieval": retrieval}, "expected": {"relevant": relevant}}


def judged(evaluators, *rows):
    return evaluate(system=replaying, dataset=rows, evaluators=evaluators)


@pytest.mark.parametrize("seed", range(3))
def test_every_query_scores_as_in_ir_measures(project, seed):
    rng, documents = random.Random(seed), [f"d{n}" for n in range(15)]
    qrels, run, rows = {}, {}, []
    for query in map(str, range(60)):
        labelled = rng.sample(documents, rng.randint(1, 12))
        qrels[query] = {d: rng.randint(d == labelled[0], 3) for d in labelled}
        found = rng.sample(documents, rng.randint(1, 10))
        run[query] = {name: float(-place) for place, name in enumerate(found)}
        labels = [{"doc_id": name, "grade": grade} for name, grade in qrels[query].items()]
        rows.append(row(found, labels, id=query))
    twins = {HitRate: Success, Recall: R, Precision: P, MRR: RR, MAP: AP, NDCG: nDCG}
    measures = {theirs @ k: (ours, k) for ours, theirs in twins.items() for k in (1, 3, 10)}
    names = {measure: f"m{at}" for at, measure in enumerate(measures)}

    result = judged([ours(k, criterion=names[m]) for m, (ours, k) in measures.items()], *rows)

    records = {record["id"]: record for record in result.records()}
    theirs = list(ir_measures.iter_calc(list(measures), qrels, run))
    assert len(theirs) == len(rows) * len(measures)
    for one in theirs:
        assert float(records[one.query_id][names[one.measure]]) == pytest.approx(one.value), one


def test_a_repeat_earns_nothing_and_uses_its_place(project):
    case = row(["a#1", "a#2", "b#1"], passages(["a#2", "b#1"]))
    checks = [Precision(3), MAP(3), Recall(2), MRR(3, relevance_unit="chunk")]
    estimates = {m.metric: m.estimate for m in judged(checks, case).metrics}
    assert estimates == pytest.approx(
        {"precision_at_3": 2 / 3, "map_at_3": 5 / 6, "recall_at_2": 0.5, "mrr_at_3": 0.5}
    )


def test_shallow_retrieval_is_missing_and_empty_is_zero(project):
    wanted = passages("a")
    rows = row("a", wanted, 2, "shallow"), row("", wanted, id="empty"), row("a", [], id="bare")
    [metric] = judged([HitRate()], *rows).metrics
    assert (metric.estimate, metric.n_observed, metric.n_missing, metric.n_eligible) == (0, 1, 1, 2)


def test_huge_grades_do_not_overflow(project):
    labels = [{"doc_id": name, "grade": 1.7e308} for name in "abc"]
    assert judged([NDCG()], row("abc", labels)).metrics[0].estimate == 1


@pytest.mark.parametrize(
    ("check", "relevant", "words"),
    [
        (HitRate(), "a", "expected.relevant is malformed"),
        (HitRate(), [{"doc_id": 7.5}], "expected.relevant is malformed"),
        (HitRate(relevance_unit="chunk"), passages("a"), "needs a chunk_id"),
        (HitRate(0), passages("a"), "k"),
    ],
)
def test_bad_labels_and_settings_are_refused(project, check, relevant, words):
    with pytest.raises(ConfigError, match=words):
        judged([check], row("a", relevant))


def test_a_citation_must_name_something_in_the_context(project):
    context = {"items": passages(["a#1", "b"]), "dropped": [{"doc_id": "c", "reason": "top_k"}]}
    valid = {"a": True, "a#1 b": True, "a#2": False, "b#None": False, "c": False, "": True}
    rows = [
        {"id": f"_{ids}", "input": {"context": context, "citations": {"ids": ids.split()}}}
        for ids in valid
    ]
    records = judged([CitationValidity()], *rows).records()
    assert [record["citations_valid"] for record in records] == list(valid.values())
