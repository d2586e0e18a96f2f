import random
import re
import subprocess
import sys

import pytest
from sklearn import metrics as sk

from harness import ROOT, SHARED, needs_shared
from oloproof import ConfigError, current_case, evaluate
from oloproof.evaluators import (
    AbsoluteError,
    Brier,
    ExactMatch,
    LogLoss,
    PredictiveCorrect,
    PredictivePrecision,
    PredictiveRanking,
    PredictiveRecall,
)


def judged(evaluators, truths, outputs, **options):
    rows = [
        {"id": at, "input": [at, output], "expected": {"label": truth}}
        for at, (truth, output) in enumerate(zip(truths, outputs, strict=True))
    ]
    return evaluate(system=lambda pair: pair[1], dataset=rows, evaluators=evaluators, **options)


def scored(*scores):
    return [{"label": score >= 0.5, "score": score} for score in scores]


def labelled(labels):
    return [{"label": label} for label in labels]


def estimates(result):
    return {metric.metric: metric.estimate for metric in result.metrics}


LABEL = ExactMatch(criterion="ok", field="label")
AP = {"id": "ap", "type": "ranking", "criterion": "order", "statistic": "average_precision"}


@pytest.mark.parametrize("seed", range(4))
def test_binary_metrics_and_tables_agree_with_scikit_learn(project, seed):
    rng = random.Random(seed)
    scores = [round(rng.uniform(0.05, 0.95), 1 + seed % 2) for _ in range(rng.randint(30, 150))]
    truths = [rng.random() < score for score in scores]
    labels = [score >= 0.5 for score in scores]
    checks = [
        PredictiveCorrect(criterion="accuracy"),
        PredictiveRecall(criterion="recall"),
        PredictivePrecision(criterion="precision"),
        Brier(criterion="brier"),
        LogLoss(criterion="log_loss", clip=0.001),
        PredictiveRanking(criterion="auc"),
        PredictiveRanking(criterion="order"),
    ]
    cuts = [0.2, 0.3, 0.7]
    result = judged(checks, truths, scored(*scores), metrics=[AP], predictive={"thresholds": cuts})

    assert estimates(result) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truths, labels),
            "recall": sk.recall_score(truths, labels),
            "precision": sk.precision_score(truths, labels),
            "brier": sk.brier_score_loss(truths, scores),
            "log_loss": sk.log_loss(truths, scores),
            "auc": sk.roc_auc_score(truths, scores),
            "ap": sk.average_precision_score(truths, scores),
        }
    )
    c = result.run.predictive.confusion
    matrix = [[c.true_negative, c.false_positive], [c.false_negative, c.true_positive]]
    assert matrix == sk.confusion_matrix(truths, labels).tolist()
    for cut, point in zip(cuts, result.run.predictive.thresholds.points, strict=True):
        above = [score >= cut for score in scores]
        theirs = sk.precision_score(truths, above), sk.recall_score(truths, above)
        assert (point.precision, point.recall) == pytest.approx(theirs)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_class_scores_agree_with_scikit_learn_though_a_class_is_never_predicted(project, average):
    rng, classes = random.Random(average), list("abcdefghij")
    truths = rng.choices(classes, k=300)
    labels = [t if t != "a" and rng.random() < 0.6 else rng.choice("bcdz") for t in truths]
    result = judged([LABEL], truths, labelled(labels), predictive={"average": average})

    def theirs(**options):
        return sk.precision_recall_fscore_support(
            truths, labels, labels=classes, zero_division=0, **options
        )

    aggregate, report = result.run.predictive.aggregate, result.run.class_reports["ok"]
    assert (aggregate.precision, aggregate.recall) == pytest.approx(theirs(average=average)[:2])
    assert report.macro_f1 == pytest.approx(theirs(average="macro")[2])
    assert report.classes[0].precision is None
    for one, row in zip(report.classes, zip(*theirs(), strict=True), strict=True):
        assert (one.precision or 0, one.recall, one.f1, one.support) == pytest.approx(row)
    every = [*classes, "z"]
    matrix = sk.confusion_matrix(truths, labels, labels=every)
    counts = [matrix[every.index(c.expected), every.index(c.predicted)] for c in report.confusions]
    assert counts == [c.count for c in report.confusions] == sorted(counts, reverse=True)
    assert sum(counts) == matrix.sum() - matrix.trace()
    shown = project.call("inspect", expect=0).out
    assert "Weakest classes" in shown and f"{counts[0]} of " in shown


