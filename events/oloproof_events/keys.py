"""Digests of things that could be guessed are keyed with a secret that stays with the team."""

from hashlib import blake2b, sha256

DIGEST_BYTES = 16


class ProjectKey:
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self._keyed = blake2b(key=sha256(secret.encode()).digest(), digest_size=DIGEST_BYTES)
        self.id = self.digest(b"key id")[:8].hex()

    def digest(self, data: bytes) -> bytes:
        keyed = self._keyed.copy()
        keyed.update(data)
        return keyed.digest()
