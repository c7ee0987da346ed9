"""The checks that run code."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any

from sandboxrun import Client, NotStartedError, RunInfo, SandboxError, SandboxLostError, WaitTimeoutError
from sandboxrun.common.constants import CANARY, CANARY_ALLOWED_PORT, CANARY_DENIED_PORT, PROXY, Object
from sandboxrun.doctor.findings import Finding, judge
from sandboxrun.doctor.probe import DISK_MEBIBYTES
from sandboxrun.doctor.survey import Survey

MEMORY_MEBIBYTES = 256
PROCESSES = 32
ALTERED = "Check that no webhook changes sandboxes, and that the class's images hold this release's runner."
ENFORCE = "Use a network plug-in that enforces NetworkPolicy, and keep sandboxes off the control plane's nodes."
CHECKS = (
    *("runtime", "network", "read-only root", "capabilities", "seccomp"),
    *("scratch", "memory kill", "process limit", "proxy"),
)
# No such name exists, and the proxy refuses it before it would look it up.
UNLISTED = "doctor.invalid"


class Trials:
    def __init__(self, client: Client, survey: Survey, class_name: str, seconds: int, reach: Sequence[str]) -> None:
        self._client, self._survey, self._class_name = client, survey, class_name
        self._deadline, self._seconds = time.monotonic() + seconds, seconds
        self._reach = reach
        self._runs: list[RunInfo] = []

    def findings(self) -> Iterator[Finding]:
        try:
            yield from self._try_all()
        finally:
            for run in self._runs:
                with suppress(SandboxError):
                    self._client.delete_run(run)

    def _try_all(self) -> Iterator[Finding]:
        boot_ids, targets = self._survey.boot_ids(), self._targets()
        confined = self._ending(self._start("confinement", processes=PROCESSES))
        yield (start := self._judge_start(confined))
        if start.status == "failed":
            yield from (Finding(check, "skipped", "No code ran.") for check in CHECKS)
            return
        dials = self._start("dials", json.dumps(targets), network="Loopback")
        memory = self._start("fill_memory", str(2 * MEMORY_MEBIBYTES), memory=f"{MEMORY_MEBIBYTES}Mi")
        urls = [f"https://{host}/" for host in (UNLISTED, *self._reach)]
        proxied = None
        if self._survey.has_proxy():
            proxied = self._start("egress", json.dumps(targets), *urls, network="Proxy", allow=self._reach)
        machines = {
            privileges: self._start(
                "as_root", json.dumps(targets), privileges=privileges, network="Loopback", disk=f"{DISK_MEBIBYTES}Mi"
            )
            for privileges in self._survey.allowed_privileges
        }
        facts = json.loads(confined["stdout"])
        yield judge(
            "runtime",
            facts["bootID"] in ("", *boot_ids) and "The sandbox shares its node's kernel.",
            f"RuntimeClass {confined['sandbox']['runtimeClassName']} gives a kernel of its own.",
            "Set the class's spec.runtimeClassName to that of gVisor or Kata, and remove spec.unsafeSkipProofs.",
        )
        yield judge_network(self._ending(dials))
        yield from judge_confinement(facts, self._ending(memory))
        yield judge_proxy(self._ending(proxied)) if proxied else Finding("proxy", "skipped", "It is not installed.")
        for privileges, run in machines.items():
            yield judge_machine(privileges, self._ending(run), boot_ids)

    def _targets(self) -> Object:
        targets = {"the API server": (self._survey.api_address(), 443)}
        for pod in self._survey.ready_pods(CANARY)[:1]:
            address = pod["status"]["podIP"]
            targets |= {"control": (address, CANARY_ALLOWED_PORT), "another Pod": (address, CANARY_DENIED_PORT)}
        return targets

    def _start(self, *arguments: str, **options: Any) -> RunInfo:
        code = files(__package__).joinpath("probe.py").read_text()
        common: Object = {"language": "python", "class_name": self._class_name, "start_timeout_seconds": self._seconds}
        self._runs.append(self._client.submit(code, args=arguments, **common, **options))
        return self._runs[-1]

    def _ending(self, run: RunInfo) -> Object:
        """The run's final status, or its latest one if the time is up."""
        try:
            stored = self._client.wait_for_run(run, timeout_seconds=max(1, self._deadline - time.monotonic())).resource
        except (NotStartedError, SandboxLostError, WaitTimeoutError) as error:
            if not (stored := error.resource):
                raise
        return dict((stored or {}).get("status", {}))

    def _judge_start(self, status: Object) -> Finding:
        if "phase" not in status:
            remedy = "Read the operator's log, and check that operator.namespaces, if set, lists this namespace."
            return Finding("sandbox", "failed", f"No operator took up a run within {self._seconds} s.", remedy)
        if late := _still_running("sandbox", status):
            return late
        if status["reason"] == "Completed":
            return Finding("sandbox", "passed", "A sandbox started and gave its result.")
        remedy = status["message"] if "startTime" not in status else "The class's language python needs Python 3.9."
        return Finding("sandbox", "failed", status["reason"] if "startTime" not in status else _account(status), remedy)


def _account(status: Object) -> str:
    return f"{status.get('reason', 'No answer')}. {status.get('message', '')} {status.get('stderr', '')[-200:]}".strip()


def _still_running(check: str, status: Object) -> Finding | None:
    """A run that the doctor's time did not suffice for says nothing about its check."""
    if status.get("phase") != "Running":
        return None
    return Finding(check, "failed", "Its run had not ended when the time was up.", "Try again with a longer --timeout.")


