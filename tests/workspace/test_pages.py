"""Finding runs, and acting on the pages."""

from browser import check_layout, chromium, needs_browser
from workspace_harness import PASSWORD, Served, Team

EGRESS = ["raw_inputs", "raw_outputs", "system_config"]
BRANCH = "feature/answer-quality/retrieval_reranker_with_a_longer_context_window_"


def test_an_address_may_give_the_short_id_that_pages_show(bot, team):
    first, second = bot.pin(), bot.pushed(expect=0)["run_id"]
    http, runs = team.http(team.owner), f"{team.pages}/runs"
    reply = http.get(f"{runs}/{second[-8:].lower()}/against/{first[-8:]}/cases?show=fixed")
    assert reply.headers["location"] == f"{runs}/{second}/against/{first}/cases?show=fixed"
    assert "fits 2 runs" in http.get(f"{runs}/{first[:6]}").text
    assert team.http(team.token(project="other")).get(f"{runs}/{first[-8:]}").status_code == 404
    browser = team.http(cookie=team.cookie("ann", "member"))
    assert "has no run whose id" in browser.get(f"{runs}/nonsense").text
    assert "has no job whose id" in browser.get(f"{team.pages}/jobs/nonsense").text
    assert "copied whole" in browser.get(f"{team.pages}/project?project=test&page=x").text


def test_erasing_nothing_says_so_on_the_same_page(bot, team):
    run, http = bot.pin(), team.http(team.owner)
    for path in (f"/runs/{run}/erasures", "/erasures?project=test"):
        reply = http.post(team.pages + path, follow_redirects=True)
        assert reply.status_code == 200 and "Nothing was erased" in reply.text
        assert "Erase for good" in reply.text


def signed_in(browser, team):
    context = browser.new_context(viewport={"width": 1200, "height": 700})
    cookie = {"name": "oloproof", "value": team.cookie("olga", "owner"), "url": team.served.url}
    context.add_cookies([cookie])
    return context.new_page()


@needs_browser
def test_an_owner_finds_compares_and_manages_at_any_width(bot, tmp_path):
    from playwright.sync_api import expect

    def agree(outcome):
        page.click("dialog [value=yes]")
        expect(page.locator(".announcement")).to_contain_text(outcome)

    def refresh():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    with Served(tmp_path / "data") as served, chromium() as browser:
        team = Team(served)
        bot.project.env, home = team.env(), served.url + team.pages
        bot.commit()
        runs = [bot.set_up(version="1", egress=EGRESS).pin()]
        for name, wrong in (("a", 2), ("b", 30)):
            bot.commit(BRANCH + name)
            bot.set_up(version=name, egress=EGRESS).wrong = set(range(wrong))
            runs.append(bot.pushed(expect=int(wrong > 2))["run_id"])
        job = bot.call("run", "--cloud", "--json", expect=0).json["job_id"]
        page, problems = signed_in(browser, team), []
        page.on("pageerror", lambda error: problems.append(str(error)))

        page.goto(f"{home}/project?project=test&every=true")
        expect(page.locator("#runs .branch")).to_have_text([BRANCH + "b", BRANCH + "a", "main"])
        page.select_option("[name=gate]", "BLOCK")
        page.click("text=Filter")
        expect(page.locator("#runs a.id")).to_have_text([runs[2][-8:]])
        page.click("text=Compare the two")
        expect(page.locator(".announcement")).to_contain_text("Tick exactly two")
        for run in (runs[0], runs[2]):
            page.check(f"[value={run}]")
        page.click("text=Compare the two")
        page.wait_for_url(f"{home}/runs/{runs[2]}/against/{runs[0]}")

        page.goto(f"{home}/settings")
        page.fill("#members [name=name]:visible", "bob")
        page.click("button:text('Invite')")
        link = page.inner_text("#secret")
        page.reload()
        guest = browser.new_page()
        guest.goto(link)
        guest.fill("[name=password]", PASSWORD)
        guest.dblclick("button.primary", delay=30)
        expect(guest.locator("h1")).to_have_text("Projects", timeout=20_000)
        page.click("button:text('Remove')")
        page.keyboard.press("Enter")  # the answer in focus is to go back
        assert guest.reload().url == home
        page.click("button:text('Remove')")
        agree("Removed bob")
        assert "/sign-in" in guest.reload().url

        page.goto(f"{home}/jobs/{job}")
        page.click("text=Cancel the job")
        page.click("dialog [value=yes]")
        expect(page.locator(".facts")).to_contain_text("By olga, 20")
        assert "Cancelled by olga at" in " ".join(bot.call("job", job, expect=5).out.split())

        paths = "", "/project?project=test", "/jobs", f"/jobs/{job}", "/settings", "/audit"
        paths += f"/runs/{runs[2]}", f"/runs/{runs[2]}/against/{runs[0]}", "/review"
        for path in paths:
            page.goto(home + path)
            check_layout(page)

        page.goto(f"{home}/jobs")
        page.focus("main a")
        later = bot.call("run", "--cloud", "--json", expect=0).json["job_id"]
        refresh()
        expect(page.locator("main a.id")).to_have_text([later[-8:], job[-8:]])
        expect(page.locator("a:focus")).to_have_text(job[-8:])
        served.kill()
        refresh()
        expect(page.locator(".outdated")).to_contain_text("The server does not answer")
        served.start()
        refresh()
        expect(page.locator(".outdated")).to_be_hidden()
    assert problems == []


def test_whatever_cannot_be_taken_back_asks_first(bot, team):
    run = bot.pin()
    key = bot.call("runner", "keygen", "--output", "key.pem", expect=0).out.strip()
    bot.call("runner", "register", key, "--name", "ci", expect=0)
    credential = {"name": "KEY", "value": "long enough", "hosts": ["127.0.0.1:9"]}
    http = team.http(team.owner)
    http.put(f"{team.api}/credentials", json=credential).raise_for_status()
    team.invitation("bob", "member")
    http.post(f"{team.pages}/settings/tokens", data={"name": "old", "project": "test"})
    pages = team.page("/settings") + team.page(f"/runs/{run}")
    for path, name, outcome in (
        ("/settings/members/removal", "bob", "Removed bob"),
        ("/settings/tokens/revocation", "old", "Revoked the token old"),
        ("/settings/runners/revocation", "ci", "Revoked the runner ci"),
        ("/settings/credentials/deletion", "KEY", "Deleted the credential KEY"),
        (f"/runs/{run}/baseline", "", "now the baseline"),
    ):
        assert f'{path}" data-asks="' in pages
        assert (
            outcome in http.post(team.pages + path, data={"name": name}, follow_redirects=True).text
        )
