"""The registry of a local cluster. It has the same address on this machine and on the nodes, and no TLS."""

import os

PORT = os.environ.get("SANDBOXRUN_REGISTRY_PORT", "5001")
ADDRESS = f"localhost:{PORT}"


def is_local(reference: str) -> bool:
    return reference.split("/")[0] == ADDRESS