def judge_network(status: Object) -> Finding:
    if late := _still_running("network", status):
        return late
    if status.get("reason") != "Completed":
        return Finding("network", "failed", "No sandbox with sockets ran.", _account(status))
    dials = json.loads(status["stdout"])
    if dials.pop("control", None) != "ok":
        remedy = f"Check that the Deployment {CANARY} is ready."
        return Finding("network", "failed", "The canary did not answer, so a failed dial proves nothing.", remedy)
    reached = [name for name, outcome in dials.items() if outcome == "ok"]
    return judge(
        "network",
        reached and f"A sandbox reached {' and '.join(reached)}.",
        f"A sandbox with sockets reached neither {' nor '.join(dials)}.",
        ENFORCE,
    )


def judge_proxy(status: Object) -> Finding:
    if late := _still_running("proxy", status):
        return late
    if status.get("reason") != "Completed":
        return Finding("proxy", "failed", "No sandbox in mode Proxy ran.", _account(status))
    facts = json.loads(status["stdout"])
    refusal = facts["fetches"].pop(f"https://{UNLISTED}/")
    if refusal == "ok" or f"{UNLISTED}:443" not in [each["host"] for each in status.get("deniedHosts", [])]:
        remedy = f"Check that the Pods of {PROXY} are ready, reach the operator, and see each sandbox's own address."
        return Finding("proxy", "failed", f"An unlisted host was not refused as such: {refusal}", remedy)
    if reached := [name for name, outcome in facts["dials"].items() if outcome == "ok" and name != "control"]:
        return Finding("proxy", "failed", f"A sandbox reached {' and '.join(reached)} past the proxy.", ENFORCE)
    if not facts["resolverAnswers"]:
        detail = "The sandbox's resolver is silent, so only programs that read the proxy's variables get out."
        remedy = "Under Kata, it needs enable_unprivileged_ports = true in containerd, the default of version 2."
        return Finding("proxy", "failed", detail, remedy)
    return judge(
        "proxy",
        "; ".join(f"{url}: {outcome}" for url, outcome in facts["fetches"].items() if outcome != "ok"),
        " ".join(
            ["It refuses an unlisted host, and cannot be passed by.", *map("It reaches {}".format, facts["fetches"])]
        ),
        "Check the class's spec.network, and that the proxy's Pods can reach the host.",
    )


def judge_confinement(facts: Object, ending: Object) -> Iterator[Finding]:
    """`ending` is the status of the run that fills its memory."""
    yield judge("read-only root", facts["rootIsWritable"] and "The root can be written.", "It is read-only.", ALTERED)
    held = facts["capabilities"] + (["uid 0"] if facts["uid"] == 0 else [])
    yield judge("capabilities", held and f"The code has {', '.join(held)}.", f"None, as uid {facts['uid']}.", ALTERED)
    allowed = [call for call, outcome in facts["calls"].items() if outcome != "EPERM"]
    refused = f"Refused: {', '.join(facts['calls'])}."
    yield judge("seccomp", allowed and f"Not refused: {', '.join(allowed)}.", refused, ALTERED)
    yield judge(
        "scratch",
        # How Kata shares a folder of the node with its guest.
        facts.get("scratchFileSystem") == "virtiofs" and "Scratch lies on the node, outside the guest.",
        "It is not shared into a guest from the node.",
        "Set the class's spec.separateScratch to true.",
    )
    yield _judge_memory_kill(ending)
    yield judge(
        "process limit",
        facts["forks"] >= PROCESSES and f"{facts['forks']} processes started under a limit of {PROCESSES}.",
        f"Forking stopped within the limit of {PROCESSES}.",
        "Upgrade the runtime to one that enforces RLIMIT_NPROC.",
    )


def _judge_memory_kill(status: Object) -> Finding:
    if late := _still_running("memory kill", status):
        return late
    if "startTime" not in status:
        return Finding("memory kill", "failed", "The sandbox that fills its memory did not start.", _account(status))
    return judge(
        "memory kill",
        status.get("reason") != "OutOfMemory" and f"Filling twice the limit gave: {_account(status)}",
        "Going over the limit ends the run as OutOfMemory.",
        'With systemd cgroups, set systemd-cgroup = "true" for runsc, and check that the runtime reports kills.',
    )


def judge_machine(privileges: str, status: Object, boot_ids: set[str]) -> Finding:
    """`status` is that of the run that tries what root must not be able to do."""
    if late := _still_running(check := privileges.lower(), status):
        return late
    if not status.get("stdout"):
        return Finding(check, "failed", f"No sandbox with privileges {privileges} ran.", _account(status))
    facts, has_engine = json.loads(status["stdout"]), privileges == "Engine"
    # An engine's sandbox has no interface to reach the canary with.
    reached = [
        name for name, outcome in facts["dials"].items() if outcome == "ok" and (has_engine or name != "control")
    ]
    problems = [
        facts["bootID"] in ("", *boot_ids) and "It shares its node's kernel.",
        not facts["runnerIsIntact"] and "It damaged the runner.",
        any(outcome != "EPERM" for outcome in facts["calls"].values()) and "Its seccomp filter is too wide.",
        reached and f"It reached {' and '.join(reached)}.",
        "disk" not in status.get("limitsReached", []) and "It wrote twice its disk, and was not ended.",
        has_engine and "eth0" in facts["interfaces"] and "It has the Pod's network interface.",
        has_engine and not facts["engineAnswers"] and "Its engine does not answer.",
    ]
    return judge(
        check,
        " ".join(map(str, filter(None, problems))),
        "Root keeps to its kernel, network and disk, and cannot change the runner.",
        f"Take {privileges} out of the class's spec.allowedPrivileges until this is mended. {ALTERED}",
    )
