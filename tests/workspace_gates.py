"""Reading gates off a workspace's pages, and having a job make one."""

import re

from harness import Project

EXIT_OF_BADGE = {
    "Allowed": 0,
    "Signed off": 0,
    "Unfinished": 5,
    "Failed": 1,
    "Not enough evidence": 3,
    "Cannot decide": 3,
    "Not verified": 3,
    "Needs review": 4,
}


def badge(html):
    return EXIT_OF_BADGE[re.search(r'class="badge.*?</svg>\s*([^<]+)', html, re.S)[1].strip()]


def verdict(html):
    return int(re.search(r"Gate: \w+ \(exit (\d)\)", html)[1])


def listed(html):
    """The gate of each run or job in a table."""
    rows = re.findall(r"<tr.*?</tr>", html, re.S)
    named = ((re.search(r"/(?:runs|jobs)/(\w{30})\"", row), row) for row in rows)
    return [(name[1], badge(row)) for name, row in named if name and 'class="badge' in row]


def run_as_a_job(bot, *urls, expect=0, token=None):
    machine = Project(bot.project.path.with_name(f"{bot.project.path.name}-worker"))
    machine.env = bot.project.env | bot.team.env(token or bot.team.token("worker"))
    allowed = [word for url in urls for word in ("--allow-host", url)]
    with machine.start("worker", *allowed) as worker:
        try:
            job = bot.call("run", "--cloud", "--json", expect=0).json["job_id"]
            return job, bot.call("job", job, "--follow", "--json", expect=expect).json["run_id"]
        finally:
            worker.kill()