def test_absolute_error_agrees_with_scikit_learn_and_says_when_it_is_capped(project):
    truths, guesses = [1, 2.5, 4, 9], [1.5, 2, 40, 8]
    checks = [
        AbsoluteError(criterion="wide", target_range=(0, 100)),
        AbsoluteError(criterion="narrow", target_range=(0, 10)),
    ]
    result = judged(checks, truths, labelled(guesses))
    assert estimates(result) == {"wide": sk.mean_absolute_error(truths, guesses), "narrow": 3}
    assert "narrow: 1 error(s) were capped" in str(result)


def test_a_null_truth_is_no_negative(project):
    result = judged([Brier(criterion="b")], [True, None], scored(1, 1), predictive={})
    assert (result.metrics[0].estimate, result.metrics[0].n_eligible) == (0, 1)
    assert result.run.predictive.confusion.false_positive == 0


def test_a_score_that_is_no_probability_is_missing_whatever_the_truth(project):
    checks = [Brier(criterion="b"), LogLoss(criterion="l", clip=0.01)]
    outputs = [*scored(1.2, 1.2, -0.1, True), {"score": "0.5"}, {"score": 10**400}]
    result = judged(checks, [True, False] * 3, outputs, predictive={})
    assert [metric.n_missing for metric in result.metrics] == [6, 6]
    assert result.run.predictive.calibration.unscored == 6


def test_log_loss_of_a_certain_mistake_stays_in_its_range(project):
    result = judged([LogLoss(criterion="l", clip=1e-20)], [True, False], scored(0, 1))
    assert result.metrics[0].estimate == pytest.approx(46.0517, abs=1e-4)


@pytest.mark.parametrize("bins", [10, 100])
def test_a_score_on_an_edge_starts_its_bin(project, bins):
    scores = [float(f"{at / bins:.2f}") for at in range(bins + 1)]
    options = {"predictive": {"calibration_bins": bins}}
    result = judged([Brier(criterion="b")], [True] * len(scores), scored(*scores), **options)
    assert [one.n for one in result.run.predictive.calibration.bins] == [1] * (bins - 1) + [2]


def test_confidence_slices_read_the_score_field(project):
    outputs = [{"label": True, "risk": risk} for risk in (0.1, 0.5, 0.9)]
    options = {"predictive": {"score_field": "risk"}, "slices": ["confidence:0.5"]}
    result = judged([PredictiveCorrect(criterion="ok")], [True] * 3, outputs, **options)
    sizes = {m.scope.rpartition("=")[2]: m.n_total for m in result.run.slice_metrics}
    assert sizes == {"lt_0.5": 1, "ge_0.5": 2}


def test_replicates_are_averaged_before_they_are_ranked(project):
    def model(score):
        current_case().usage(input_tokens=score + 2 * current_case().replicate)
        return {"score": score + current_case().replicate}

    result = evaluate(
        system=model,
        dataset=[
            {"id": n, "input": n, "expected": {"label": n in (2, 40)}} for n in (1, 2, 30, 40)
        ],
        evaluators=[PredictiveRanking(criterion="auc")],
        metrics=[{"id": "p50", "type": "quantile", "source": "input_tokens", "quantile": 0.5}],
        replicates=2,
    )
    assert estimates(result) == {"auc": 0.75, "p50": 3}


def test_a_positive_class_of_the_wrong_type_is_refused(project):
    with pytest.raises(ConfigError, match=r'labels are like "ham".*Set `positive`'):
        judged([PredictiveRecall(criterion="r")], ["spam", "ham"], labelled(["spam", "ham"]))


