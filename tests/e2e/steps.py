"""Runs the shipped steps' real containers, in Pods laid out as Argo and Tekton lay them out."""

import base64
import json
import re
from dataclasses import dataclass

import yaml

from dev import install
from tests.e2e.harness import Namespace, eventually, manifest, unique

LOCKED_DOWN = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
POD_SECURITY = {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}}


def shipped(system, registry):
    return list(yaml.safe_load_all(install.pipeline_parts(system, registry)))


def apply_rbac(space, system, registry):
    space.create(*(each for each in shipped(system, registry) if each["apiVersion"].startswith(("v1", "rbac."))))


def substituted(template, pattern, values):
    """In one pass, and only in the texts."""
    return json.loads(re.sub(pattern, lambda match: json.dumps(values[match[1]])[1:-1], json.dumps(template)))


def argo_template(name, registry):
    templates = next(each for each in shipped("argo", registry) if each["kind"] == "WorkflowTemplate")
    template = next(each for each in templates["spec"]["templates"] if each["name"] == name)
    return template, {each["name"]: each.get("value") for each in template["inputs"]["parameters"]}


@dataclass
class Step:
    space: Namespace
    pod: str
    result_files: dict

    @classmethod
    def of_argo(cls, space, registry, prepare="true", **parameters):
        template, defaults = argo_template("full", registry)
        container = substituted(template["container"], r"\{\{inputs\.parameters\.(\w+)\}\}", defaults | parameters)
        encoded = {name: base64.b64encode(text.encode()).decode() for name, text in (defaults | parameters).items()}
        container = substituted(container, r"\{\{=sprig\.b64enc\(inputs\.parameters\.(\w+)\)\}\}", encoded)
        files = {each["name"]: each["valueFrom"]["path"] for each in template["outputs"]["parameters"]}
        return cls.start(space, template["serviceAccountName"], container, prepare, files)

    @classmethod
    def of_tekton(cls, space, registry, kind, prepare="true", **params):
        spec = next(each for each in shipped("tekton", registry) if each["kind"] == kind)["spec"]
        step = spec["steps"][0] if kind == "Task" else spec
        files = {each["name"]: f"/step/{each['name']}" for each in spec["results"]}
        prefix = "results" if kind == "Task" else "step.results"
        values = {f"params.{each['name']}": params.get(each["name"], each.get("default")) for each in spec["params"]}
        values |= {f"{prefix}.{name}.path": path for name, path in files.items()}
        values |= {"workspaces.source.path" if kind == "Task" else "params.path": "/step/source"}
        container = {key: step[key] for key in ("image", "command", "workingDir", "env", "securityContext")}
        container["volumeMounts"] = [{"name": "step", "mountPath": "/step"}]
        container = substituted(container, r"\$\(([\w.]+)\)", values)
        return cls.start(space, "sandboxrun-tekton", container, f"mkdir source && cd source && {prepare}", files)

    @classmethod
    def start(cls, space, account, container, prepare, result_files):
        """A ConfigMap stands for the Workflow or TaskRun, and a second container for what reads the results."""
        name = unique("step")
        space.create(manifest("v1", "ConfigMap", name))
        owner = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": name,
            "uid": space.get("configmap", name)["metadata"]["uid"],
        }
        helper = {key: container[key] for key in ("image", "volumeMounts")} | {
            "workingDir": "/step",
            "securityContext": LOCKED_DOWN,
        }
        spec = {
            "serviceAccountName": account,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "securityContext": POD_SECURITY,
            "volumes": [{"name": "step", "emptyDir": {}}],
            "initContainers": [helper | {"name": "prepare", "command": ["sh", "-c", prepare]}],
            "containers": [container | {"name": "main"}, helper | {"name": "reader", "command": ["sleep", "600"]}],
        }
        pod = manifest("v1", "Pod", name, spec=spec)
        pod["metadata"]["ownerReferences"] = [owner]
        space.create(pod)
        return cls(space, name, result_files)

    def exit_code(self):
        ended = "jsonpath={.status.containerStatuses[0].state.terminated}"
        return self.space.wait(self.pod, ended, kind="pod")["containerStatuses"][0]["state"]["terminated"]["exitCode"]

    def read(self, path):
        code = "import json, sys; print(json.dumps(open(sys.argv[1], newline='').read()))"
        return json.loads(self.space.kubectl("exec", self.pod, "-c", "reader", "--", "python", "-c", code, path))

    def results(self):
        return {name: self.read(path) for name, path in self.result_files.items()}

    def log(self):
        return self.space.kubectl("logs", self.pod, "-c", "main")

    def runs(self):
        runs = self.space.list("sandboxruns")
        return [run for run in runs if run["metadata"].get("ownerReferences", [{}])[0].get("name") == self.pod]

    def await_log(self, text):
        self.space.wait(self.pod, "condition=Ready", kind="pod")
        eventually(lambda: text in self.log())
