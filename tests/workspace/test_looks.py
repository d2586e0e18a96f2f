"""The workspace counts a system's earlier looks for itself, whatever the run cites."""

from oloproof.engine import session
from oloproof_events.history import NO_HISTORY


def test_looks_that_a_run_does_not_cite_are_counted(bot, monkeypatch):
    monkeypatch.setattr(session, "current_history", lambda *_: NO_HISTORY)
    bot.wrong = set(range(0, 100, 10))
    for cases in (20, 40, 100):
        bot.set_up(rows=cases, version="1")
        bot.project.policy({"metric": "ok", "min": 0.8}, interval_methods="efficient@1")
        run = bot.pin()
    assert bot.project.inspect()["verdict"]["exit_code"] == 0
    assert "undecided for this system at 20, 40 cases" in " ".join(
        bot.call("gate", run, "--remote", expect=3).out.split()
    )
