"""Stores credentials: Secrets whose annotations tell the proxy where their values may go."""

import base64
from collections.abc import Callable, Sequence

from sandboxrun.client.errors import InvalidRequestError, NotFoundError
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.common.constants import HEADERS_ANNOTATION, HOSTS_ANNOTATION, Object
from sandboxrun.common.credentials import check_header_name, header_value
from sandboxrun.common.hosts import parse_pattern, split_list


async def set_secret(
    cluster: Cluster, name: str, value: str | bytes, hosts: Sequence[str], headers: Sequence[str], key: str
) -> None:
    if isinstance(hosts, str) or isinstance(headers, str):
        raise TypeError("hosts and headers must be lists")
    for host in hosts or [""]:
        _check(f"The host {host!r}", parse_pattern, host)
    for header in headers:
        _check("A header", check_header_name, header)
    try:
        text = header_value(value.encode(errors="replace") if isinstance(value, str) else value)
    except ValueError as error:
        raise InvalidRequestError("Invalid", f"The value {error}. Nothing was stored.") from None
    # Without `headers` the stored annotation stays, so that replacing a value never lifts that limit.
    marks = {HOSTS_ANNOTATION: ", ".join(hosts)} | ({HEADERS_ANNOTATION: ", ".join(headers)} if headers else {})
    fields: Object = {
        "metadata": {"name": name, "annotations": marks},
        "data": {key: base64.b64encode(text.encode()).decode()},
    }
    path = cluster.path("secrets", name, "/api/v1")
    try:
        stored = await cluster.request("GET", path)
    except NotFoundError:
        await cluster.request("POST", cluster.path("secrets", root="/api/v1"), fields)
    else:
        _check_replaceable(stored, key, hosts, headers)
        fields["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
        await cluster.request("PATCH", path, fields)


def _check(subject: str, check: Callable[[str], object], text: str) -> None:
    try:
        check(text)
    except ValueError as error:
        raise InvalidRequestError("Invalid", f"{subject} {error}.") from None


def _check_replaceable(stored: Object, key: str, hosts: Sequence[str], headers: Sequence[str]) -> None:
    """The annotations cover every key of a Secret, so changing them for one key must not affect another."""
    name, notes = stored["metadata"]["name"], stored["metadata"].get("annotations", {})
    if not split_list(notes.get(HOSTS_ANNOTATION, "")):
        raise InvalidRequestError("AlreadyExists", f"Secret {name} exists, and is no credential. Use another name.")
    others = stored.get("data", {}).keys() - {key}
    for kind, annotation, given in (("hosts", HOSTS_ANNOTATION, hosts), ("headers", HEADERS_ANNOTATION, headers)):
        marked = split_list(notes.get(annotation, "").lower())
        if others and given and set(marked) != set(map(str.lower, given)):
            raise InvalidRequestError(
                "AlreadyExists",
                f"Secret {name} also holds {', '.join(sorted(others))}, for {', '.join(marked) or f'all {kind}'}."
                f" Give the same {kind}, or use another name.",
            )
