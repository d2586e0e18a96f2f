"""Managing members, on the Settings page and with `admin`."""

from harness import Project
from workspace_harness import csrf_of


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
    assert "/join/olo_" in post("/password-link", "rita").text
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
