"""The workspace allows for a sweep as the client does, and takes no part of a suite."""

import oloproof
from oloproof.evaluators import ExactMatch


def test_a_variant_pays_for_its_sweep_there_too_and_a_part_is_not_pushed(bot):
    def system(n, *, skill):
        return n if n < skill else -1

    rows = [{"id": f"c{n}", "input": n, "expected": n} for n in range(100)]
    suite = {
        "system": system,
        "dataset": rows,
        "evaluators": [ExactMatch(criterion="ok")],
        "project": "test",
    }
    # 80 of 100 clears 70% at 95% confidence, and not at 98.3%.
    alone = oloproof.evaluate(params={"skill": 80}, **suite).run.id
    bot.call("policy", "set", "release.yaml", "--like", alone, expect=0)
    bot.call("push", alone, "--gate", expect=0)
    leader = oloproof.sweep(variants={"skill": [60, 70, 80]}, **suite).leader.run_id
    later = oloproof.evaluate(params={"skill": 80}, **suite).run.id
    for run in later, leader:
        bot.call("push", run, "--gate", expect=3)
    part = oloproof.evaluate(params={"skill": 80}, sample=10, **suite).run.id
    assert "only a part" in bot.call("push", part, expect=2).err
