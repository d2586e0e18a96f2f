"""Who may reach each route, and what every response and request is held to."""

import gzip
import re
import secrets
from base64 import b64encode

import pytest

from harness import Project
from oloproof.workspace.protocol.accounts import DEVICE_GRANT
from oloproof.workspace.protocol.api import MAX_BODY_BYTES
from oloproof.workspace.server.table import API_ROUTES, PAGE_ROUTES
from workspace_harness import PASSWORD, Team, csrf_of

ROUTES = (*API_ROUTES, *PAGE_ROUTES)
OPEN = {
    "/healthz",
    "/static/{name}",
    "/sign-in",
    "/setup/{secret}",
    "/join/{secret}",
    "/api/v1/device/code",
    "/api/v1/device/token",
}
ROLES = {"owner", "member", "promoter", "reviewer", "worker"}
ADMITTED = {
    "signed_in": ROLES,
    "browser": set(),
    "reviewer": {"owner", "reviewer"},
    "member": {"owner", "member", "promoter"},
    "signer": set(),
    "promoter": {"owner", "promoter"},
    "owner": {"owner"},
    "worker": {"worker"},
}
NO_RUN, NO_JOB = "run_" + "0" * 26, "job_" + "0" * 26
WORKER = {"hosts": [], "key_id": "0", "lease_s": 30}
POLICY = {"rules": [{"id": "floor", "metric": "ok", "min": 0.5}]}
DECLARATION = {
    "project": "test",
    "dataset": "suite.jsonl",
    "system": {"name": "bot", "http": {"url": "http://127.0.0.1:9"}},
    "evaluators": [{"type": "exact_match", "criterion": "ok"}],
}


def valid_values(run):
    """For each type of query, form or body, a valid one that is about the project `test`."""
    header = {"run": run, "length": 1, "head": b64encode(bytes(32)).decode(), "withheld": []}
    named, nothing = {"name": "nobody"}, {}
    return {
        "AtOffset": {"offset": 0},
        "AuditQuery": nothing,
        "Beat": {"worker": WORKER, "progress": {}},
        "Code": nothing,
        "CollectorAddress": nothing,
        "Draw": {"size": 5},
        "Erase": {"categories": ["raw_inputs"]},
        "ErasureForm": {"categories": ["raw_inputs"]},
        "ExplorerQuery": nothing,
        "InFile": {"offset": 0, "name": "suite.jsonl"},
        "LabelAnswer": {"position": 0, "choice": "pass"},
        "LeaseEnding": nothing,
        "NameForm": named,
        "Named": named,
        "NewCredential": {"name": "KEY", "value": "long enough", "hosts": ["127.0.0.1:9"]},
        "NewPolicy": {"policy": POLICY, "like": run},
        "NewRunner": {"name": secrets.token_hex(4), "key": secrets.token_hex(32)},
        "NewSignoff": {"reason": "why", "evidence": "0"},
        "NewToken": {"name": secrets.token_hex(4), "project": "test", "new_project": "true"},
        "OfCriterion": nothing,
        "OfProject": {"project": "test"},
        "Offer": {"project": "test", "header": header},
        "Pair": {"baseline": run},
        "ProjectErase": {"cases": ["c0"]},
        "Push": nothing,
        "Registration": {"project": "test"},
        "RoleForm": {"name": secrets.token_hex(4), "role": "member"},
        "Runs": {"project": "test"},
        "Seen": {"policy": 1},
        "Submission": {"declaration": DECLARATION, "policy": POLICY, "cases": 1},
        "Supersession": {"reason": "why"},
        "Ticked": {"project": "test"},
        "Undo": {"position": 0},
        "Worker": WORKER,
    }


def address(route, team, run=NO_RUN, **named):
    values = {"workspace": team.name, "run": run, "baseline": run, "job": NO_JOB, **named}
    return re.sub(r"{(\w+)}", lambda part: values.get(part[1], "0" * 32), route.path)


def ask(http, route, team, run=NO_RUN, **named):
    """A request that is valid in every part, so that only a check of access can refuse it."""
    values, parts = valid_values(run), {}
    for name, option in (("query", "params"), ("form", "data"), ("body", "json")):
        if (kind := route.parameters.get(name)) is bytes:
            parts["content"] = b"x"
        elif kind:
            parts[option] = values[kind.__name__]
    return http.request(route.method, address(route, team, run, **named), **parts)


