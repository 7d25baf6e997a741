"""The OpenAPI description, from the same pydantic records that the routes answer with."""

import re
from collections.abc import Callable
from typing import Any

from apiflask import APIFlask
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from segwright_gateway.http.access import access_to

REFERENCE = "#/components/schemas/{model}"
BINARY = {"schema": {"type": "string", "format": "binary"}}
ERROR = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
FILES = {"type": "array", "items": BINARY["schema"]}
STUDY = {
    "application/octet-stream": BINARY,
    "multipart/form-data": {"schema": {"properties": {"file": FILES, "prior": FILES}}},
    'multipart/related; type="application/dicom"': BINARY,
}

_records: dict[type[BaseModel], None] = {}


def json_of(record: type[BaseModel], many: bool = False) -> dict[str, Any]:
    _records[record] = None
    schema = {"$ref": REFERENCE.format(model=record.__name__)}
    return {"application/json": {"schema": {"type": "array", "items": schema} if many else schema}}


def files_of(*media_types: str) -> dict[str, Any]:
    return dict.fromkeys(media_types, BINARY)


def documented[View: Callable[..., object]](
    answer: dict[str, Any], body: dict[str, Any] | None = None, status: int = 200
) -> Callable[[View], View]:
    """Say what a route answers with, and what it takes, as content by media type."""
    operation: dict[str, Any] = {
        "responses": {
            str(status): {"description": "Success", "content": answer},
            "default": {"description": "Error", "content": {"application/json": {"schema": ERROR}}},
        }
    }
    if body:
        operation["requestBody"] = {"required": True, "content": body}

    def mark(view: View) -> View:
        view.__dict__["operation"] = operation
        return view

    return mark


def complete(app: APIFlask, spec: dict[str, Any]) -> dict[str, Any]:
    """Add what `documented` and `allow` have said to APIFlask's description."""
    _, schemas = models_json_schema([(r, "validation") for r in _records], ref_template=REFERENCE)
    spec["components"] = {
        "schemas": schemas["$defs"],
        "securitySchemes": {name: {"type": "http", "scheme": name} for name in ("bearer", "basic")},
    }
    routes = app.url_map.bind("")
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            endpoint, _ = routes.match(re.sub(r"{\w+}", "0", path), method.upper())
            operation["responses"].pop("404", None)
            operation["responses"].pop("400", None)
            operation |= getattr(app.view_functions[endpoint], "operation", {})
            if (access := access_to(app, endpoint)) != "open":
                operation["security"] = [{"bearer": [access]}, {"basic": [access]}]
    return spec
