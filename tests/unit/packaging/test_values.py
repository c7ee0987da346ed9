"""The schema of the chart's values, by Helm itself."""

import json
import re
import shutil

import pytest
import yaml

from cluster.shell import SetupError, run
from dev import install
from dev.generators import generate, values_schema
from dev.paths import CHART, ROOT
from sandboxrun.core.spec.classes import usable_class

# Every key that a release has had, in the forms that Helm and GitOps tools give. Never remove one.
RELEASED = """
x-small: &small {requests: {cpu: 0.1, memory: 64Mi}, limits: {cpu: 1, ephemeral-storage: 1e9}}
global: {team: platform}
images:
  registry: registry.example:5000/team
  operator: {tag: 20260101}
  proxy: {tag: 1.5}
  runner: {tag: v1}
  python: {tag: null}
  dev: {tag: ""}
  cli: {}
  pullPolicy: Always
  pullSecrets: [{name: login}]
createNamespace: true
classes:
  default: null
  left-out: {}
  kata:
    runtimeClassName: kata
    languages: {dev: null, go: {image: golang, command: [go, run], fileName: main.go}}
    resources: {max: {cpu: 4, memory: 8Gi}}
    pod: {affinity: {nodeAffinity: {}}, tolerations: [{operator: Exists}]}
pools: [{name: a, namespace: team}, {name: b, namespace: team, spec: {replicas: 5, preload: [pandas]}}]
operator:
  {replicas: "3", namespaces: [team], shards: {b: [etl]}, spareBusyPods: false, logLevel: debug, resources: *small}
proxy: {enabled: "true", replicas: 0, clusterCIDRs: [], drainSeconds: 1, connectionsPerNamespace: 9, resources: null}
fences: {enabled: false}
roles: {aggregate: false}
monitoring: {prometheusOperator: true, labels: {release: prometheus}, dashboard: true}
tekton: {enabled: true}
mcp: {enabled: true, namespace: team, args: [--timeout, 30], tlsSecretName: tls, resources: {}}
canary: {replicas: 1, resources: *small}
placement:
  nodeSelector: {pool: system}
  tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}
  priorityClassName: high
podSecurityContext:
  {runAsNonRoot: true, runAsUser: null, runAsGroup: null, fsGroup: 1, seccompProfile: {type: Unconfined}}
"""
SLIPS = {
    "operater: {replicas: 1}": "operater",
    "operator: {namespace: [team]}": "namespace",
    "operator: {namespaces: team}": "/operator/namespaces",
    "operator: {replicas: two}": "/operator/replicas",
    "operator: {logLevel: verbose}": "/operator/logLevel",
    "operator: {resources: {limit: {memory: 1Gi}}}": "limit",
    "proxy: {resources: {limits: {memory: 1GB}}}": "/proxy/resources/limits/memory",
    "proxy: {enabled: 'false'}": "/proxy/enabled",
    "images: {runer: {tag: v1}}": "runer",
    "placement: {nodeselector: {a: b}}": "nodeselector",
    "classes: {default: {network: {allowHosts: []}}}": "allowHosts",
    "classes: {default: {namespaces: [{name: team, maxPod: 1}]}}": "maxPod",
    "classes: {default: {resources: {requests: {memoryPercent: 101}}}}": "/memoryPercent",
    "classes: {other: {allowedImages: []}}": "runtimeClassName",
    "pools: [{name: a, namespace: team, spec: {replica: 1}}]": "replica",
}


def render(values, *options):
    return run("helm", "template", CHART, "--values=-", *options, stdin=values)


@pytest.mark.parametrize(
    "values",
    [
        RELEASED,
        "{proxy: null, mcp: null, tekton: null, monitoring: null, classes: null, pools: null}",
        "{mcp: {enabled: ''}, tekton: {enabled: ''}}",
    ],
)
def test_released_values_render_as_without_the_schema(values):
    assert render(values) == render(values, "--skip-schema-validation")


@pytest.mark.parametrize(("values", "named"), SLIPS.items())
def test_a_slip_is_named(values, named):
    with pytest.raises(SetupError, match=f"(?s)specifications of the schema.*{named}'"):
        render(values)


@pytest.fixture
def chart(tmp_path, monkeypatch):
    copy = shutil.copytree(CHART, tmp_path / "manifests")
    monkeypatch.setattr(values_schema, "CHART", copy)
    monkeypatch.setattr(install, "HELM_TARGET", (str(copy), "--values=-"))
    return copy


def test_a_new_value_makes_the_schema_stale(chart):
    with (chart / "values.yaml").open("a") as values:
        values.write("added: true\n")
    with pytest.raises(SetupError, match=r"Out of date: .*values\.schema\.json"):
        generate.generate(check=True)


def test_a_new_value_must_show_its_type(chart):
    (chart / "values.yaml").write_text("proxy: {added: []}")
    with pytest.raises(SetupError, match=r"proxy\.added does not show its type"):
        values_schema.build_values_schema()


@pytest.mark.parametrize("page", ["install", "clouds/gke", "clouds/eks", "clouds/aks"])
def test_a_guides_values_fit_the_chart_and_leave_it_closed(page):
    (values,) = re.findall(r"```yaml\n(# my-values.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    options = [f"--values={CHART / 'values-production.yaml'}", "--values=-", "--show-only=templates/seed.yaml"]
    seed = yaml.safe_load_all(run("helm", "template", CHART, *options, stdin=values))
    (stored,) = next(json.loads(each["data"]["objects.json"]) for each in seed if each["kind"] == "ConfigMap")
    spec = usable_class(stored).spec
    assert (spec.network.allowed_hosts, spec.allowed_images) == (["github.com"], [])
    assert (spec.namespaces[0].name, spec.namespaces[0].max_pods) == ("sandboxes", 20)
