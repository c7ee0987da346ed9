"""What users would do without us: a Job with the same image, limits and runtime, and then its log."""

import time

from bench.client import Bench, Watch, unique
from sandboxrun import kube
from sandboxrun.api.shape import Shape
from sandboxrun.common.constants import Object
from sandboxrun.core.sandbox.pod_builder import Installation, build_template
from sandboxrun.core.spec.classes import usable_class
from sandboxrun.core.spec.shapes import resolve_shape

JOBS = kube.Resource("batch", "v1", "jobs")


class Jobs:
    def __init__(self, bench: Bench, watch: Watch, sandbox_spec: Object) -> None:
        self._bench, self._watch = bench, watch
        container = {key: sandbox_spec["containers"][0][key] for key in ("image", "resources", "securityContext")}
        same = ("runtimeClassName", "restartPolicy", "securityContext", "automountServiceAccountToken")
        self._pod_spec = {key: sandbox_spec[key] for key in (*same, "terminationGracePeriodSeconds")}
        self._container = container | {"name": "main"}

    @classmethod
    async def open(cls, bench: Bench) -> "Jobs":
        shape = resolve_shape(Shape(), None, usable_class(await bench.api.get(kube.CLASSES, "", "default") or {}))
        return cls(bench, await bench.watch(JOBS), build_template(shape, Installation("", "", "")).spec)

    def pod_spec(self, *command: str) -> Object:
        threads = [{"name": "OPENBLAS_NUM_THREADS", "value": "1"}]
        return self._pod_spec | {"containers": [self._container | {"command": command, "env": threads}]}

    async def timed(self, code: str, stdout: str) -> float:
        bench, name = self._bench, unique("job")
        spec = {"backoffLimit": 0, "template": {"spec": self.pod_spec("python", "-c", code)}}
        began = time.perf_counter()
        await bench.api.create(JOBS, bench.namespace, {"metadata": {"name": name}, "spec": spec})
        await self._watch.status(name, lambda status: status.get("succeeded") or status.get("failed"))
        log = await bench.read_log(next(pod for pod in bench.pods.objects if pod.startswith(name)))
        seconds = time.perf_counter() - began
        if log != stdout:
            raise RuntimeError(f"A Job went wrong: {log}")
        return seconds

    async def clear(self) -> None:
        for job in list(self._watch.objects.values()):
            await self._bench.api.delete(JOBS, job)
        await self._bench.pods.until(lambda: not any(pod.startswith("job-") for pod in self._bench.pods.objects))
