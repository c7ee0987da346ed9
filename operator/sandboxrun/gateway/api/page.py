"""The OpenAPI document as one page of HTML, which needs no script and nothing from elsewhere."""

import html
import re
from collections.abc import Iterable, Iterator

from sandboxrun.common.constants import Object

STYLE = """
:root { color-scheme: light dark } body { font: 16px/1.5 system-ui; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 3rem } h3 { margin: 2rem 0 0; font-family: ui-monospace, monospace; font-size: 1rem } p { margin: .5rem 0 }
table { border-collapse: collapse; width: 100% } td { border-top: 1px solid #8884; padding: .2rem .8rem .2rem 0; vertical-align: top }
td:first-child, td:nth-child(2) { width: 22% } pre { overflow: auto; padding: 1rem; background: #8882 }
"""  # noqa: E501
EXAMPLE = """curl "$SANDBOXRUN_URL/v1/runs" --oauth2-bearer "$SANDBOXRUN_API_KEY" -d '{"code": "print(6 * 7)"}'"""


def _text(markdown: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(markdown)).replace("\n\n", "<p>")


def _type(schema: Object) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f'<a href="#{name}">{name}</a>'
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "enum" in schema:
        return ", ".join(f"<code>{each}</code>" for each in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    kind = "bytes" if schema.get("format") == "binary" else schema.get("type", "events")
    return " or ".join(kind) if isinstance(kind, list) else str(kind)


def _table(rows: Iterable[tuple[str, Object, str]]) -> str:
    cells = (f"<tr><td><code>{name}</code><td>{_type(schema)}<td>{_text(meaning)}" for name, schema, meaning in rows)
    return f"<table>{''.join(cells)}</table>"


def _rows(operation: Object) -> Iterator[tuple[str, Object, str]]:
    for each in operation.get("parameters", []):
        if each["in"] != "path":
            yield each["name"], each["schema"], f"In the {each['in']}. {each.get('description', '')}"
    for content in operation.get("requestBody", {}).get("content", {}).values():
        yield "body", content["schema"], ""
    for status, answer in operation["responses"].items():
        if status.startswith("2"):
            schema = next((each["schema"] for each in answer.get("content", {}).values() if "schema" in each), None)
            yield status, schema or {"type": "no body"}, answer["description"].removeprefix("Successful Response")


def render_page(document: Object) -> str:
    parts = [
        f'<!doctype html><html lang="en"><title>SandboxRun API</title><style>{STYLE}</style><h1>SandboxRun API</h1>'
    ]
    parts.append(f"<pre>{html.escape(EXAMPLE)}</pre><p>{_text(document['info']['description'])}")
    parts.append(
        '<p>A failure is an <a href="#Error">Error</a>. All of this is in <a href="openapi.json">openapi.json</a>.'
    )
    groups: dict[str, list[str]] = {"Runs": [], "Sessions": []}
    for path, operations in document["paths"].items():
        for method, each in operations.items():
            text = f"<h3>{method.upper()} {path}</h3><p>{_text(each['description'])}</p>{_table(_rows(each))}"
            groups.setdefault(each["tags"][0], []).append(text)
    for name, schema in sorted(document["components"]["schemas"].items()):
        fields = ((field, each, each.get("description", "")) for field, each in schema.get("properties", {}).items())
        content = _table(fields) if "properties" in schema else f"<p>{_type(schema)}"
        groups.setdefault("Types", []).append(
            f'<h3 id="{name}">{name}</h3><p>{_text(schema.get("description", ""))}</p>{content}'
        )
    return "\n".join([*parts, *(f"<h2>{title}</h2>{''.join(texts)}" for title, texts in groups.items())])
