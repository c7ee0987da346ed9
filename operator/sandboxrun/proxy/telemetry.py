"""The proxy's metrics, and its audit line for each connection."""

import time
from dataclasses import dataclass, field

from prometheus_client import Counter, Gauge

from sandboxrun.serving.logs import audit

OUTCOMES = (
    "allowed",
    "unlisted",
    "private",
    "mismatch",
    "token",
    "limit",
    "unreachable",
    "unverified",
    "revoked",
    "error",
)
MAX_TARGETS = 10

CONNECTIONS = Counter("sandboxrun_proxy_connections", "Connections from sandboxes, as they close.", ["outcome"])
OPEN = Gauge("sandboxrun_proxy_open_connections", "Connections from sandboxes that are open.")
BYTES = Counter("sandboxrun_proxy_bytes", "Bytes relayed, as connections close.", ["direction"])
CREDENTIAL_USES = Counter("sandboxrun_proxy_credential_uses", "Requests that were given a credential.")
OPERATOR_ERRORS = Counter("sandboxrun_proxy_operator_errors", "Requests for a grant that no operator answered.")
for known in OUTCOMES:
    CONNECTIONS.labels(known)
SENT, RECEIVED = BYTES.labels("sent"), BYTES.labels("received")


@dataclass
class Record:
    """The facts for one connection's audit line and metrics. It never holds a path, header or body."""

    source: str
    subject: dict[str, str] = field(default_factory=dict)
    targets: dict[str, None] = field(default_factory=dict)
    outcome: str = "allowed"
    opened_tls: bool = False
    credentials: set[str] = field(default_factory=set)
    sent: int = 0
    received: int = 0
    began: float = field(default_factory=time.monotonic)

    def note_target(self, label: str) -> None:
        if len(self.targets) < MAX_TARGETS:
            self.targets[label] = None

    def close(self) -> None:
        CONNECTIONS.labels(self.outcome).inc()
        SENT.inc(self.sent)
        RECEIVED.inc(self.received)
        facts = {
            "source": self.source,
            "targets": list(self.targets),
            "outcome": self.outcome,
            "openedTLS": self.opened_tls,
            "credentials": sorted(self.credentials),
            "sentBytes": self.sent,
            "receivedBytes": self.received,
            "durationMs": round(1000 * (time.monotonic() - self.began)),
        }
        audit.info("connection", extra=self.subject | facts)
