"""llm-sandbox on its Kubernetes back end, with the same image, limits and runtime."""

import asyncio
import time

from llm_sandbox.kubernetes import SandboxKubernetesSession  # type: ignore[import-untyped]

from bench.client import Bench
from bench.jobs import Jobs
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import PANDAS, SUM
from bench.report import Report
from cluster.shell import step

SAMPLES = 3


async def measure(bench: Bench, report: Report) -> None:
    spec = (await Jobs.open(bench)).pod_spec("sleep", "infinity")
    # llm-sandbox needs a writable working folder. We skip its set-up, which would install pip's updates.
    spec["volumes"] = [{"name": "work", "emptyDir": {"medium": "Memory"}}]
    spec["containers"][0]["volumeMounts"] = [{"name": "work", "mountPath": "/sandbox"}]
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": bench.namespace}, "spec": spec}

    def one_session() -> None:
        began = time.perf_counter()
        with SandboxKubernetesSession(
            pod_manifest=manifest, kube_namespace=bench.namespace, skip_environment_setup=True
        ) as session:
            calls = {
                "new Pod": (CODE, STDOUT),
                "open session": (CODE, STDOUT),
                "open session, pandas sum": (PANDAS, SUM),
            }
            for name, (code, stdout) in calls.items():
                if (result := session.run(code)).stdout != stdout:
                    raise RuntimeError(f"llm-sandbox went wrong: {result}")
                report.add(f"llm-sandbox, {name}", time.perf_counter() - began)
                began = time.perf_counter()

    with step("llm-sandbox, cold and in an open session"):
        for _ in range(SAMPLES):
            await asyncio.to_thread(one_session)
            await bench.settle()
