"""Wording that the operator's messages and the client's share."""

import signal

SIGNAL_NAMES = {known.value: known.name for known in signal.Signals}
STATE_LOST = "Python has started afresh, so the variables of earlier runs are gone."


def signal_name(number: int) -> str:
    return SIGNAL_NAMES.get(number, f"SIG{number}")


def printable(text: str, limit: int = 4000) -> str:
    """Others' text as one bounded line that cannot steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:limit]).strip()
