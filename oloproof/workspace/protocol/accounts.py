"""Messages about who a token is, and about signing in from a terminal."""

from msgspec import Struct

from oloproof_events.workspace import Role

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class Identity(Struct):
    workspace: str
    name: str
    role: Role
    project: str | None
    promote: bool


class DeviceCodes(Struct):
    device_code: str
    user_code: str
    verification_uri: str
    verification_uri_complete: str
    expires_in: int
    interval: int = 5


class Granted(Struct):
    access_token: str
    expires_in: int
    token_type: str = "Bearer"
