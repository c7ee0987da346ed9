"""Metrics and audit lines. They name a key, and never hold its value, a query, or anything of a sandbox's."""

import time
from typing import TYPE_CHECKING

from prometheus_client import Counter, Gauge, Histogram

from sandboxrun.serving.logs import audit

if TYPE_CHECKING:
    from sandboxrun.gateway.visits import Visit

REQUESTS = Counter("sandboxrun_gateway_requests", "Ended requests.", ["namespace", "key", "code"])
FIRST_BYTE = Histogram("sandboxrun_gateway_first_byte_seconds", "Time until an answer begins.", ["route"])
OPEN_REQUESTS = Gauge("sandboxrun_gateway_open_requests", "Requests and streams under way.")
KEYS_AGE = Gauge("sandboxrun_gateway_keys_age_seconds", "Time since the keys were last read.")
REFUSED_CONNECTIONS = Counter("sandboxrun_gateway_refused_connections", "Connections over the replica's limit.")


def record(visit: "Visit") -> None:
    scope, tenant = visit.scope, visit.tenant
    who = {"namespace": tenant.cluster.namespace if tenant else "", "key": tenant.name if tenant else ""}
    route = visit.route or getattr(scope.get("route"), "path", "")
    REQUESTS.labels(**who, code=visit.status).inc()
    if visit.answered_at:
        FIRST_BYTE.labels(route).observe(visit.answered_at - visit.began)
    facts = {
        "credential": "token"
        if visit.grant or visit.has_e2b_token
        else "key"
        if tenant and not visit.is_anonymous
        else "none",
        "method": scope.get("method", "WEBSOCKET"),
        "route": route,
        "object": visit.object or scope.get("path_params", {}).get("id", "")[:253],
        "status": visit.status,
        "code": visit.failure.reason if visit.failure else "",
        "ms": round(1000 * (time.monotonic() - visit.began)),
        "client": (scope.get("client") or [""])[0],
    }
    audit.info("request", extra=who | facts)
