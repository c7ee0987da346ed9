"""Judges a sandbox: closed unless proven."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sandboxrun.api.network import NetworkMode
from sandboxrun.api.run_status import Reason, SandboxInfo
from sandboxrun.api.sandbox_class import SkippedProofs
from sandboxrun.api.shape import Privileges
from sandboxrun.common.constants import CANARY, Object
from sandboxrun.core.names import SHAPE_ANNOTATION
from sandboxrun.core.sandbox import pod_status, policies
from sandboxrun.core.sandbox.canary import PORTS_POLICY, CanaryState
from sandboxrun.core.sandbox.pod_builder import PodTemplate
from sandboxrun.core.sandbox.tampering import find_tampering, tampered
from sandboxrun.core.verdicts import Failure, Waiting, plain, quoted
from sandboxrun.protocol.runner import RunnerResult, RunnerState

# How long a proof may take. Plug-ins apply policies late, and the API never says when they have.
PROOF_PATIENCE = timedelta(seconds=10)
CANARY_RECHECK = timedelta(seconds=1)
CONNECT_PATIENCE = timedelta(seconds=60)
SETTING_UP = Waiting(Reason.STARTING, "Waiting for the sandbox to set up its files, and its engine if it has one.")


@dataclass(frozen=True)
class Channel:
    """What the operator knows through its channel to a runner. Times are by the operator's clock."""

    # The last time that we could not have heard the runner, for reasons that are not the sandbox's.
    last_outage_at: datetime
    connected: bool = False
    first_heard_at: datetime | None = None
    # When the runner was first heard to have proven the network.
    proven_at: datetime | None = None
    disconnected_at: datetime | None = None
    was_warm: bool = False
    error: str = ""
    fault: str = ""
    # None until the Node has been read.
    node_boot_id: str | None = None
    state: RunnerState | None = None
    result: RunnerResult | None = None
    requested_at: datetime | None = None
    started_at: datetime | None = None
    cancelled_at: datetime | None = None
    redialled_at: datetime | None = None
    # A new exec has been asked for, and has not opened yet.
    redialling: bool = False


@dataclass(frozen=True)
class Sandbox:
    pod: Object
    # All NetworkPolicies of its namespace.
    policies: list[Object]
    channel: Channel | None = None
    warning: str = ""
    canary: CanaryState = field(default_factory=CanaryState)

    @property
    def breach(self) -> str | None:
        if self.pod["spec"].get("ephemeralContainers"):
            return "An ephemeral container was added to the Pod."
        return policies.find_breach(self.pod, self.policies)

    @property
    def clashes(self) -> str | None:
        mode = policies.stamped_mode(self.pod)
        return policies.describe_clashes(self.policies, self.pod["metadata"]["labels"], mode) if mode else None


def is_outmoded(sandbox: Sandbox, template: PodTemplate) -> bool:
    return sandbox.pod["metadata"].get("annotations", {}).get(SHAPE_ANNOTATION) not in (None, template.hash)


def needs_new_proof(sandbox: Sandbox) -> bool:
    """True if the canary was closed during the proof, and is open now. A runner proves only once."""
    proven_at = sandbox.channel.proven_at if sandbox.channel else None
    return proven_at is not None and not sandbox.canary.is_closed and _met_closed_canary(sandbox, proven_at)


def _met_closed_canary(sandbox: Sandbox, proven_at: datetime) -> bool:
    """The runner made its proof at some time between the Pod's creation and our hearing of it."""
    return sandbox.canary.was_closed_between(pod_status.created_at(sandbox.pod), proven_at)


def is_unfit(sandbox: Sandbox) -> bool:
    """True of a warm Pod whose waiting process has died."""
    state = sandbox.channel.state if sandbox.channel else None
    return state is not None and state.warmup not in ("", "ready")


def find_loss(sandbox: Sandbox | None, recorded: SandboxInfo | None) -> Failure | None:
    """Why a sandbox that has been given code can no longer serve."""
    if sandbox is None:
        return Failure(Reason.SANDBOX_LOST, "The Pod was deleted.")
    if pod_status.was_killed_for_memory(sandbox.pod):
        limit = recorded and recorded.resources.memory
        advice = "Files in scratch count too. Raise spec.resources.memory, or use less."
        return Failure(Reason.OUT_OF_MEMORY, f"The sandbox went over its memory limit of {limit}. {advice}")
    if loss := pod_status.describe_loss(sandbox.pod) or sandbox.breach:
        return Failure(Reason.SANDBOX_LOST, loss)
    if sandbox.channel is None or sandbox.channel.fault:
        cause = f"it sent {sandbox.channel.fault}" if sandbox.channel else "its Pod is not running"
        return Failure(Reason.SANDBOX_LOST, f"The sandbox was given up, because {cause}.")
    return None


def _unverified(message: str) -> Failure:
    return Failure(Reason.ISOLATION_UNVERIFIED, message)


