"""Applies some of the examples, and shows what came back."""

import base64
import json
import textwrap
from pathlib import Path

import yaml

from cluster.provider import Provider
from cluster.shell import SetupError, run
from dev import gateway, install
from dev.paths import ROOT
from sandboxrun.common.constants import Object

NAMESPACE = "sandboxrun-demo"
EXAMPLES = {"pandas-csv": "Completed", "plot": "Completed", "blocked-network": "NonZeroExit", "timeout": "TimedOut"}


def kubectl(*arguments: str | Path, stdin: str = "") -> str:
    return run("kubectl", "--namespace", NAMESPACE, *arguments, stdin=stdin)


def demo(provider: Provider) -> None:
    with install.starting(provider) as finish:
        _show_examples(provider)
        # Wait for the builds, which would slow the cold run and so make the warm one look better.
        finish()
    _compare_cold_and_warm()
    print(f"\n$ kubectl --namespace {NAMESPACE} get sandboxruns\n{kubectl('get', 'sandboxruns')}")
    print('The cluster is still up. Use it with: eval "$(make -s env)". Remove it with: make down')
    _show_the_api()


def _show_examples(provider: Provider) -> None:
    kubectl(
        "apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    )
    kubectl("delete", "sandboxruns,sandboxpools", "--all")
    for name, reason in EXAMPLES.items():
        print(f"\n$ kubectl apply -f examples/{name}.yaml", flush=True)
        kubectl("apply", "-f", ROOT / f"examples/{name}.yaml")
        status = _ending(name)
        _show(status)
        if status["reason"] == "IsolationUnverified":
            raise SetupError(f"This cluster may not enforce NetworkPolicy. Its plug-in says:\n{provider.network_log()}")
        if status["reason"] != reason:
            raise SetupError(f"The example {name} should have ended with {reason}.")


def _compare_cold_and_warm() -> None:
    cold = _run_pandas("pandas-cold")
    print("\n$ kubectl apply -f examples/pool.yaml    # then the pandas example again", flush=True)
    kubectl("apply", "-f", ROOT / "examples/pool.yaml")
    kubectl("wait", "sandboxpool/pandas", "--for=condition=Ready", "--timeout=5m")
    warm = _run_pandas("pandas-warm")
    if warm["stdout"] != cold["stdout"]:
        raise SetupError(f"The warm run gave another result: {warm['message']}")
    print(f"{'Pod':<6}{'start-up':>12}{'code':>12}")
    for status in (cold, warm):
        kind, timing = "warm" if status["sandbox"]["warm"] else "cold", status["timing"]
        print(f"{kind:<6}{timing['startupMs']:>9} ms{timing['runMs']:>9} ms")
    kubectl("delete", "sandboxpool/pandas")


def _show_the_api() -> None:
    """It sends what the line would, since the machine may lack curl."""
    kubectl("delete", "sandboxkey/demo", "--ignore-not-found")
    key, body = gateway.create_key(NAMESPACE, "demo", "--expires=1d"), {"code": "print(6 * 7)"}
    with gateway.forwarded() as reached:
        ending = gateway.post_run(reached.url, key, body, seconds=300)
    if ending["stdout"] != "42\n":
        raise SetupError(f"The run through the gateway has failed: {ending['message']}")
    print("\nThe HTTP API needs no kubeconfig. This key works for a day:")
    print(f"$ {' '.join(gateway.PORT_FORWARD)} service/sandboxrun-gateway 8000 &")
    print(f"$ curl localhost:8000/v1/runs --oauth2-bearer {key} -d '{json.dumps(body)}'")
    print(json.dumps({name: ending[name] for name in ("id", "reason", "exitCode", "stdout")})[:-1] + ", ...}")


def _run_pandas(name: str) -> Object:
    example = yaml.safe_load((ROOT / "examples/pandas-csv.yaml").read_text())
    kubectl("apply", "-f-", stdin=json.dumps(example | {"metadata": {"name": name}}))
    return _ending(name)


def _ending(name: str) -> Object:
    ended = kubectl("wait", f"sandboxrun/{name}", "--for=condition=Finished", "--timeout=5m", "--output=json")
    status: Object = json.loads(ended)["status"]
    return status


def _show(status: Object) -> None:
    runtime = status.get("sandbox", {}).get("runtimeClassName", "no runtime")
    print(f"{status['reason']} under {runtime}: {status['message']}")
    print(textwrap.indent(status["stdout"] + status["stderr"], "  | "), end="")
    for output in status.get("outputs", []):
        path = Path("dist", Path(output["path"]).name)
        (ROOT / "dist").mkdir(exist_ok=True)
        (ROOT / path).write_bytes(base64.b64decode(output["contentBase64"]))
        print(f"  saved {path} ({output['bytes']} bytes)")
