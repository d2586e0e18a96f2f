"""A request's parts as the types that its handler declares, within the limits of size and time."""

import zlib
from typing import Any

import anyio
from msgspec import DecodeError, convert, json, structs
from msgspec.inspect import VarTupleType, type_info
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request

from oloproof.workspace.errors import (
    Refusal,
    TooLarge,
)
from oloproof.workspace.protocol.api import API, MAX_BODY_BYTES
from oloproof.workspace.server.rejections import Rejection
from oloproof.workspace.server.routing import Route

MAX_FORM_BYTES = 64 << 10
_PATIENCE_S = 300
_BAD_ADDRESS = "A part of this address is missing or mistyped. Check that it was copied whole."


async def read_body(request: Request, route: Route) -> bytes:
    limit = MAX_BODY_BYTES if "body" in route.parameters else MAX_FORM_BYTES
    too_large = TooLarge(f"The request is past the limit of {limit >> 10} KB.", "too_large")
    coding = request.headers.get("content-encoding", "identity").lower()
    if coding not in ("identity", "gzip"):
        raise Rejection(415, "Send the request as it is, or with gzip.")
    data = bytearray()
    try:
        with anyio.fail_after(_PATIENCE_S):
            async for part in request.stream():
                data += part
                if len(data) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Rejection(408, "The request never arrived whole.") from None
    if coding == "identity":
        return bytes(data)
    inflater = zlib.decompressobj(wbits=31)
    try:
        body = inflater.decompress(data, limit + 1)
    except zlib.error:
        body = b""
    if len(body) > limit:
        raise too_large
    if not inflater.eof:
        raise Refusal("The request is not valid gzip.", "invalid_request")
    return body


def fields_of(body: bytes) -> QueryParams:
    return QueryParams(body.decode(errors="replace"))


def _from_fields(fields: QueryParams, kind: Any) -> Any:
    given = {
        field.name: fields.getlist(field.name)
        if isinstance(type_info(field.type), VarTupleType)
        else fields[field.name]
        for field in structs.fields(kind)
        if field.name in fields
    }
    return convert(given, kind, strict=False)


def arguments(request: Request, route: Route, body: bytes) -> dict[str, Any]:
    parsed = {}
    for name, kind in route.parameters.items():
        try:
            if name == "body":
                parsed[name] = body if kind is bytes else json.decode(body, type=kind)
            elif name == "form":
                parsed[name] = _from_fields(fields_of(body), kind)
            elif name == "query":
                parsed[name] = _from_fields(request.query_params, kind)
            else:
                parsed[name] = convert(request.path_params[name], kind, strict=False)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            if route.method == "GET" and not route.path.startswith(API):
                raise Refusal(_BAD_ADDRESS, "invalid_request") from None
            raise Refusal(f"The {name} is not valid: {error}", "invalid_request") from None
    return parsed
