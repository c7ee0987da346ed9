"""The chart's values.schema.json: its keys and types follow values.yaml, and its classes and pools the models.

Helm drops a default that is set to null, but in a list or a subchart the null may stay. So every value may be null.
"""

import json
from typing import Any

import yaml

from cluster.shell import SetupError
from dev.generators.crds import schema_of
from dev.paths import CHART
from sandboxrun.api.kinds import CLASS, POOL
from sandboxrun.api.sandbox_class import Toleration
from sandboxrun.common.constants import Object

# The keywords of a CRD's schema that mean the same in JSON Schema. The API server checks the CEL rules.
SHARED_KEYWORDS = {"description", "required", "pattern", "minimum", "maximum"} | {
    bound + measure for bound in ("min", "max") for measure in ("Length", "Items", "Properties")
}


def _typed(*types: str, **keywords: Any) -> Object:
    return {"type": [*types, "null"], **keywords}


def _one_of(*choices: object) -> Object:
    return {"enum": [*choices, None]}


def _fields(**fields: Object) -> Object:
    return _typed("object", additionalProperties=False, properties=fields)


def _unless_empty(schema: Object) -> Object:
    """Also allows an empty value, such as `--set key=` gives, since the templates read that as unset."""
    return {"if": {"enum": ["", [], {}, False]}, "else": schema}


def _list_of(item: Object) -> Object:
    return _unless_empty(_typed("array", items=item))


def _map_of(value: Object) -> Object:
    return _unless_empty(_typed("object", additionalProperties=value))


def _from_crd(schema: Object) -> Object:
    converted = {keyword: value for keyword, value in schema.items() if keyword in SHARED_KEYWORDS}
    converted |= _typed(schema["type"]) if "type" in schema else _typed("integer", "string")
    if "enum" in schema:
        converted |= _one_of(*schema["enum"])
    if "properties" in schema:
        converted |= _fields(**{name: _from_crd(field) for name, field in schema["properties"].items()})
    return converted | {key: _from_crd(schema[key]) for key in ("items", "additionalProperties") if key in schema}


def _class() -> Object:
    """The schema of a class in the values. The chart adds languages to each class, so they are not required."""
    spec = _from_crd(schema_of(CLASS.spec))
    spec["required"] = [name for name in spec["required"] if name != "languages"]
    spec["properties"]["languages"] = _map_of(spec["properties"]["languages"]["additionalProperties"])
    return _unless_empty(spec)


TEXT = _typed("string")
INTEGER = _typed("integer")
OBJECT = _typed("object")
# YAML and `--set` read a name or a tag of digits as a number.
NAME = _typed("string", "integer")
SCALAR = _typed("string", "number", "boolean")
# `--set-string` and some GitOps tools give every value as text.
COUNT = _typed("integer", "string", minimum=0, pattern="^[0-9]+$")
# The text "false" is left out, as a template takes it for true.
SWITCH = _one_of(True, False, "true", 1, 0, "")
AMOUNTS = _map_of(
    _typed("string", "number", pattern=r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]+)?$")
)
RESOURCES = _fields(requests=AMOUNTS, limits=AMOUNTS, claims=_list_of(OBJECT))

# Values whose default does not show all that they may be, by their path or its last key.
SPECIAL = {
    "tag": _typed("string", "number"),
    "resources": RESOURCES,
    "images.pullPolicy": _one_of("IfNotPresent", "Always", "Never", ""),
    "images.pullSecrets": _list_of(_fields(name=TEXT)),
    "classes": _map_of(_class()),
    "pools": _list_of(
        _fields(name=TEXT, namespace=TEXT, spec=_unless_empty(_from_crd(schema_of(POOL.spec))))
        | {"required": ["name", "namespace"]}
    ),
    "operator.namespaces": _list_of(NAME),
    "operator.shards": _map_of(_list_of(NAME)),
    "operator.logLevel": _one_of("debug", "info", "warning", "error"),
    "proxy.clusterCIDRs": _list_of(TEXT),
    "fences.rootRuntimeClasses": _list_of(NAME),
    "roles.aggregate": _one_of(True, False, "true", "false"),
    "monitoring.labels": _map_of(TEXT),
    "mcp.args": _list_of(SCALAR),
    "gateway.namespaces": _list_of(NAME),
    "gateway.serviceType": _one_of("ClusterIP", "NodePort", "LoadBalancer", ""),
    "gateway.ingress.annotations": _map_of(TEXT),
    "gateway.httpRoute.parentRefs": _list_of(OBJECT),
    "gateway.networkPolicy.from": _list_of(OBJECT),
    "gateway.networkPolicy.apiServerPorts": _list_of(COUNT),
    "placement": _fields(
        nodeSelector=_map_of(TEXT),
        tolerations=_list_of(_fields(**dict.fromkeys(schema_of(Toleration)["properties"], NAME))),
        affinity=_fields(nodeAffinity=OBJECT, podAffinity=OBJECT, podAntiAffinity=OBJECT),
        priorityClassName=TEXT,
    ),
    "podSecurityContext": _fields(
        runAsNonRoot=_typed("boolean"),
        **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), INTEGER),
        **dict.fromkeys(("fsGroupChangePolicy", "seLinuxChangePolicy", "supplementalGroupsPolicy"), TEXT),
        **dict.fromkeys(("seccompProfile", "appArmorProfile"), _fields(type=TEXT, localhostProfile=TEXT)),
        **dict.fromkeys(("seLinuxOptions", "windowsOptions"), OBJECT),
        supplementalGroups=_list_of(INTEGER),
        sysctls=_list_of(_fields(name=TEXT, value=TEXT)),
    ),
}


def _like(default: object, *path: str) -> Object:
    if path and (special := SPECIAL.get(".".join(path)) or SPECIAL.get(path[-1])):
        return special
    match default:
        case bool():
            return SWITCH
        case int():
            return COUNT
        case str():
            return NAME
        case dict() if default:
            return _fields(**{key: _like(value, *path, key) for key, value in default.items()})
    raise SetupError(f"The default of {'.'.join(path)} does not show its type. Add it to SPECIAL in {__name__}.")


def build_values_schema() -> str:
    schema = _like(yaml.safe_load((CHART / "values.yaml").read_text()))
    # A parent chart passes down its globals, and the switch that its `condition` names.
    schema["properties"] |= {"global": OBJECT, "enabled": _typed("boolean")}
    # Keys that only hold YAML anchors.
    schema["patternProperties"] = {"^(x-|[._])": {}}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": "Written by `make generate`."}
    return json.dumps(header | schema, indent=1) + "\n"
