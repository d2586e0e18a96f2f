"""The server's secrets. They derive from one key file for each workspace, outside its store, so a
copy of the store gives none of them away."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress

from oloproof.errors import StoreError
from oloproof.workspace.storage.workspace import Workspace

KEY_FILE = "site.key"
_KEY_BYTES = 32


def site_secret(space: Workspace, purpose: str) -> bytes:
    """32 bytes, the same for as long as the key file is. The first call makes that file."""
    path = space.folder / KEY_FILE
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=space.folder, delete=False) as draft:  # mode 0600
            draft.write(secrets.token_bytes(_KEY_BYTES))
            draft.flush()
            os.fsync(draft.fileno())
        with suppress(FileExistsError):  # of two that make it at once, the first stands
            os.link(draft.name, path)
        os.unlink(draft.name)
    key = path.read_bytes()
    if len(key) != _KEY_BYTES:
        raise StoreError(f"{path} is damaged. Restore it, or delete it to have a new one made.")
    return hmac.digest(key, purpose.encode(), "sha256")
