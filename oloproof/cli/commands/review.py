"""`oloproof review`."""

from oloproof.cli.labelling.options import (
    By,
    CaseIds,
    Correct,
    Criterion,
    Failures,
    Force,
    Seed,
    Size,
)
from oloproof.cli.shell import Config, PolicyFile, RunName, store_of


def command(
    run: RunName = "latest",
    *,
    by: By,
    criterion: Criterion = None,
    size: Size = None,
    seed: Seed = None,
    correct: Correct = False,
    force: Force = False,
    cases: CaseIds = None,
    failures: Failures = False,
    config: Config = None,
    policy: PolicyFile = None,
) -> None:
    """Label cases one at a time. By default, enough to validate the judge, which it then does."""
    from oloproof.cli.labelling.interview import Interview, guide
    from oloproof.cli.labelling.selection import LabelTarget, Selector
    from oloproof.labels.labelling import checked_name

    selector, by = Selector(size, seed, correct, force, cases, failures), checked_name(by)
    with store_of(config) as store:
        subject = LabelTarget(store, run, criterion, policy, config)
        if not (size or selector.by_hand):
            guide(store, subject, by)
            return
        units, sample = subject.select(selector)
        if sample:
            units = subject.labels.unlabelled(subject.state, sample, by)
        Interview(subject, by, blind=bool(sample)).ask(units)