def test_a_null_field_takes_a_bare_label(project):
    check = PredictiveRecall(criterion="r", field=None, positive="spam")
    assert estimates(judged([check], ["spam", "spam"], ["spam", "ham"])) == {"r": 0.5}
    project.call("verify", expect=0)


@pytest.mark.parametrize(
    "truths",
    [list("abcd"), list("aaaa"), [0.5, 1.5] * 2, [[1], [2]] * 2, ["a b c d e f g", "x"] * 2],
)
def test_values_that_are_no_classes_get_no_report(project, truths):
    assert judged([LABEL], truths, labelled(truths)).run.class_reports == {}


def test_the_matrix_folds_case_and_keeps_odd_predictions_apart(project):
    check = ExactMatch(criterion="ok", field="label", casefold=True)
    outputs = [*labelled([" CAT", ["cat"], "\x1b[31mfox", "cat"]), {}]
    report = judged([check], ["cat", "Cat", "dog", "dog", "dog"], outputs).run.class_reports["ok"]
    assert [(c.label, c.support, c.correct) for c in report.classes] == [
        ("cat", 2, 1),
        ("dog", 3, 0),
    ]
    assert report.unobserved == 1
    shown = project.call("inspect", expect=0).out
    assert "(not a label)" in shown and "fox" in shown and "\x1b" not in shown


def test_tables_leave_out_what_is_erased(project):
    judged([LABEL], [True, False] * 3, scored(1, 0, 1, 0, 0, 1), predictive={})
    project.call("erase", "--case", "0", "--yes", expect=0)
    found = project.inspect()
    assert found["predictive"]["confusion"]["true_positive"] == 1
    assert found["predictive"]["withheld"] == found["class_reports"][0]["withheld"] == 1
    assert "1 of them withheld or erased" in project.call("inspect").out
    project.call("erase", "--category", "raw_outputs", "--yes", expect=0)
    assert (project.inspect()["predictive"], project.inspect()["class_reports"]) == (None, [])


@needs_shared
def test_banking77_count_equals_an_independent_one(project):
    script = [sys.executable, ROOT / "tools" / "banking77.py", SHARED / "data", project.path]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    project.cli("run", expect=0)
    table = project.metric("intent")
    assert f"counts {3080 - table['observed_failures']} / {table['n_observed']} right" in printed
    [report] = project.inspect()["class_reports"]
    assert len(report["classes"]) == 77 and f"macro F1 {report['macro_f1']:.1%}" in printed
    project.call("report", "--html", "r.html", "--include-content", expect=0)
    matrix = (project.path / "r.html").read_text("utf-8").partition("matrix of 77 classes")[2]
    drawn = re.findall(r"<title>(\d+) of (.*?), answered as (.*?)</title>", matrix)
    assert sum(int(n) for n, _, _ in drawn) == 3080
    assert sum(int(n) for n, truth, said in drawn if truth != said) == table["observed_failures"]
    project.cli("run", "--config", "jsonl.yaml", expect=0)
    assert project.metric("intent") == table
    project.call("report", "--html", "r.html", expect=0)
    row = r"90.0% to 100.0%</th><td[^>]*>(\d+)</td><td[^>]*>([\d.]+%)"
    count, right = re.search(row, (project.path / "r.html").read_text("utf-8")).groups()
    assert f"{count} answers are 90% sure, and {right} right" in printed


def test_long_labels_do_not_widen_the_matrix(project):
    first, second = "card_payment_not_recognised", "card_payment_fee_charged"
    judged([LABEL], [first, second] * 2, labelled([first, second, first, first]))
    shown = " ".join(project.call("inspect", expect=0).out.split())
    assert "predicted │ A │ B │ Precision" in shown and f"│ A {second} │ 1 │ 1 │" in shown


@pytest.mark.parametrize("kind", [PredictiveCorrect, PredictiveRecall])
def test_bare_expected_values_are_refused_until_the_path_is_null(project, kind):
    suite = {
        "system": lambda n: {"label": True},
        "dataset": [{"id": 1, "input": 1, "expected": True}],
    }
    with pytest.raises(ConfigError, match="expected_field: null"):
        evaluate(**suite, evaluators=[kind(criterion="c")])
    result = evaluate(
        **suite, evaluators=[kind(criterion="c")], predictive={"expected_field": None}
    )
    assert estimates(result) == {"c": 1} and result.run.predictive.confusion.true_positive == 1
    project.call("verify", expect=0)


