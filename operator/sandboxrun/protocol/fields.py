"""What several of the runner's messages hold."""

import base64
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from sandboxrun.api.base import Model


def _decode(value: object) -> object:
    return base64.b64decode(value, validate=True) if isinstance(value, str) else value


Binary = Annotated[bytes, BeforeValidator(_decode), PlainSerializer(lambda data: base64.b64encode(data).decode())]


class RunnerLanguage(Model):
    command: list[str]
    file_name: str
    stateful: bool
    # For cases: what builds the file once, and what starts the result.
    compile: list[str] | None = None
    run: list[str] | None = None
