"""The OpenAPI document, made from the route table and the handlers' types."""

import re
from collections.abc import Sequence
from inspect import getdoc
from typing import Any, get_type_hints

from msgspec import json, structs

from oloproof.version import VERSION
from oloproof.workspace.protocol.api import Problem
from oloproof.workspace.server.routing import Audience, Download, Route


def document(routes: Sequence[Route]) -> dict[str, Any]:
    wanted: list[tuple[Any, dict[str, Any]]] = []

    def schema(kind: Any) -> dict[str, Any]:
        """Filled in below, since the types share their components."""
        wanted.append((kind, {}))
        return wanted[-1][1]

    def content(kind: Any, media: str = "application/json") -> dict[str, Any]:
        if kind in (bytes, Download):
            return {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        return {media: {"schema": schema(kind)}}

    def parameter(name: str, place: str, kind: Any, required: bool = True) -> dict[str, Any]:
        return {"name": name, "in": place, "required": required, "schema": schema(kind)}

    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        takes = route.parameters
        parameters = [
            parameter(name, "path", takes.get(name, str))
            for name in re.findall(r"{(\w+)}", route.path)
        ]
        for field in structs.fields(takes["query"]) if "query" in takes else ():
            parameters.append(parameter(field.name, "query", field.type, field.required))
        operation = paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": route.handler.__name__,
            "description": getdoc(route.handler) or "",
            "x-access": route.access.name,
            "security": [] if route.access is Audience.anyone else [{"token": []}],
            "parameters": parameters,
            "responses": {
                "200": {
                    "description": "Done.",
                    "content": content(get_type_hints(route.handler)["return"]),
                },
                "4XX": {"description": "Refused.", "content": content(Problem)},
            },
        }
        for name, media in (
            ("body", "application/json"),
            ("form", "application/x-www-form-urlencoded"),
        ):
            if name in takes:
                body = {"required": True, "content": content(takes[name], media)}
                operation["requestBody"] = body
    schemas, components = json.schema_components(
        [kind for kind, _ in wanted], ref_template="#/components/schemas/{name}"
    )
    for (_, place), made_schema in zip(wanted, schemas, strict=True):
        place.update(made_schema)
    made = {
        "openapi": "3.1.0",
        "info": {"title": "Oloproof workspace", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    # Python's \Z is $ in the dialect of JSON Schema.
    portable: dict[str, Any] = json.decode(json.encode(made).replace(rb'\\Z"', b'$"'))
    return portable