@pytest.mark.parametrize("classes", [list("abc"), [0, 1, 2], list(range(20))])
def test_many_classes_get_top_label_calibration_and_a_full_matrix(project, classes):
    rng = random.Random(len(classes))
    truths = rng.choices(classes, k=200)
    labels = [truth if rng.random() < 0.7 else rng.choice(classes) for truth in truths]
    outputs = [{"label": label, "score": 0.75} for label in labels]
    block = {"average": "macro", "thresholds": [0.5]}
    result = judged([PredictiveCorrect(criterion="ok")], truths, outputs, predictive=block)

    tables = result.run.predictive
    assert tables.confusion is tables.thresholds is None
    [used] = [one for one in tables.calibration.bins if one.n]
    assert tables.calibration.top_label
    assert (used.n, used.observed_rate) == (200, sk.accuracy_score(truths, labels))
    order, cells = [one.label for one in tables.classes.classes], tables.classes.matrix()
    ours = [[cells[row, column] for column in range(len(order))] for row in range(len(order))]
    assert ours == sk.confusion_matrix(truths, labels, labels=order).tolist()
    assert "confidence in the predicted label" in project.call("inspect", expect=0).out
    drawn = re.findall(r'class="shade[1-4] ', result.to_html())
    assert len(drawn) == len(cells)


@pytest.mark.parametrize("block", [{}, {"positive": "Spam"}])
def test_a_positive_class_that_no_row_has_gives_no_binary_tables(project, block):
    outputs = [{"label": "ham", "score": 0.2}] * 4
    result = judged([LABEL], ["spam", "ham"] * 2, outputs, predictive=block)
    assert result.run.predictive.confusion is None
    assert result.run.predictive.calibration.unscored == 4
    shown = project.call("inspect", expect=0).out
    assert "set `predictive.positive`" in shown and shown.count("Expected \\ predicted") == 1


def test_unanswered_cases_count_against_their_class(project):
    truths = ["cat"] * 40 + ["dog"] * 40
    outputs = [{}] * 39 + labelled(truths[39:])
    block = {"average": "macro", "positive": "cat"}
    result = judged([LABEL], truths, outputs, predictive=block)
    cat, dog = result.run.class_reports["ok"].classes
    assert (cat.recall, cat.support, cat.unanswered, dog.recall) == (1 / 40, 40, 39, 1)
    shown = " ".join(project.call("inspect", expect=0).out.split())
    assert "│ cat │ 1 │ 0 │ 39 │ 100.0% │ 2.5% │" in shown
    assert "39 more positive case(s) got no answer" in shown
    assert "the 39 with no answer are left out" in shown
    assert "(no answer)" in result.to_html()


def test_true_and_one_are_different_labels_for_exact_match(project):
    result = judged([LABEL], [1, 0] * 2, labelled([True, 0, 1.0, 0]))
    [cell] = result.run.class_reports["ok"].confusions
    assert (cell.predicted, cell.count) == (True, 1) and cell.expected is not True


def test_a_regression_gets_no_class_tables(project):
    check = AbsoluteError(criterion="error", target_range=(0, 10))
    result = judged([check], [1, 2, 3] * 2, labelled([1.5] * 6), predictive={})
    assert result.run.predictive.classes is result.run.predictive.confusion is None
    assert "Predictions" not in result.to_html()


def test_one_spells_true_where_the_positive_class_is_a_boolean(project):
    check, block = PredictiveCorrect(criterion="ok"), {"average": "micro"}
    result = judged([check], [1, 0, True], labelled([True, False, 1]), predictive=block)
    aggregate = result.run.predictive.aggregate
    assert (len(aggregate.per_class), aggregate.recall) == (2, estimates(result)["ok"]) == (2, 1)
