"""Whether a system that calls a model has its whole outputs reused."""

import pytest

import oloproof
from model_apps import asking, run


@pytest.mark.parametrize(("replay", "hits"), [("always", 0), ("never", 3)])
def test_a_version_vouches_only_for_model_calls_that_cannot_be_replayed(server, replay, hits):
    app = oloproof.system(name="bot", version="1")(asking())
    _, again = (run(app, replay=replay, cache="version") for _ in range(2))
    assert again.run.cache_counts.execution_hits == hits
    assert ("its model calls can be replayed" in str(again)) == (not hits)
