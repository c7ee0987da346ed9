"""Wording that the operator's messages and the client's share."""

import signal

SIGNAL_NAMES = {known.value: known.name for known in signal.Signals}
# Linux's numbers. The client's own system may lack these signals.
SIGKILL, SIGXFSZ = 9, 25
RAN_OUT_OF_MEMORY = "The code ran out of memory."
STATE_LOST = "Python has started afresh, so the variables of earlier runs are gone."
DENIAL_ADVICE: dict[str | None, str] = {
    "NotListed": "Add what it needs to {owner}spec.network.allow.",
    "NotAllowedByClass": "The class's spec.network.allowedHosts does not cover that.",
    "PrivateAddress": ("The address is private. An admin can list its range in the class's spec.network.allowedCIDRs."),
    "HostMismatch": "The Host header or the TLS server name was another host's.",
    "InvalidHost": "Use a plain name, or an address in its usual form.",
    "PortInUse": "A server in the sandbox has that port on every address. Bind it to 127.0.0.1.",
}
# For a refusal that a proxy of another release reported.
GENERAL_DENIAL_ADVICE = "See {owner}spec.network, and the class's spec.network."


def signal_name(number: int) -> str:
    return SIGNAL_NAMES.get(number, f"SIG{number}")


def ended_for_memory(outcome: str, exit_code: int | None, *, in_session: bool) -> bool:
    """Whether a memory kill during a run is the reason for its ending.

    In a session the victim may be another run's process, so the code, or its shell's last command, must have died.
    """
    if outcome not in ("exited", "signaled"):
        return False
    return exit_code == 128 + SIGKILL if in_session else exit_code != 0


def describe_cut(stream: str, total_bytes: int | None) -> str:
    total = "" if total_bytes is None else f" of {total_bytes} bytes"
    return f"The {stream}{total} was cut in the middle. `sandboxrun run --follow` has no cap."


def printable(text: str, limit: int = 4000) -> str:
    """Makes untrusted text one line of bounded length, without the control characters that steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:limit]).strip()
