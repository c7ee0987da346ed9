"""Turns a sandbox's HTTP request into an Attempt for the policy, and a refusal into an HTTP response."""

from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

from mitmproxy.http import Request, Response
from mitmproxy.net.http.http1 import assemble_response, read_request_head

from sandboxrun.proxy.policy import Attempt, RefusalError


@dataclass(frozen=True)
class FirstRequest:
    """The request that opens a connection to the proxy: a CONNECT, or a plain HTTP request for a whole URL."""

    head: bytes
    attempt: Attempt
    proxy_authorization: bytes


def parse_first_request(head: bytes) -> FirstRequest:
    """Raises RefusalError if the request is malformed or names no host."""
    request = _parse(head)
    authorization = request.headers.get("proxy-authorization", "").encode("ascii", "replace")
    return FirstRequest(head, request_attempt(Attempt(request.host, request.port), request), authorization)


def _parse(head: bytes) -> Request:
    with suppress(ValueError, IndexError):
        if (request := read_request_head(head.split(b"\r\n")[:-2])).host:
            return request
    message = "This is SandboxRun's proxy. Send CONNECT, or a request for a whole URL."
    raise RefusalError("unlisted", message, HTTPStatus.BAD_REQUEST)


def request_attempt(base: Attempt, request: Request) -> Attempt:
    hosts = (*request.headers.get_all("host"), *filter(None, [request.authority]))
    return replace(base, request_hosts=hosts, method=request.method)


def refusal_response(refusal: RefusalError) -> Response:
    """The message is in the status line as well as the body, as many clients show only that for a refused CONNECT."""
    text = str(refusal).encode("ascii", "replace").decode()
    response = Response.make(refusal.status, f"{text}\n", {"Content-Type": "text/plain"})
    response.reason = " ".join(text.split())
    return response


def closing_refusal(refusal: RefusalError) -> bytes:
    """The encoded response to a refused first request, after which the proxy closes the connection."""
    response = refusal_response(refusal)
    response.headers["Connection"] = "close"
    if refusal.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        response.headers["Proxy-Authenticate"] = 'Basic realm="sandboxrun"'
    encoded: bytes = assemble_response(response)
    return encoded
