"""Signing in from a terminal: the device flow of RFC 8628."""

import time
from collections.abc import Callable

from oloproof.errors import ConfigError
from oloproof.workspace.client.connection import Connection, Declined, Unanswered
from oloproof.workspace.protocol.accounts import DEVICE_GRANT, DeviceCodes, Granted

_CLIENT = {"client_id": "oloproof"}
_SLOWER_S = 5


def obtain_token(url: str, show: Callable[[DeviceCodes], None]) -> str:
    with Connection(url) as connection:
        codes = connection.call("POST", "/device/code", DeviceCodes, data=_CLIENT)
        show(codes)
        poll = {**_CLIENT, "grant_type": DEVICE_GRANT, "device_code": codes.device_code}
        interval, deadline = max(codes.interval, 1), time.monotonic() + codes.expires_in
        while time.monotonic() + interval < deadline:
            time.sleep(interval)
            try:
                return connection.call("POST", "/device/token", Granted, data=poll).access_token
            except Unanswered:
                interval *= 2
            except Declined as refusal:
                if refusal.code == "slow_down":
                    interval += _SLOWER_S
                elif refusal.code != "authorization_pending":
                    raise ConfigError(f"{refusal} Run `oloproof login` again.") from None
    raise ConfigError("The code expired before it was approved. Run `oloproof login` again.")
