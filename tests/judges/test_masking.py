"""Which values count as credentials, and where each is masked."""

import json
import random
from base64 import b64encode
from urllib.parse import quote

import pytest

from oloproof import masking
from oloproof.masking import (
    mask_json,
    masked,
    register_credential,
    register_settings,
    without_secrets,
)


@pytest.fixture(autouse=True)
def _no_known_credentials(monkeypatch):
    monkeypatch.setattr(masking, "_known", masking._Credentials())


def encoded(value):
    return json.dumps(value, ensure_ascii=False).encode()


def test_settings_are_masked_by_the_words_of_their_names():
    secret = "client_secret token apiKey db_pass PASSWORD x-api-key API_KEY_PROD hf_token api_keys"
    plain = "max_tokens tokenizer eos_token sort_key api_key_env pass_rate author token_url bypass"
    for name in secret.split():
        assert without_secrets({"a": [{name: "Value-1"}]}) == {"a": [{name: "***"}]}
    for name in plain.split():
        assert without_secrets({name: "Value-1"}) == {name: "Value-1"}
    assert without_secrets({"password": 1234, "max_tokens": 5}) == {
        "password": "***",
        "max_tokens": 5,
    }


@pytest.mark.parametrize(
    "message",
    [
        "GET https://h/v1?model=a&api_key=CANARY1&x=2",
        "token_url=https://h/v1?key=CANARY1",
        "postgres://me:CANARY@1@db/x",
        "{'client_secret': 'CANARY one'}",
        r"{\"password\": \"CANARY\"}",
        "x-api-key: CANARY-1",
        "Authorization: Basic CANARY12abc=",
        "Authorization: Bearer CANARY.123456",
        "host=db password=CANARY",
        pytest.param("keyed=" * 2000 + "token=CANARY", id="nested"),
    ],
)
def test_a_message_loses_what_is_named_or_shaped_like_a_credential(message):
    assert "CANARY" not in masked(message)


def test_all_of_a_block_of_secrets_is_masked():
    assert without_secrets({"api_keys": {"search": "abc"}}) == {"api_keys": {"search": "***"}}


def test_an_ordinary_message_is_unchanged():
    message = (
        'max_tokens=512, tokenizer=cl100k_base, {"pass": "true"}, invalid token: expired. '
        "Basic authentication failed at http://localhost:80/a for key=user_id"
    )
    assert masked(message) == message


def test_variables_are_masked_even_when_the_app_sets_them_late(monkeypatch):
    output = encoded("hunter2! acme-corp, url-login-1. Reset your password")
    assert mask_json(output) is output
    monkeypatch.setenv("DB_PASS", "hunter2!")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:url-login-1@db/x")
    monkeypatch.setenv("TENANT", "acme-corp")
    monkeypatch.setenv("POSTGRES_PASSWORD", "password")
    assert mask_json(output) == encoded("*** acme-corp, ***. Reset your password")
    assert masked("refused hunter2!") == "refused ${DB_PASS}"


def test_an_output_loses_only_known_credentials_in_each_spelling():
    password = 'p/ss "wörd"'
    register_credential(password, user="me")
    register_settings({"client_secret": "from-config", "eos_token": "<|endoftext|>"})
    login = b64encode(f"me:{password}".encode()).decode()
    for form in (password, json.dumps(password)[1:-1], quote(password), login, "from-config"):
        assert json.loads(mask_json(encoded({form: [f"a {form}"]}))) == {"***": ["a ***"]}
    example = encoded("Set api_key=sk-abcdefghijklmnopqrstuvwx<|endoftext|>")
    assert mask_json(example) is example


def test_masked_json_is_still_json():
    draw = random.Random(0)
    secrets = ["n1234567", "12345678", 'a"b\\c/d,1']
    for secret in secrets:
        register_credential(secret)
    parts = [*secrets, "\n", "1234567", "\\", '"', "é"]
    for _ in range(300):
        text = "".join(draw.choices(parts, k=4))
        result, *numbers = json.loads(mask_json(encoded([text, 12345678, 0.123456789])))
        assert numbers == ["***", 0.123456789]
        assert (result == text) == all(secret not in text for secret in secrets)
        assert all(secret not in result for secret in secrets)
