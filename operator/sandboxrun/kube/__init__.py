"""Kubernetes plumbing that knows nothing of sandboxes: API client, cache, reflector, work queue, leader election."""

from sandboxrun.kube.api import Api, ApiError, in_cluster
from sandboxrun.kube.resources import (
    BUDGETS,
    CLAIMS,
    CLASSES,
    EVENTS,
    LEASES,
    NODES,
    PODS,
    POLICIES,
    POOLS,
    RUNS,
    RUNTIME_CLASSES,
    SECRETS,
    SERVICES,
    SESSIONS,
    Resource,
)

__all__ = [
    "BUDGETS",
    "CLAIMS",
    "CLASSES",
    "EVENTS",
    "LEASES",
    "NODES",
    "PODS",
    "POLICIES",
    "POOLS",
    "RUNS",
    "RUNTIME_CLASSES",
    "SECRETS",
    "SERVICES",
    "SESSIONS",
    "Api",
    "ApiError",
    "Resource",
    "in_cluster",
]
