"""Installs the product from its Helm chart, as users do."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from cluster.provider import Provider
from cluster.shell import SetupError, run, step, succeeds
from dev import images
from dev.builders import choose_builder
from dev.paths import CHART, ROOT

RELEASE = "sandboxrun"
NAMESPACE = "sandboxrun-system"
HELM_OPTIONS = ("--namespace", NAMESPACE, "--values", "-")
HELM_TARGET = (RELEASE, str(CHART), *HELM_OPTIONS)


def image_values(registry: str) -> dict[str, Any]:
    return {"images": {"registry": registry} | {image.name: {"tag": image.tag} for image in images.PRODUCT}}


def development_values(registry: str) -> dict[str, Any]:
    parts = {"tekton": {"enabled": True}, "gateway": {"enabled": True}}
    return image_values(registry) | parts | {"fences": {"rootRuntimeClasses": ["gvisor"]}}


def pipeline_parts(system: str, registry: str) -> str:
    """The manifests for Argo or Tekton, with the image that is in a registry."""
    text = "---\n".join(path.read_text() for path in sorted((CHART / system).glob("*.yaml")))
    return re.sub(rf"{images.LOCAL_REGISTRY}/cli:\S+", images.CLI.reference(registry), text)


def render(values: dict[str, Any]) -> str:
    """Everything that Helm would install, for `kubectl apply`."""
    return run("helm", "template", *HELM_TARGET, stdin=json.dumps(values | {"createNamespace": True}))


@contextmanager
def starting(provider: Provider) -> Iterator[Callable[[], None]]:
    """Start the cluster while the images build, and install the chart once it can serve a run.

    Yields a function that waits for the other images.
    """
    with images.Delivery(provider, images.PRODUCT, start=provider.start) as delivery:
        delivery.wait(images.RUNNER, images.PYTHON, images.OPERATOR, images.PROXY, images.CLI)
        _install_chart(provider)
        yield lambda: delivery.wait(*images.PRODUCT)


def install(provider: Provider) -> None:
    images.deliver(provider, *images.PRODUCT)
    _install_chart(provider)


def _install_chart(provider: Provider) -> None:
    if provider.local:
        run("kubectl", "apply", "--filename", ROOT / "runtimeclasses/gvisor.yaml")
    values = development_values(images.registry_of(provider))
    if not _is_current(json.dumps(values)):
        with step("Installing the chart"):
            _forget_interrupted_release()
            upgrade(values, timeout="2m" if provider.local else "10m")
            run("kubectl", "wait", "--for=condition=Ready", "sandboxclass/default", "--timeout=60s")


def upgrade(values: dict[str, Any], timeout: str = "2m", chart: Path = CHART) -> None:
    options = ["--install", "--create-namespace", "--wait", f"--timeout={timeout}"]
    try:
        run("helm", "upgrade", RELEASE, chart, *HELM_OPTIONS, *options, stdin=json.dumps(values))
    except SetupError as error:
        raise SetupError(f"{error}\n{run('kubectl', '--namespace', NAMESPACE, 'get', 'pods')}") from None


def _is_current(values: str) -> bool:
    release = (RELEASE, "--namespace", NAMESPACE)
    if not succeeds("helm", "status", *release):
        return False
    status = json.loads(run("helm", "status", *release, "--output=json"))
    installed = [status["manifest"], *(hook["manifest"] for hook in status.get("hooks", []))]
    wanted = run("helm", "template", *HELM_TARGET, "--dry-run=server", stdin=values)
    available = ["kubectl", "--namespace", NAMESPACE, "wait", "--for=jsonpath={.status.readyReplicas}", "--timeout=0"]
    return (
        status["info"]["status"] == "deployed"
        and _objects(*installed) == _objects(wanted)
        and succeeds(
            *available, *(f"deployment/sandboxrun-{part}" for part in ("operator", "canary", "proxy", "gateway"))
        )
    )


def _objects(*manifests: str) -> list[str]:
    documents = (document for text in manifests for document in yaml.load_all(text, yaml.CSafeLoader) if document)
    return sorted(json.dumps(document, sort_keys=True) for document in documents)


def _forget_interrupted_release() -> None:
    """Deletes the record of a Helm command that was killed, since Helm refuses to go on while it is pending."""
    selector = f"owner=helm,name={RELEASE},status in (pending-install,pending-upgrade)"
    run("kubectl", "--namespace", NAMESPACE, "delete", "secrets", "--selector", selector)


def publish(registry: str) -> None:
    """Build the images. With a registry, push them and write what installs them."""
    builder = choose_builder()
    for image in images.PRODUCT:
        if registry:
            images.push(image, builder, registry)
        else:
            images.build(image, builder)
        print(image.reference(registry or images.LOCAL_REGISTRY))
    if registry:
        (ROOT / "dist").mkdir(exist_ok=True)
        (ROOT / "dist/values.yaml").write_text(yaml.safe_dump(image_values(registry)))
        (ROOT / "dist/install.yaml").write_text(render(image_values(registry)))
        for system in ("argo", "tekton"):
            (ROOT / f"dist/{system}.yaml").write_text(pipeline_parts(system, registry))
        print("Install with Helm and dist/values.yaml, or with kubectl and dist/install.yaml.", file=sys.stderr)