def status_in_an_empty_workspace(route):
    """What an admitted caller gets where there is no run, project, job or sample."""
    if "{lease}" in route.path or route.path == "/api/v1/login":
        return 409
    if re.search("{(run|job|sample|upload)}", route.path):
        return 404
    return {
        **dict.fromkeys(("start", "invite", "create_token"), 303),
        "compare_ticked": 404,
        "register": 422,
        **dict.fromkeys(("erase_in_project", "set_policy", "set_collector", "one_project"), 404),
        **dict.fromkeys(("revoke_runner", "revoke_token", "delete_credential", "remove"), 404),
        **dict.fromkeys(("make_password_link", "change_role"), 404),
    }.get(route.handler.__name__, 200)


def test_only_health_static_files_and_signing_in_are_open():
    assert {route.path for route in ROUTES if route.access.name == "anyone"} == OPEN


def test_every_route_admits_its_roles_and_no_other_workspace(team, served):
    callers = {role: team.http(team.token(role)) for role in ROLES - {"promoter"}}
    callers["promoter"] = team.http(team.token(promote=True))
    other = Team(served)
    strangers = other.http(other.owner), other.http(cookie=other.cookie("eve", "owner"))
    unknown = team.http(), team.http(f"olo_{team.name}_0"), team.http(team.cookie("ann", "owner"))
    for route in (route for route in ROUTES if route.path not in OPEN):
        for http in unknown:
            reply = ask(http, route, team)
            to_sign_in = reply.headers.get("location", "").startswith("/sign-in")
            assert reply.status_code == 401 or to_sign_in, route
        for role, http in callers.items():
            admitted = role in ADMITTED[route.access.name]
            expected = status_in_an_empty_workspace(route) if admitted else 403
            reply = ask(http, route, team)
            assert reply.status_code == expected, (route, role, reply.text)
        for http in strangers if "{workspace}" in route.path else ():
            reply = ask(http, route, team)
            assert reply.status_code == 403 and "another workspace" in reply.text, route


def test_a_browser_cannot_write_without_the_forms_value(team):
    http = team.http(cookie=team.cookie("ann", "owner"))
    for route in ROUTES:
        if route.method != "GET" and not route.path.startswith("/api/v1/device"):
            reply = http.request(route.method, address(route, team), data={"csrf": "0"})
            assert reply.status_code == 403, route.path
    page = http.get(f"{team.pages}/settings")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    form = {"csrf": csrf_of(page.text), "name": "ci", "project": "test", "new_project": "true"}
    made = http.post(f"{team.pages}/settings/tokens", data=form, follow_redirects=True)
    assert "OLOPROOF_TOKEN=olo_" in made.text


def refusal_of_another_project(route, run, job):
    """The status and the words of the very check that holds a token to its project."""
    if "{run}" in route.path:
        return 404, f"no run {run}"
    if "{job}" in route.path:
        return 404, f"no job {job}"
    if "{lease}" in route.path:
        return 409, "another worker's"
    if "{upload}" in route.path:
        return 404, "no such upload"
    query = route.parameters.get("query")
    if hasattr(query, "project") or route.handler.__name__ in ("offer_run", "begin_job"):
        return 403, "for the project 'other', not 'test'"
    return 403, "only for the project 'other'"


def test_a_projects_token_reaches_nothing_of_another_project(bot, team):
    run, owner = bot.pin(), team.http(team.owner)
    by_name = {route.handler.__name__: route for route in API_ROUTES}
    upload = ask(owner, by_name["offer_run"], team).json()["upload"]
    leased, queued = (ask(owner, by_name["begin_job"], team).json()["job_id"] for _ in range(2))
    for job in (leased, queued):
        ask(owner, by_name["queue_job"], team, job=job).raise_for_status()
    with team.opened() as space:
        worker = WORKER | {"key_id": space.fold(run).started.key_id}
    lease = team.http(team.token("worker")).post(f"{team.api}/leases", json=worker).json()["lease"]
    named = {"upload": upload, "job": queued, "lease": lease["id"]}

    tokens = {role: team.token(role, project="other") for role in ("owner", "worker")}
    callers = {role: team.http(token) for role, token in tokens.items()}
    assert callers["worker"].post(f"{team.api}/leases", json=worker).json() == {"lease": None}
    before = team.journal_length()
    for route in (route for route in ROUTES if "{workspace}" in route.path):
        http = callers["worker" if route.access.name == "worker" else "owner"]
        reply = ask(http, route, team, run, **named)
        if route.handler.__name__ in ("ticket_signer", "account", "all_projects", "claim_job"):
            assert reply.status_code == 200, route
            assert run[-8:] not in reply.text and queued not in reply.text, route
        elif route.access.name == "signer":
            assert reply.status_code == 403 and "in person" in reply.text, route
        else:
            status, words = refusal_of_another_project(route, run, queued)
            assert reply.status_code == status, (route, reply.text)
            assert words in reply.json()["error_description"], (route, reply.text)
    assert team.journal_length() == before
    assert team.push_bundle(bot.bundle(), tokens["owner"], project="other").status_code == 403
    assert team.runs() == [run]


