"""A runner's key: making it, signing sealed runs with it, and checking who signed one."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from oloproof.errors import ConfigError, VerificationError
from oloproof_events.signatures import Signature, statement
from oloproof_projections.run.state import RunState

KEY_VARIABLE = "OLOPROOF_RUNNER_KEY"
_PREFIX = "ed25519:"
_MAX_KEY_BYTES = 4096


def key_text(key: bytes) -> str:
    return _PREFIX + key.hex()


def public_key(text: str) -> bytes:
    """The message does not repeat the text, which may be a private key given by mistake."""
    if found := re.fullmatch(f"(?:{_PREFIX})?([0-9a-f]{{64}})", text.strip().lower()):
        return bytes.fromhex(found[1])
    raise ConfigError(
        f"A public key is {_PREFIX} and 64 hexadecimal digits, as `oloproof runner keygen` printed "
        "it. Give that line, and not the key's file."
    )


class Signer:
    def __init__(self, pem: bytes) -> None:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            private = load_pem_private_key(pem, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise ConfigError(
                f"{KEY_VARIABLE} names a file that is no unencrypted Ed25519 private key. Make one "
                "with `oloproof runner keygen --output FILE`."
            )
        self._private, self.key = private, private.public_key().public_bytes_raw()

    @classmethod
    def generate(cls, path: Path) -> Self:
        """A new key, in a file that only its owner can read. No file is ever replaced."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import (
            Encoding,
            NoEncryption,
            PrivateFormat,
        )

        pem = Ed25519PrivateKey.generate().private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        )
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(pem)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}. Name a new file.") from None
        return cls(pem)

    @classmethod
    def from_environment(cls) -> Self | None:
        named = os.environ.get(KEY_VARIABLE, "").strip()
        if not named:
            return None
        try:
            with open(os.path.expanduser(named), "rb") as file:
                return cls(file.read(_MAX_KEY_BYTES))
        except OSError as error:
            raise ConfigError(
                f"The file that {KEY_VARIABLE} names cannot be read: {error.strerror}. Set it to "
                "the path of the key's file, and not to the key itself."
            ) from None

    def sign(self, state: RunState) -> Signature:
        return self.sign_head(state.started.project, state.head)

    def sign_head(self, project: str, head: bytes) -> Signature:
        return Signature(self.key, self._private.sign(statement(project, head)))


def signers(state: RunState, signatures: Iterable[Signature]) -> list[bytes]:
    """The keys that signed the run. A signature that does not hold makes it unsound."""
    keys = []
    for signature in signatures:
        if not signature.covers(state.started.project, state.head):
            problem = f"the signature of {key_text(signature.key)} is not for this project and head"
            raise VerificationError(state.run, None, problem)
        if state.started.uses_cache:
            raise VerificationError(state.run, None, "it is signed, but a signed run uses no cache")
        keys.append(signature.key)
    return keys


def require_signer(state: RunState, found: Collection[bytes], wanted: Collection[bytes]) -> None:
    if not set(found) & set(wanted):
        by = ", ".join(map(key_text, found))
        problem = f"it is signed by {by}, and by no key given" if found else "it is not signed"
        raise VerificationError(state.run, None, problem)
