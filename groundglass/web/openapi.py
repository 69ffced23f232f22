"""An OpenAPI description, from the views' docstrings and the dataclasses that they answer with."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import Flask
from pydantic import ConfigDict, TypeAdapter, create_model

from groundglass import __version__

View = TypeVar("View", bound=Callable[..., Any])
Answers = dict[int, tuple[type | None, str]]
FILES = {
    "type": "array",
    "items": {"type": "string", "format": "binary"},
    "description": "DICOM, volume files, pictures, or archives of them.",
}

_operations: dict[Callable[..., Any], tuple[Answers, type | None]] = {}


def described(answers: Answers, form: type | None = None) -> Callable[[View], View]:
    """`form` is a dataclass of the fields that go with the uploaded files."""

    def register(view: View) -> View:
        _operations[view] = answers, form
        return view

    return register


def description(app: Flask) -> dict[str, Any]:
    schemas: dict[str, Any] = {}

    def reference(kind: type) -> dict[str, str]:
        # A dataclass takes its configuration from the model that holds it.
        holder = create_model("Holder", __config__=ConfigDict(use_attribute_docstrings=True), held=(kind, ...))
        schemas.update(TypeAdapter(holder).json_schema(ref_template="#/components/schemas/{model}")["$defs"])
        return {"$ref": f"#/components/schemas/{kind.__name__}"}

    paths: dict[str, Any] = {}
    for rule in app.url_map.iter_rules():
        if (view := app.view_functions[rule.endpoint]) not in _operations:
            continue
        answers, form = _operations[view]
        responses = {
            str(status): {"description": text}
            | ({"content": {"application/json": {"schema": reference(kind)}}} if kind else {})
            for status, (kind, text) in answers.items()
        }
        operation: dict[str, Any] = {"operationId": view.__name__, "summary": view.__doc__, "responses": responses}
        if form:
            reference(form)
            fields = {"files": FILES, **schemas.pop(form.__name__)["properties"]}
            body = {"schema": {"type": "object", "properties": fields, "required": ["files"]}}
            operation["requestBody"] = {"required": True, "content": {"multipart/form-data": body}}
        if rule.arguments:
            place = {"in": "path", "required": True, "schema": {"type": "string"}}
            operation["parameters"] = [{"name": name, **place} for name in rule.arguments]
        if "groundglass-site" in app.extensions and rule.rule.startswith("/api/"):
            operation["security"] = [{"token": []}]
        path = paths.setdefault(rule.rule.replace("<", "{").replace(">", "}"), {})
        path |= {method.lower(): operation for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}}
    info = {"title": "Groundglass", "version": __version__}
    components = {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": components}
