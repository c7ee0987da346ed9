"""Draws what each run of the soak does, and judges whether its ending is true."""

import re
from dataclasses import dataclass
from random import Random

from sandboxrun.api.run_status import NEVER_STARTED, Reason
from sandboxrun.common.constants import Object

MOUNTS = [{"claimName": "witness", "path": "/witness", "readOnly": False}]
PLACES = {"snapshot": 1, "gateway": 8, "process": 12, "cases": 7, "session": 34, "warm": 28, "cold": 10}
# The places whose client can cancel or delete the task.
WITH_A_FATE = ("cases", "session", "warm", "cold")
# Cases cannot write to a mount, and a snapshot's steps are repeated on purpose. So their starts are not counted.
UNWITNESSED = ("cases", "snapshot")
# A snapshot's task writes these. The first is on the session's claim, and only the snapshot has the second.
MARKS = ("/workspace/mark", "/etc/mark")
DEEDS = {"succeed": 55, "fail": 15, "linger": 20, "flood": 4, "overrun": 6}
FATES = {"kept": 92, "cancelled": 4, "deleted": 4}
UNPROVOKED, CUT_OFF = "failed without a fault of its own", "lost with its connection, as it started"
FLOOD_BYTES = 100_000
# Code must get to its first line within this, on a node that the soak overloads.
OVERRUN_SECONDS = 6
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
        # The first tasks try each place, so that a short soak leaves none out.
        if index < len(PLACES):
            place, fate = list(PLACES)[index], "kept"
        return cls(f"run-{index}", place, deed, fate if place in WITH_A_FATE else "kept", random.randint(1, 4))

    @property
    def timeout_seconds(self) -> int:
        return OVERRUN_SECONDS if self.deed == "overrun" else AMPLE_SECONDS

    @property
    def code(self) -> str:
        last = {
            "succeed": "true",
            "fail": f"exit {self.number}",
            "linger": f"sleep {self.number}",
            "flood": f"head -c {FLOOD_BYTES} /dev/zero | tr '\\0' x >&2",
            "overrun": "sleep 600",
        }[self.deed]
        return f"echo start >> /witness/{self.name}; echo {self.name}; {last}"

    def spec(self, session: str) -> Object:
        if self.place == "cases":
            return self._spec_with_cases(session)
        where: Object = {"sessionName": session} if self.place == "session" else {"mounts": MOUNTS}
        return where | {
            "language": "shell",
            "code": self.code,
            "timeoutSeconds": self.timeout_seconds,
            **({"resources": {"memory": "200Mi"}} if self.place == "cold" else {}),
        }

    def _spec_with_cases(self, session: str) -> Object:
        """Each case echoes its input, unless it finds the file that every case leaves."""
        cases = [
            {"stdin": text, "expectedStdout": text if reason == Reason.COMPLETED else "another"}
            for reason, text in self._case_endings()
        ]
        return {
            "sessionName": session,
            "language": "shell",
            "code": "test ! -e /tmp/left && : >/tmp/left && cat",
            "cases": cases,
            "caseLimits": {"timeoutSeconds": AMPLE_SECONDS},
            "timeoutSeconds": AMPLE_SECONDS,
        }

    def _case_endings(self) -> list[tuple[Reason, str]]:
        last = Reason.WRONG_OUTPUT if self.deed == "fail" else Reason.COMPLETED
        return [(reason, f"{self.name}/{n}") for n, reason in enumerate([Reason.COMPLETED] * self.number + [last])]

    def judge(self, status: Object | None, starts: int, was_struck: bool) -> str:
        """`status` is None for a run that was deleted. `was_struck` means that we deleted its Pod."""
        if starts > 1:
            return "double start"
        if status is None:
            return "deleted"
        if "completionTime" not in status:
            return "no ending"
        if self.place == "snapshot" and "startTime" in status:
            return self._judge_marks(status, was_struck)
        reason, printed = status["reason"], f"{self.name}\n"
        if reason == "ConnectionLost" and self.place == "process":
            return CUT_OFF
        if (starts and "startTime" not in status) or not printed.startswith(status["stdout"]):
            return "wrong result"
        if reason == Reason.CANCELLED and self.fate == "cancelled":
            return "cancelled"
        if reason == Reason.SANDBOX_LOST or reason in NEVER_STARTED:
            if not was_struck and not starts and INTERRUPTED_START.search(status["message"]):
                return "never started, as its kubelet was killed"
            return "lost with a Pod that was deleted" if was_struck else UNPROVOKED
        was_run = starts == 1 or self.place in UNWITNESSED
        return "right result" if was_run and self._is_right(status, printed) else "wrong result"

    def _judge_marks(self, status: Object, was_struck: bool) -> str:
        """The output has the resumed session's marks, and then its copy's."""
        if (marks := status["stdout"].splitlines()) == [self.name, self.name] * 2:
            return UNPROVOKED if status["failures"] and not was_struck else "right result"
        # A Pod that goes before the suspend takes no snapshot. The claim must keep the workspace even then.
        return "lost with a Pod that was deleted" if was_struck and marks == [self.name, ""] * 2 else "wrong result"

    def _is_right(self, status: Object, printed: str) -> bool:
        if self.place == "cases":
            told = [(case["reason"], case.get("stdout")) for case in status.get("cases", [])]
            return told == self._case_endings() and status["reason"] == told[-1][0]
        endings = {"fail": (Reason.NON_ZERO_EXIT, self.number), "overrun": (Reason.TIMED_OUT, 137)}
        wanted = (*endings.get(self.deed, (Reason.COMPLETED, 0)), printed, FLOOD_BYTES * (self.deed == "flood"))
        # The operator knows no exit code when its own clock ends a run.
        exit_code = status.get("exitCode", 137 if self.deed == "overrun" else None)
        return wanted == (status["reason"], exit_code, status["stdout"], status.get("stderrBytes"))
