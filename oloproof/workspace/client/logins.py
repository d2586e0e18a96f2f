"""Which workspace to talk to, and with what token. A saved token is kept under its address."""

import os
import tempfile
from pathlib import Path

from msgspec import DecodeError, Struct, json
from platformdirs import user_config_path

from oloproof.errors import ConfigError
from oloproof.workspace.protocol.addresses import origin_of

URL_VARIABLE, TOKEN_VARIABLE = "OLOPROOF_URL", "OLOPROOF_TOKEN"


class Logins(Struct):
    tokens: dict[str, str] = {}
    """By address. The last is the one in use."""

    @staticmethod
    def path() -> Path:
        return user_config_path("oloproof", appauthor=False) / "logins.json"

    @classmethod
    def read(cls) -> "Logins":
        try:
            return json.decode(cls.path().read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except (DecodeError, UnicodeDecodeError):
            raise ConfigError(f"{cls.path()} is damaged. Delete it and sign in again.") from None

    def write(self) -> None:
        path = self.path()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # mode 0600
            draft.write(json.encode(self))
        os.replace(draft.name, path)

    def address(self, named: str | None = None) -> str | None:
        url = named or os.environ.get(URL_VARIABLE, "").strip()
        return origin_of(url) if url else next(reversed(self.tokens), None)


def current() -> tuple[str, str]:
    """The address and the token: the environment's, or else those of the last sign-in."""
    url, token = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, TOKEN_VARIABLE))
    if token:
        if not url:
            raise ConfigError(f"{TOKEN_VARIABLE} is set, but not {URL_VARIABLE}. Set both.")
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{TOKEN_VARIABLE} holds characters that no token has. Set it again.")
        return origin_of(url), token
    logins = Logins.read()
    address = logins.address()
    if address not in logins.tokens:
        raise ConfigError(
            f"You are not signed in to {address or 'a workspace'}. Run `oloproof login --url "
            f"{address or 'URL'}`, or set {URL_VARIABLE} and {TOKEN_VARIABLE}."
        )
    return address, logins.tokens[address]
