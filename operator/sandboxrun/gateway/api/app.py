"""Puts the routes together, with their OpenAPI document."""

import json
from functools import cache
from http import HTTPStatus
from typing import Any, NoReturn

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from sandboxrun.client.errors import InvalidRequestError, NotFoundError
from sandboxrun.common.constants import RELEASE, Object
from sandboxrun.common.patterns import IN_WORDS
from sandboxrun.gateway.api import files, models, runs, sdk, sessions, sharing, work
from sandboxrun.gateway.api.page import render_page
from sandboxrun.gateway.errors import invalid

DESCRIPTION = """Run untrusted code in sandboxes. Send an API key or a sandbox token as `Authorization: Bearer`.

A terminal is a WebSocket at `/v1/sessions/{id}/terminal`, with the optional parameters `command` (once for each word),
`rows`, `columns` and `user`. Binary messages are its input and output. The client's text messages set its size, as
`{"rows": 24, "columns": 80}`, and the server's last message is a Result. A browser offers the subprotocols `sandboxrun`
and `bearer.TOKEN` in place of the header."""
MAX_FAULTS = 5


def refuse_fields(_: object, error: Any) -> NoReturn:
    """The gate answers for all errors. No message quotes the input, which may hold a secret."""

    def sentence(fault: Object) -> str:
        field = ".".join(map(str, fault["loc"][1:]))[:200] or fault["loc"][0]
        if fault["type"] == "json_invalid":
            return f"The body is not JSON, from character {field} on."
        if fault["type"] == "extra_forbidden":
            return f"There is no field {field}."
        words = IN_WORDS.get(fault.get("ctx", {}).get("pattern"))
        return f"{field}: {f'use {words}' if words else fault['msg']}."

    raise invalid(" ".join(map(sentence, error.errors()[:MAX_FAULTS])))


def _refuse_route(_: object, error: Any) -> NoReturn:
    if error.status_code == HTTPStatus.NOT_FOUND:
        raise NotFoundError("NotFound", "There is no such route. /docs lists them.")
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        raise InvalidRequestError("MethodNotAllowed", "The route does not take this method. /docs lists them.")
    raise invalid("The body is not JSON in UTF-8.")


def _plain(schema: Any) -> Any:
    """Without what only Kubernetes knows, and without null, which no answer holds."""
    if isinstance(schema, list):
        return list(map(_plain, schema))
    if not isinstance(schema, dict):
        return schema
    if {"type": "null"} in schema.get("anyOf", []):
        choices = [each for each in schema["anyOf"] if each != {"type": "null"}]
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return _plain((choices[0] if len(choices) == 1 else {"anyOf": choices}) | rest)
    typed = {"type": ["string", "integer"]} if schema.get("x-kubernetes-int-or-string") else {}
    dropped = ("x-kubernetes", "title") if "type" in schema or "anyOf" in schema or typed else ("x-kubernetes",)
    return {key: _plain(value) for key, value in schema.items() if not key.startswith(dropped)} | typed


@cache
def document() -> Object:
    whole: Object = _plain(build_app().openapi())
    whole["components"]["schemas"]["Chunk"] = _plain(models.Chunk.model_json_schema())
    whole["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    return whole | {"security": [{"bearer": []}]}


def build_app() -> FastAPI:
    failure = {"model": models.Error, "description": "An error. With status 429, `Retry-After` says when to come back."}
    app = FastAPI(
        title="SandboxRun",
        description=DESCRIPTION,
        version=RELEASE,
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": failure, "5XX": failure},
    )
    # The routes that must be fastest are matched first.
    for part in (work, runs, sessions, files, sharing, sdk):
        app.include_router(part.router)
    for kind in (RequestValidationError, WebSocketRequestValidationError):
        app.add_exception_handler(kind, refuse_fields)
    app.add_exception_handler(HTTPException, _refuse_route)

    @app.get("/openapi.json", include_in_schema=False)
    async def read_document() -> Response:
        return Response(json.dumps(document()), media_type="application/json")

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def read_page() -> Response:
        return HTMLResponse(render_page(document()))

    return app
