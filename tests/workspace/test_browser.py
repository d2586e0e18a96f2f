"""A team's first hour, in a real browser. Screenshots are left in the test's folder."""

import json
import os
import stat
import subprocess

from browser import chromium, needs_browser
from workspace_harness import PASSWORD, Served

ROWS = [
    {"id": f"c{n}", "input": n, "expected": n, "metadata": {"lang": ("en", "de")[n % 2]}}
    for n in range(79)
] + [{"id": "<img src=x onerror=alert(1)>", "input": 79, "expected": "<script>alert(1)</script>"}]
RULES = [{"metric": "ok", "min": 0.7}, {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}]
LATENCY = {"id": "p50_ms", "type": "quantile", "source": "latency_ms", "quantile": 0.5}


@needs_browser
def test_an_owner_sets_up_signs_in_a_terminal_pushes_and_reads(bot, tmp_path):
    project, problems = bot.project, []
    project.env = {"XDG_CONFIG_HOME": str(tmp_path / "config")}
    settings = {"rules": RULES, "slices": ["metadata.lang"], "metrics": [LATENCY]}

    def push(version, wrong, branch="main", rows=ROWS):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test"]
        for command in (f"checkout -q -B {branch}", f"commit -q --allow-empty -m {version}"):
            subprocess.run([*git, *command.split()], cwd=project.path, check=True)
        bot.set_up(rows, version, egress=["raw_inputs"], **settings).wrong = set(range(wrong))
        bot.run()
        return bot.call("push", "--json", expect=0).json["url"]

    def sees(name, *texts):
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
        shown = page.inner_text("body")
        assert all(text in shown for text in texts), shown

    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    with Served(tmp_path / "data") as served, chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 700})
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.goto(served.setup_link)
        page.fill("[name=name]", "ann")
        page.fill("[name=password]", PASSWORD)
        sees("setup", "Create the owner")
        page.click("button.primary")
        sees("empty", "Push a first run")
        assert page.request.get(served.setup_link).status == 404
        page.click("text=Sign out")

        with project.start("login", "--url", served.url, "--no-browser") as login:
            page.goto(login.stdout.readline().split()[-1])
            page.fill("[name=name]", "Ann")
            page.fill("[name=password]", PASSWORD)
            page.click("button.primary")
            sees("device", login.stdout.readline().split()[4].rstrip("."))
            page.click("button.primary")
            assert "as ann (owner)" in login.communicate(timeout=60)[0]
        for saved in (tmp_path / "config").rglob("logins.json"):
            assert list(json.loads(saved.read_text())["tokens"]) == [served.url]
            assert os.name != "posix" or stat.S_IMODE(saved.stat().st_mode) == 0o600

        page.goto(push("1", 8))
        sees("no-policy", "no policy here")
        bot.call("policy", "set", "release.yaml", expect=0)
        page.reload()
        page.click("button:text('Make it the baseline')")
        page.click("dialog [value=yes]")
        page.wait_for_selector("text=This run is now the baseline")
        push("2", 12), push("3", 6), push("5", 45, "shorter-prompt")
        page.goto(push("4", 2))
        sees("run", "The evidence supports release", "client's word", "raw_outputs: withheld")
        page.click("text=did not pass")
        page.click(".case:last-child")
        page.wait_for_selector("h3:text('<img')")
        sees("cases", "3 of 3", "<script>alert(1)</script>", "The outputs stayed where")
        page.click(".tabs >> text=Against")
        sees("comparison", "Changes from the baseline", "Fixed")
        page.click(".eyebrow a")
        sees("project", "Main branch", "Other branches", "shorter-prompt")
        assert page.locator("#history figure").first.locator("circle").count() == 4

        page.goto(push("6", 2, "easier", ROWS[10:]))
        sees("changed-suite", "10 case(s) removed")
        page.click("text=Accept this suite")
        assert "pinned: the 70 cases" in bot.call("policy", "show").out.lower()

        page.click("text=Settings")
        page.fill("#members [name=name]:visible", "bob")
        page.click("button:text('Invite')")
        page.wait_for_selector("#secret")
        sees("settings", f"{served.url}/join/")
        page.click("text=Audit trail")
        sees("audit", "Invited bob as member", "Set the baseline of test")
        page.click("nav >> text=Projects")
        sees("projects", "test", "6 runs")
        push("7", 1, "left-open")
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_selector("text=left-open")
        page.set_viewport_size({"width": 390, "height": 700})
        page.emulate_media(color_scheme="dark")
        page.click("h2 a")
        sees("phone", "History")
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        bot.call("logout", expect=0)
        assert "not signed in" in bot.call("push", expect=2).err
    assert problems == []
