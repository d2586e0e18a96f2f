"""When the workspace cannot decide, it advises the one step that lets it."""

import re
import shlex

RULES = [{"metric": "ok", "min": 0.7}, {"metric": "ok", "kind": "non_inferiority", "margin": 0.3}]


def test_each_obstacle_is_advised_in_turn_and_following_the_advice_releases(bot):
    def advised(run, verb):
        page = bot.team.page(f"/runs/{run}")
        [step] = re.findall(r"(?:Next|Also):</strong>(.*)</p>", page)
        command = re.search("<code>oloproof (.*?)</code>", step)[1]
        assert command.startswith(f"policy {verb}")
        assert command in bot.call("gate", run, "--remote", expect=3).out
        return shlex.split(command.replace("FILE", "release.yaml"))

    first = bot.set_up(version="1", rules=RULES).pushed(3)["run_id"]
    bot.call(*advised(first, "set"), expect=0)
    bot.call(*advised(first, "baseline"), expect=0)
    bot.set_up(version="2", rules=RULES).pushed(0)

    grown = bot.set_up(50, version="2", rules=RULES).pushed(3)["run_id"]
    bot.call(*advised(grown, "accept"), expect=0)
    step = advised(grown, "baseline")
    bot.set_up(50, version="1", rules=RULES).pushed(3)
    bot.call(*step, expect=0)
    bot.remote(grown, 0)
