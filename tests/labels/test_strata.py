"""A correcting sample is drawn and weighed by the judge's verdicts."""

from collections import Counter
from itertools import pairwise

from msgspec.structs import replace

from labelling import give, good, label, run, sheet
from oloproof.store.project import ProjectStore
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.samples import drawn
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.metrics.measuring import measure


def corrected(project):
    with ProjectStore.of(project.path) as store:
        state = store.fold("latest")
        return measure(state, state.started.policy, current_trust(store.journal, state))[0]


def test_each_verdict_gets_its_share_and_a_larger_draw_holds_the_first(project):
    run(project, good, 300)
    first = [int(row["input"]) for row in sheet(project, "--sample", 60, "--correct")]
    assert Counter(map(good, first)) == {True: 48, False: 12}
    assert {int(row["input"]) for row in sheet(project, "--sample", 61)} > set(first)


def test_the_order_of_a_sample_does_not_give_the_verdicts_away(project):
    run(project, good, 300)
    with ProjectStore.of(project.path) as store:
        state, answers = store.fold("latest"), Executions(store.journal)
        sample = drawn(answers, state, 0, 100, at=state.started.at, fresh_seed=1, corrects=True)
    places = [place for place, case in enumerate(sample.units) if not good(case)]
    assert len({b - a for a, b in pairwise(places)}) > 4


def test_labels_that_overturn_a_verdict_move_the_estimate_by_its_share(project):
    run(project, good, 300)
    label(project, "--sample", 100, "--correct", people=lambda n: not good(n))
    metric = corrected(project)
    assert (metric.method, metric.estimate) == ("stratified_judge_rate@1", 0.2)


def test_a_sample_from_an_earlier_release_keeps_its_method(project):
    run(project, good, 300)
    with ProjectStore.of(project.path) as store:
        state, answers = store.fold("latest"), Executions(store.journal)
        sample = drawn(answers, state, 0, 100, at=state.started.at, fresh_seed=1, corrects=True)
        store.record(replace(sample, stratified=False))
    give(project, sheet(project, "--sample", 100, "--correct"))
    assert corrected(project).method == "ppi_judge_rate@1"
