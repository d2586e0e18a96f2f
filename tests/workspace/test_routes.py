"""Who may reach each route, and what every response and request is held to."""

import gzip
import re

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
    "promoter": {"owner", "promoter"},
    "owner": {"owner"},
    "worker": {"worker"},
}
NO_RUN = "run_" + "0" * 26


def address(route, team, run=NO_RUN):
    values = {"workspace": team.name, "run": run, "baseline": run}
    return re.sub(r"{(\w+)}", lambda found: values.get(found[1], "0" * 32), route.path)


def test_only_health_static_files_and_signing_in_are_open():
    assert {route.path for route in ROUTES if route.access.name == "anyone"} == OPEN


def test_every_route_admits_its_roles_and_no_other_workspace(team, served):
    callers = {role: team.http(team.token(role)) for role in ROLES - {"promoter"}}
    callers["promoter"] = team.http(team.token(promote=True))
    other = Team(served)
    strangers = other.http(other.owner), other.http(cookie=other.cookie("eve", "owner"))
    unknown = team.http(), team.http(f"olo_{team.name}_0"), team.http(team.cookie("ann", "owner"))
    for route in (route for route in ROUTES if route.path not in OPEN):
        asked = route.method, address(route, team)
        for http in unknown:
            reply = http.request(*asked)
            to_sign_in = reply.headers.get("location", "").startswith("/sign-in")
            assert reply.status_code == 401 or to_sign_in, asked
        for role, http in callers.items():
            status = http.request(*asked).status_code
            assert status < 500 and status != 401, (asked, role)
            assert (status != 403) == (role in ADMITTED[route.access.name]), (asked, role)
        for http in strangers if "{workspace}" in route.path else ():
            assert http.request(*asked).status_code == 403, asked


def test_a_browser_cannot_write_without_the_forms_value(team):
    http = team.http(cookie=team.cookie("ann", "owner"))
    for route in ROUTES:
        if route.method != "GET" and not route.path.startswith("/api/v1/device"):
            reply = http.request(route.method, address(route, team), data={"csrf": "0"})
            assert reply.status_code == 403, route.path
    page = http.get(f"{team.pages}/settings")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    form = {"csrf": csrf_of(page.text), "name": "ci", "project": "test"}
    assert "OLOPROOF_TOKEN=olo_" in http.post(f"{team.pages}/settings/tokens", data=form).text


def test_a_projects_token_reaches_nothing_of_another_project(bot, team):
    run, token = bot.pin(), team.token("owner", project="other")
    http = team.http(token)
    for route in ROUTES:
        if "{workspace}" in route.path:
            path = address(route, team, run) + "?project=test"
            reply = http.request(route.method, path, json={})
            assert reply.is_client_error or route.any_project, path
            assert reply.is_client_error or run[-8:] not in reply.text, path
    assert team.push_bundle(bot.bundle(), token, project="other").status_code == 403
    assert team.runs() == [run]


def test_the_openapi_document_lists_the_api_with_each_routes_access(team):
    paths = team.http(team.owner).get("/api/v1/openapi.json").json()["paths"]
    listed = {(m.upper(), p, o["x-access"]) for p, item in paths.items() for m, o in item.items()}
    assert listed == {(r.method, r.path, r.access.name) for r in API_ROUTES}


def test_a_run_that_is_not_there_is_not_found(team):
    body = {"pin": {}, "erasures": {"categories": ["raw_inputs"]}, "supersession": {"reason": "r"}}
    http = team.http(team.owner)
    for route in ROUTES:
        if "{run}" in route.path and (route.method == "GET" or route in API_ROUTES):
            act = route.path.rpartition("/")[2]
            sent = {"baseline": NO_RUN} if act == "comparisons" else body.get(act, {})
            assert http.request(route.method, address(route, team), json=sent).status_code == 404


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