def obstacle(
    sandbox: Sandbox, template: PodTemplate, skipped: SkippedProofs, now: datetime
) -> Failure | Waiting | None:
    """Why a sandbox cannot be given code yet, or ever. None means that it is proven and connected."""
    pod, channel = sandbox.pod, sandbox.channel
    if change := find_tampering(pod["spec"], template):
        return tampered(change)
    if breach := sandbox.breach:
        return _unverified(breach)
    if failure := pod_status.start_failure(pod, sandbox.warning):
        return failure
    waiting = pod_status.describe_wait(pod, sandbox.warning)
    if channel is None or not (channel.state or pod_status.is_running(pod)):
        return waiting
    if channel.fault:
        return Failure(Reason.START_FAILED, f"The runner sent {channel.fault}.")
    if not (channel.connected and channel.state and channel.first_heard_at) or channel.node_boot_id is None:
        until = max(channel.last_outage_at, channel.disconnected_at or channel.last_outage_at) + CONNECT_PATIENCE
        silent = Failure(
            Reason.START_FAILED, f"The operator could not reach the runner: {channel.error or 'no answer'}."
        )
        return silent if now >= until else replace(waiting, until=until)
    if failure := _judge(sandbox, channel.state, channel.node_boot_id, skipped):
        return failure
    if unready := _setup_obstacle(channel.state, template):
        return unready
    if channel.state.filtered:
        return _canary_obstacle(sandbox, channel.proven_at, now) if channel.proven_at else None
    until = channel.first_heard_at + PROOF_PATIENCE
    return _network_failure(sandbox, channel.state) if now >= until else replace(waiting, until=until)


def _setup_obstacle(state: RunnerState, template: PodTemplate) -> Failure | Waiting | None:
    if state.filtered and template.privileges == Privileges.ENGINE and not state.detached:
        return _unverified("The runner did not prove that the engine is cut off from the Pod's network interface.")
    if state.setup_error:
        return Failure(Reason.START_FAILED, f"The sandbox could not be set up: {plain(state.setup_error)}.")
    return SETTING_UP if state.setting_up else None


def _judge(sandbox: Sandbox, state: RunnerState, node_boot_id: str, skipped: SkippedProofs) -> Failure | None:
    """Failures that no amount of waiting would mend."""
    runtime = f"RuntimeClass {quoted(sandbox.pod['spec']['runtimeClassName'])}"
    if not skipped.kernel and not (state.boot_id and node_boot_id):
        missing = "its node reports" if state.boot_id else f"{runtime} gives"
        return _unverified(f"The Pod cannot show that it has a kernel of its own, as {missing} no boot ID.")
    if not skipped.kernel and state.boot_id == node_boot_id:
        return _unverified(
            f"The Pod shares its node's kernel: {runtime} is no sandbox. An admin must set the class's"
            " spec.runtimeClassName to that of gVisor or Kata."
        )
    if state.fault:
        return _unverified(f"The runner could not harden the sandbox: {plain(state.fault)}.")
    if state.filtered and state.network != "proven" and not (state.network == "skipped" and skipped.network):
        return _unverified("The runner did not prove that NetworkPolicy is enforced on the Pod.")
    return None


def _canary_obstacle(sandbox: Sandbox, proven_at: datetime, now: datetime) -> Failure | Waiting | None:
    """What the policies on the canary leave unproven. The operator judges it, so it binds runners of any release."""
    if not sandbox.canary.is_watched:
        return Waiting(Reason.STARTING, "Waiting for the operator to see the canary's policies.", now + CANARY_RECHECK)
    if _met_closed_canary(sandbox, proven_at):
        if now < proven_at + PROOF_PATIENCE:
            return Waiting(Reason.STARTING, "Waiting for the canary's ports to be opened.", now + CANARY_RECHECK)
        return _unverified(
            f"NetworkPolicy could not be proven, because a policy in the operator's namespace isolates {CANARY}, and"
            f" the operator could not add {PORTS_POLICY}. An admin must allow that, or set canary.networkPolicy in the"
            " chart."
        )
    # Without IP sockets, the code cannot use the moment in which a plug-in does not judge its traffic yet.
    if policies.stamped_mode(sandbox.pod) != NetworkMode.NONE and now < (until := sandbox.canary.settled_at(proven_at)):
        return Waiting(Reason.STARTING, "Waiting for the NetworkPolicy to cover all of the Pod's traffic.", until)
    return None


def _network_failure(sandbox: Sandbox, state: RunnerState) -> Failure:
    if state.network != "open":
        return _unverified(
            "NetworkPolicy could not be proven, because the Pod did not reach the canary. An admin must check that"
            f" the Deployment {CANARY} is ready, and that no policy blocks the way to it. Under a cluster-wide"
            " default-deny, set canary.networkPolicy in the chart. Where Cilium replaces kube-proxy, set its"
            " socketLB.hostNamespaceOnly=true, or gVisor and Kata reach no Service."
        )
    cause = sandbox.clashes or (
        "The cluster's network plug-in does not enforce NetworkPolicy. An admin must switch that on,"
        " or install one that does."
    )
    return _unverified(f"The Pod reached a port that its NetworkPolicy forbids. {cause}")
