"""Requests through the proxy, against the same client reaching the same mock directly from a gVisor Pod."""

import asyncio
from contextlib import AsyncExitStack

from bench.client import Bench, unique
from bench.parts.cold import CODE, STDOUT
from bench.parts.warm import PAUSE_SECONDS, full_pool, sample_in_stages
from bench.report import Report, Target
from cluster.shell import run, step
from dev import images, replicas
from dev.mock import MOCK_IMAGE, Mock
from sandboxrun import kube
from sandboxrun.common.constants import Object

DOWNLOAD_MEBIBYTES, DOWNLOADS, ROUNDS, WARM_SAMPLES = 200, 5, 5, 30
MOST_GROWTH_MEBIBYTES = 20
CREDENTIAL = {"secretName": "token", "key": "token", "env": "TOKEN"}
# Each script prints one time in seconds on each line. curl keeps its connection for all the URLs of one call.
DOWNLOAD = "curl -sSf --http1.1 -o /dev/null -w '%{{time_total}}\\n' https://{host}/large?mib={size}"
PLAIN = "env -u HTTPS_PROXY -u https_proxy "
LOOKUPS = """python -c 'import socket, timeit
print(*timeit.repeat(lambda: socket.getaddrinfo("{host}", 443), number=1, repeat=100))'"""
REQUESTS = (
    "curl -sSf --http1.1 -H \"Authorization: Bearer $TOKEN\" -w '%{{stderr}}%{{time_total}}\\n'"
    " 'https://{host}/unlogged?[0-100]' 2>&1 >/dev/null | tail -n +2"
)


async def measure(bench: Bench, report: Report) -> None:
    images.deliver(bench.provider, MOCK_IMAGE)
    default = await bench.api.get(kube.CLASSES, "", "default") or {}
    async with bench.unwatched_namespace() as namespace:
        mock = Mock(namespace, images.registry_of(bench.provider))
        async with bench.existing(kube.CLASSES, "SandboxClass", default["spec"] | mock.class_fields(), "") as name:
            shape = {"className": name, "image": mock.image}
            network = {"allow": [mock.other], "credentials": [CREDENTIAL]}
            async with bench.session(shape | {"network": network}, namespace) as session:
                _compare_transfers(report, mock, session, await _direct_pod(bench, mock))
                _compare_plain_tcp(report, mock, session)
    with step(f"{WARM_SAMPLES} warm runs in mode Proxy, in turn with mode None"):
        await _compare_warm_runs(bench, report)


async def _direct_pod(bench: Bench, mock: Mock) -> str:
    container = {
        "name": "client",
        "image": mock.image,
        "command": ["sh", "-c", 'echo "$CA" > $CURL_CA_BUNDLE && exec sleep 3600'],
        "env": [{"name": "CA", "value": mock.certificate}, {"name": "CURL_CA_BUNDLE", "value": "/tmp/ca.pem"}],
        "resources": {"limits": {"cpu": "1", "memory": "512Mi"}, "requests": {"cpu": "50m"}},
    }
    spec = {"runtimeClassName": "gvisor", "containers": [container], "terminationGracePeriodSeconds": 1}
    await bench.api.create(kube.PODS, mock.namespace, {"metadata": {"name": (name := unique("direct"))}, "spec": spec})
    run("kubectl", "--namespace", mock.namespace, "wait", "--for=condition=Ready", f"pod/{name}", "--timeout=2m")
    return name


def _compare_transfers(report: Report, mock: Mock, session: str, pod: str) -> None:
    ways = {
        "through the proxy": ("sandboxrun", "--namespace", mock.namespace, "exec", session),
        "direct": ("kubectl", "--namespace", mock.namespace, "exec", pod),
    }

    def in_turn(name: str, command: str, rounds: int) -> tuple[str, ...]:
        with step(name):
            for _ in range(rounds):
                for way, enter in ways.items():
                    for seconds in run(*enter, "--", "sh", "-c", command).split():
                        report.add(f"{name}, {way}", float(seconds))
        return tuple(f"{name}, {way}" for way in ways)

    proxied, direct = in_turn("Request with a credential", REQUESTS.format(host=mock.api), ROUNDS)
    added = report.median(proxied) - report.median(direct)
    report.mebibytes["Proxy's peak before the downloads"] = before = replicas.proxy_peak_mebibytes()
    download = DOWNLOAD.format(host=mock.other, size=DOWNLOAD_MEBIBYTES)
    proxied, direct = in_turn(f"Download of {DOWNLOAD_MEBIBYTES} MiB", download, DOWNLOADS)
    report.mebibytes["Proxy's peak after them"] = after = replicas.proxy_peak_mebibytes()
    report.targets += [
        Target("Tunnelled download's speed / direct", report.ratio(direct, proxied), "at least", 0.5),
        Target("Proxy's growth over the downloads, MiB", after - before, "at most", MOST_GROWTH_MEBIBYTES),
        Target("Kept-alive request with a credential: ms added", added, "at most", 5),
    ]


def _compare_plain_tcp(report: Report, mock: Mock, session: str) -> None:
    download = DOWNLOAD.format(host=mock.other, size=DOWNLOAD_MEBIBYTES)
    plain, proxied, lookup = "Download over plain TCP", "Download with the proxy's variables", "Lookup of a name"
    commands = {plain: PLAIN + download, proxied: download, lookup: LOOKUPS.format(host=mock.other)}
    enter = ("sandboxrun", "--namespace", mock.namespace, "exec", session, "--", "sh", "-c")
    with step("Plain TCP"):
        for name, command in [*commands.items()] * DOWNLOADS:
            for seconds in run(*enter, command).split():
                report.add(name, float(seconds))
    report.targets += [
        Target("Plain TCP download's speed / with the variables", report.ratio(proxied, plain), "at least", 0.7),
        Target("Lookup of a name, ms", report.median(lookup), "at most", 5),
    ]


async def _compare_warm_runs(bench: Bench, report: Report) -> None:
    networks: dict[str, Object] = {"Proxy": {"presets": ["balanced"]}, "None": {"mode": "None"}}
    async with AsyncExitStack() as stack:
        refills = [await stack.enter_async_context(full_pool(bench, 1, [], network)) for network in networks.values()]
        for _ in range(WARM_SAMPLES):
            for mode, network in networks.items():
                for refill in refills:
                    await refill()
                await asyncio.sleep(PAUSE_SECONDS)
                await sample_in_stages(bench, report, f"Warm run in mode {mode}", CODE, STDOUT, network)
    ratio = report.ratio("Warm run in mode Proxy", "Warm run in mode None")
    report.targets.append(Target("Warm run in mode Proxy / in mode None", ratio, "at most", 1.2))
