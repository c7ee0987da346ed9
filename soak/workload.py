"""Draws what each run of the soak does, and judges whether its ending is true."""

import re
from dataclasses import dataclass
from random import Random

from sandboxrun.api.run_status import NEVER_STARTED, Reason
from sandboxrun.common.constants import Object

MOUNTS = [{"claimName": "witness", "path": "/witness", "readOnly": False}]
PLACES = {"session": 50, "warm": 38, "cold": 12}
DEEDS = {"succeed": 55, "fail": 15, "linger": 20, "flood": 4, "overrun": 6}
FATES = {"kept": 92, "cancelled": 4, "deleted": 4}
FLOOD_BYTES = 100_000
OVERRUN_SECONDS = 2
# The other runs get a timeout that is longer than any fault, so that for them TimedOut is always a wrong result.
AMPLE_SECONDS = 120
# What containerd says when its caller, the kubelet, dies during a start.
INTERRUPTED_START = re.compile("did not start .*context canceled")


@dataclass(frozen=True)
class Task:
    name: str
    place: str
    deed: str
    fate: str
    number: int

    @classmethod
    def draw(cls, seed: int, index: int) -> "Task":
        random = Random(f"{seed}/{index}")
        place, deed, fate = (random.choices(list(odds), list(odds.values()))[0] for odds in (PLACES, DEEDS, FATES))
        return cls(f"run-{index}", place, deed, fate, random.randint(1, 4))

    def spec(self, session: str) -> Object:
        last = {
            "succeed": "true",
            "fail": f"exit {self.number}",
            "linger": f"sleep {self.number}",
            "flood": f"head -c {FLOOD_BYTES} /dev/zero | tr '\\0' x >&2",
            "overrun": "sleep 600",
        }[self.deed]
        where: Object = {"sessionName": session} if self.place == "session" else {"mounts": MOUNTS}
        return where | {
            "language": "shell",
            "code": f"echo start >> /witness/{self.name}; echo {self.name}; {last}",
            "timeoutSeconds": OVERRUN_SECONDS if self.deed == "overrun" else AMPLE_SECONDS,
            **({"resources": {"memory": "200Mi"}} if self.place == "cold" else {}),
        }

    def judge(self, status: Object | None, starts: int, was_struck: bool) -> str:
        """`status` is None for a run that was deleted. `was_struck` means that we deleted its Pod."""
        if starts > 1:
            return "double start"
        if status is None:
            return "deleted"
        if "completionTime" not in status:
            return "no ending"
        reason, printed = status["reason"], f"{self.name}\n"
        if (starts and "startTime" not in status) or not printed.startswith(status["stdout"]):
            return "wrong result"
        if reason == Reason.CANCELLED and self.fate == "cancelled":
            return "cancelled"
        if reason == Reason.SANDBOX_LOST or reason in NEVER_STARTED:
            if not was_struck and not starts and INTERRUPTED_START.search(status["message"]):
                return "never started, as its kubelet was killed"
            return "lost with a Pod that was deleted" if was_struck else "failed without a fault of its own"
        return "right result" if starts == 1 and self._is_right(status, printed) else "wrong result"

    def _is_right(self, status: Object, printed: str) -> bool:
        endings = {"fail": (Reason.NON_ZERO_EXIT, self.number), "overrun": (Reason.TIMED_OUT, 137)}
        wanted = (*endings.get(self.deed, (Reason.COMPLETED, 0)), printed, FLOOD_BYTES * (self.deed == "flood"))
        # The operator knows no exit code when its own clock ends a run.
        exit_code = status.get("exitCode", 137 if self.deed == "overrun" else None)
        return wanted == (status["reason"], exit_code, status["stdout"], status.get("stderrBytes"))
