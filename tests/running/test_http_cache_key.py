"""What fills an HTTP system's headers is in its cache key, except for credentials."""

from harness import loopback
from oloproof.systems.http import HttpSystem
from oloproof.systems.settings import HttpSettings, SystemSettings


def test_a_header_that_selects_the_model_is_in_the_key_and_its_key_is_not(project):
    with loopback(lambda request: request.reply(request.json)) as server:
        headers = {"X-Model": "${MODEL}", "Authorization": "Bearer ${BOT}"}
        http = {"url": server.url, "headers": headers}
        project.set_up(rows=3, rules=[], system={"version": "1", "http": http})
        calls = []
        for model, key in (("large", "first-key"), ("large", "other-key"), ("small", "other-key")):
            project.env |= {"MODEL": model, "BOT": key}
            project.cli("run", expect=0)
            calls.append(len(server.requests))
    assert calls == [3, 3, 6]


def test_only_credentials_are_left_out_of_the_key(monkeypatch):
    def key(value, url="http://localhost/", **headers):
        monkeypatch.setenv("VALUE", value)
        filled = {name: text.replace("@", value) for name, text in headers.items()}
        http = HttpSettings(url=url.replace("$", value), headers=filled)
        return HttpSystem(SystemSettings(name="bot"), http).unstored

    def counts(**where):
        return key("value-1", **where) != key("value-2", **where)

    assert counts(url="http://localhost/?model=$")
    assert counts(Tenant="${VALUE}") and counts(Tenant="@")
    assert counts(Cookie="session=abc; variant=${VALUE}") and counts(Cookie="variant=@")
    assert not counts(url="http://localhost/?model=a&api_key=$")
    assert not counts(url="http://me:$@localhost/")
    assert not counts(Authorization="Bearer @") and not counts(ApiKey="${VALUE}")
    assert not counts(Cookie="auth_token=${VALUE}; variant=a")
