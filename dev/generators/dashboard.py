"""The Grafana dashboard, whose JSON is too repetitive to keep by hand."""

import json

from sandboxrun.common.constants import Object

SOURCE = {"type": "prometheus", "uid": "${source}"}
WIDTH, HEIGHT, COLUMNS = 8, 8, 3


def _rate(metric: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}(rate(sandboxrun_{metric}[$__rate_interval]))"


def _quantiles(metric: str, by: str = "") -> dict[str, str]:
    rate = _rate(f"{metric}_bucket", f"le, {by}" if by else "le")
    suffix = f" {{{{{by}}}}}" if by else ""
    return {f"p{rank}{suffix}": f"histogram_quantile({rank / 100}, {rate})" for rank in (50, 95)}


def _warm_share() -> str:
    starts = "run_startup_seconds_count"
    return " / ".join(_rate(f'{starts}{{sandbox=~"{kinds}"}}') for kinds in ("warm", "warm|cold"))


# A title, a unit, and the queries by their legend.
PANELS: list[tuple[str, str, dict[str, str]]] = [
    ("Ended runs", "ops", {"{{reason}}": _rate("runs_total", "reason") + " > 0"}),
    ("Start-up time", "s", _quantiles("run_startup_seconds", "sandbox")),
    ("Run time", "s", _quantiles("run_duration_seconds")),
    ("Warm hits", "percentunit", {"of runs outside sessions": _warm_share()}),
    ("Queued runs", "short", {"{{namespace}}": "topk(10, sum by (namespace) (sandboxrun_queued_runs))"}),
    ("Longest wait", "s", {"oldest queued run": "max(sandboxrun_oldest_queued_run_seconds)"}),
    ("Warm Pods", "short", {state: f"sum(sandboxrun_pool_{state}_pods)" for state in ("wanted", "ready")}),
    ("Failed proofs", "short", {"in 10 minutes": "sum(increase(sandboxrun_failed_proofs_total[10m]))"}),
    ("CPU of ended runs, cores", "short", {"{{namespace}}": f"topk(10, {_rate('cpu_seconds_total', 'namespace')})"}),
    ("Runs", "short", {state: f"sum(sandboxrun_{state}_runs)" for state in ("running", "stored")}),
    ("Calls to the API server", "reqps", {"{{code}}": _rate("api_requests_total", "code")}),
    ("Leaders", "short", {"{{lease}}": "sum by (lease) (sandboxrun_leader)"}),
    ("Proxy: connections", "ops", {"{{outcome}}": _rate("proxy_connections_total", "outcome") + " > 0"}),
    ("Proxy: open connections", "short", {"open": "sum(sandboxrun_proxy_open_connections)"}),
    ("Proxy: traffic", "Bps", {"{{direction}}": _rate("proxy_bytes_total", "direction")}),
    ("Gateway: requests", "reqps", {"{{code}}": _rate("gateway_requests_total", "code") + " > 0"}),
    (
        "Gateway: keys",
        "reqps",
        {"{{namespace}}/{{key}}": f"topk(10, {_rate('gateway_requests_total', 'namespace, key')})"},
    ),
    ("Gateway: open requests", "short", {"open": "sum(sandboxrun_gateway_open_requests)"}),
]


def _panel(index: int, title: str, unit: str, queries: dict[str, str]) -> Object:
    row, column = divmod(index, COLUMNS)
    return {
        "id": index + 1,
        "type": "timeseries",
        "title": title,
        "datasource": SOURCE,
        "gridPos": {"x": column * WIDTH, "y": row * HEIGHT, "w": WIDTH, "h": HEIGHT},
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend}
            for number, (legend, query) in enumerate(queries.items())
        ],
    }


def build_dashboard() -> str:
    dashboard = {
        "uid": "sandboxrun",
        "title": "SandboxRun",
        "description": "Written by `make generate`.",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [{"name": "source", "label": "Source", "type": "datasource", "query": "prometheus"}]},
        "panels": [_panel(index, *panel) for index, panel in enumerate(PANELS)],
    }
    return json.dumps(dashboard, indent=1) + "\n"