def test_the_openapi_document_lists_the_api_with_each_routes_access(team):
    paths = team.http(team.owner).get("/api/v1/openapi.json").json()["paths"]
    listed = {(m.upper(), p, o["x-access"]) for p, item in paths.items() for m, o in item.items()}
    assert listed == {(r.method, r.path, r.access.name) for r in API_ROUTES}


def test_size_is_limited_after_decompression(bot, team):
    http, zipped = team.http(team.owner), {"content-encoding": "gzip"}
    header = bot.bundle().read_bytes().partition(b"\n")[0]
    offer = gzip.compress(b'{"project":"test","header":%b}' % header)
    upload = http.post(f"{team.api}/uploads", content=offer, headers=zipped).json()["upload"]
    path = f"{team.api}/uploads/{upload}"
    large = gzip.compress(bytes(MAX_BODY_BYTES + 1))
    assert http.put(f"{path}?offset=0", content=large, headers=zipped).status_code == 413
    assert http.put(f"{path}?offset=0", content=large[:50], headers=zipped).status_code == 400
    assert http.put(f"{path}?offset=9", content=b"x").status_code == 409
    assert team.http(team.token()).put(f"{path}?offset=0", content=b"x").status_code == 404


def test_an_invitation_works_once_and_removal_ends_every_sign_in(team, tmp_path):
    admin = ["admin", "--data", team.served.data, "--workspace", team.name]
    shell, http = Project(tmp_path), team.http()
    link = shell.call(*admin, "member", "add", "Ann", "--role", "reviewer", expect=0).out.strip()
    form = {"csrf": csrf_of(http.get(link).text), "password": PASSWORD}
    assert http.post(link, data={**form, "password": "short"}).status_code == 422
    assert http.post(link, data=form).status_code == 303
    assert "reviewer" in http.get("/", follow_redirects=True).text
    assert http.get(link).status_code == 404
    secrets = PASSWORD, link.rpartition("/")[2], team.owner, http.cookies["oloproof"]
    assert not any(secret.encode() in team.served.stored_bytes() for secret in secrets)
    shell.call(*admin, "member", "remove", "ann", expect=0)
    assert http.get("/").headers["location"].startswith("/sign-in")

    token = shell.call(*admin, "token", "create", "--name", "ci", expect=0).out.strip()
    assert team.http(token).get("/api/v1/me").json()["role"] == "member"
    assert token not in shell.call(*admin, "token", "list", expect=0).out
    shell.call(*admin, "token", "revoke", "ci", expect=0)
    assert team.http(token).get("/api/v1/me").status_code == 401
    assert "No such command" in shell.call(*admin, "token", "destroy", expect=2).err


def test_guessing_a_password_is_cut_off(team):
    http = team.http()
    http.headers["x-forwarded-for"] = "192.0.2.1"  # so that other tests keep their own tries
    form = {"csrf": csrf_of(http.get("/sign-in").text), "workspace": team.name, "name": "ann"}
    statuses = [http.post("/sign-in", data=form).status_code for _ in range(11)]
    assert statuses == [403] * 10 + [429]
    statuses = [http.post("/api/v1/device/code").status_code for _ in range(31)]
    assert statuses == [200] * 30 + [429]


@pytest.mark.parametrize("approve", [True, False])
def test_a_device_code_is_redeemed_once_and_only_if_approved(team, approve):
    cookie = team.cookie("ann", "member")
    terminal, browser = team.http(), team.http(cookie=cookie)
    codes = terminal.post("/api/v1/device/code").json()

    def poll():
        form = {"grant_type": DEVICE_GRANT, "device_code": codes["device_code"]}
        return terminal.post("/api/v1/device/token", data=form).json()

    assert [poll()["error"], poll()["error"]] == ["authorization_pending", "slow_down"]
    csrf = csrf_of(browser.get(codes["verification_uri_complete"]).text)
    typed = codes["user_code"].lower().replace("-", " ")
    browser.post("/device", data={"csrf": csrf, "code": typed, "approve": approve})
    if approve:
        assert team.http(poll()["access_token"]).get("/api/v1/me").json()["name"] == "ann"
    assert poll()["error"] == ("expired_token" if approve else "access_denied")
