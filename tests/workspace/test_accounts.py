"""Managing members, on the Settings page and with `admin`."""

from harness import Project
from workspace_harness import PASSWORD, csrf_of


def roles(team):
    with team.opened() as space:
        return dict(space.store.query("SELECT name, role FROM members"))


def test_inviting_an_existing_name_changes_nothing_and_a_password_link_keeps_the_role(team):
    team.invitation("rita", "reviewer")
    http, members = team.http(cookie=team.cookie("olga", "owner")), f"{team.pages}/settings/members"
    csrf = csrf_of(http.get(f"{team.pages}/settings").text)

    def post(path, name, role="member"):
        return http.post(members + path, data={"csrf": csrf, "name": name, "role": role})

    for name in ("Rita", "olga"):
        refused = post("", name)
        assert refused.status_code == 409 and "/join/" not in refused.text
    assert "/join/olo_" in http.send(post("/password-link", "rita").next_request).text
    assert post("/role", "olga").status_code == 409
    assert roles(team) == {"olga": "owner", "rita": "reviewer"}
    assert post("/role", "rita").status_code == 303
    assert roles(team)["rita"] == "member"
    assert "Changed the role of rita to member" in team.page("/audit")


def test_admin_takes_its_options_anywhere_and_changes_a_role_only_when_told_to(team, tmp_path):
    call, data, space = Project(tmp_path).call, team.served.data, team.name
    for form in (
        ["--data", data, "--workspace", space, "member", "add", "a", "--role", "reviewer"],
        ["member", f"--data={data}", "--name", "b", "add", "--role=reviewer", "--workspace", space],
        [
            "--role",
            "reviewer",
            "member",
            "add",
            "--name",
            "c",
            "--workspace",
            space,
            "--data",
            data,
        ],
    ):
        assert "/join/" in call("admin", *form, expect=0).out
    admin = "admin", "--data", data, "--workspace", space
    call(*admin, "member", "add", "a", expect=0)
    assert "now owner" in call(*admin, "member", "add", "b", "--role", "owner", expect=0).err
    assert roles(team) == {"a": "reviewer", "b": "owner", "c": "reviewer"}
    token = call(*admin, "--promote", "token", "create", "--name", "ci", expect=0).out.strip()
    assert team.http(token).get("/api/v1/me").json()["promote"]
    assert "--name" in call(*admin, "token", "create", expect=2).err


def test_the_same_join_form_sent_twice_signs_in_and_a_used_link_does_nothing_else(team):
    link, http = team.invitation("jo", "member"), team.http()
    form = {"csrf": csrf_of(http.get(link).text), "name": "jo", "password": PASSWORD}
    before = http.cookies["oloproof"]
    for _ in range(2):  # a browser drops the first answer, with its cookie
        assert team.http(cookie=before).post(link, data=form).status_code == 303
    other = team.http(cookie=before).post(link, data=form | {"password": "another password"})
    assert other.status_code == 404 and "was used or has expired" in other.text


def test_an_expired_invitation_says_so(team, tmp_path):
    team.invitation("late", "member")
    assert "Invitation expired" not in team.page("/settings")
    with team.opened() as space, space.writing() as store:
        store.query("UPDATE members SET invited_until = 1")
    assert "Invitation expired" in team.page("/settings")
    admin = "admin", "--data", team.served.data, "--workspace", team.name
    assert "invitation expired" in Project(tmp_path).call(*admin, "member", "list", expect=0).out


def test_a_token_for_an_unknown_project_needs_to_be_meant(bot, team):
    bot.pin()
    http, path = team.http(team.owner), f"{team.pages}/settings/tokens"
    refused = http.post(path, data={"name": "ci", "project": "tset"})
    assert refused.status_code == 422 and "Did you mean &#39;test&#39;?" in refused.text
    for form in ({"project": "test"}, {"project": "next", "new_project": "true"}):
        made = http.post(path, data={"name": form["project"], **form}, follow_redirects=True)
        assert "OLOPROOF_TOKEN=olo_" in made.text and "olo_" not in team.page("/settings")
    admin = "admin", "--data", team.served.data, "--workspace", team.name, "token", "create"
    assert "'test'" in bot.call(*admin, "--name", "ci", "--project", "tset", expect=0).err


def test_a_mistyped_device_code_can_be_corrected(team):
    reply = team.http(cookie=team.cookie("ann", "member")).get("/device?code=BCDF-GHJ")
    assert reply.status_code == 404 and "No sign-in is waiting" in reply.text
    assert 'name="code" value="BCDF-GHJ"' in reply.text
