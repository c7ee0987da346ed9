"""Turns the pydantic models into CustomResourceDefinitions."""

from typing import Any

from sandboxrun.api.base import Model
from sandboxrun.api.kinds import Kind
from sandboxrun.common.constants import GROUP, VERSION, Object

SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


def schema_of(model: type[Model]) -> Object:
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    return _structural(schema, definitions)


def _structural(schema: Object, definitions: Object) -> Object:
    """Makes a JSON Schema structural, as Kubernetes requires: without references, and without null as a type."""
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        (choice,) = (choice for choice in choices if choice != {"type": "null"})
        return _structural(choice | schema, definitions)
    if reference := schema.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | schema, definitions)
    schema.pop("title", None)
    if (default := _without_nulls(schema.pop("default", None))) is not None:
        schema["default"] = default
    if "properties" in schema:
        schema["properties"] = {name: _structural(field, definitions) for name, field in schema["properties"].items()}
    if schema.get("additionalProperties") is True:
        del schema["additionalProperties"]
        schema["x-kubernetes-preserve-unknown-fields"] = True
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = _structural(schema[key], definitions)
    return dict(sorted(schema.items(), key=lambda item: (item[0] in ("properties", "items"), item[0])))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def build_crd(kind: Kind) -> Object:
    status = {"status": schema_of(kind.status) | {"default": {"observedGeneration": -1}}} if kind.status else {}
    columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.path} | ({"priority": 1} if column.wide else {})
        for column in kind.columns
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Helm must keep the CRD on uninstall, because removing it would remove users' objects too.
        "metadata": {"name": f"{kind.plural}.{GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {
                "kind": kind.name,
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": [kind.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {name: {} for name in status} | ({"scale": SCALE} if kind.scalable else {}),
                    "additionalPrinterColumns": columns,
                    "schema": {
                        "openAPIV3Schema": {
                            "type": "object",
                            "description": kind.description,
                            "required": ["spec"],
                            "properties": {"spec": schema_of(kind.spec), **status},
                        }
                    },
                }
            ],
        },
    }
