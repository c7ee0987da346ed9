"""Sets up logging as one JSON object a line. Never log what a user wrote, or what a sandbox printed."""

import logging

from pythonjsonlogger.json import JsonFormatter

audit = logging.getLogger("sandboxrun.audit")


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter("{levelname}{name}{message}", style="{", rename_fields=names, timestamp=True))
    # Libraries stay at WARNING, as their debug lines hold whole objects.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("sandboxrun").setLevel(level.upper())
    audit.setLevel(logging.INFO)
    logging.captureWarnings(True)
