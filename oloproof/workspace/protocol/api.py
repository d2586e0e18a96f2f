"""What every request and reply of the API has in common."""

from typing import Annotated

from msgspec import Meta, Struct

API = "/api/v1"
FORMAT_HEADER = "oloproof-format"
"""The newest format that a client reads. One that sends none reads format 1."""
MAX_BODY_BYTES = 4 << 20
"""For one request, after decompression."""
ProjectName = Annotated[str, Meta(min_length=1, max_length=200)]


class Problem(Struct):
    error: str
    error_description: str = ""


class Done(Struct):
    ok: bool = True
