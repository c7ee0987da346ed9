"""Sends mixed cases through `Client.map` while its sandboxes are deleted, and checks each result."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from random import Random
from unittest.mock import patch

from cluster.shell import run, succeeds
from sandboxrun import Client
from sandboxrun.client.attach.attachment import Attachment
from sandboxrun.client.attach.operation import Operation
from sandboxrun.common.constants import SANDBOX_LABEL, Object
from sandboxrun.protocol.frames import Frame

SANDBOXES = 2
# Each case prints its argument first. It fails if it finds the file that every case leaves.
PRELUDE = "import os, sys\nprint(sys.argv[1])\nos.close(os.open('/tmp/left', os.O_CREAT | os.O_EXCL))\n"
# By weight: the verdict, and the case.
KINDS: list[tuple[int, str, Object]] = [
    (70, "Completed", {"code": PRELUDE}),
    (10, "WrongOutput", {"code": PRELUDE + "print('more')"}),
    (8, "NonZeroExit", {"code": PRELUDE + "1 / 0"}),
    (5, "Completed", {"command": ["sh", "-c", 'echo "$0"; test ! -e /tmp/left && : >/tmp/left']}),
    (3, "Signaled", {"code": PRELUDE + "os.abort()"}),
    (1, "TimedOut", {"code": PRELUDE + "import time; time.sleep(99)", "timeout_seconds": 0.3}),
    (1, "CpuTimeExceeded", {"code": PRELUDE + "while True: pass", "cpu_seconds": 0.2}),
    (1, "OutOfMemory", {"code": PRELUDE + "b'x' * 2**26", "memory": "32Mi"}),
]


@dataclass
class Outcome:
    verdicts: Counter[str] = field(default_factory=Counter)
    deletions: int = 0
    problems: list[str] = field(default_factory=list)


@contextmanager
def _counting_requests() -> Iterator[Counter[str]]:
    """A case can leave no mark outside itself. But a runner starts one only at a request, and those are counted."""
    sent, start = Counter[str](), Attachment.start

    def counted(attachment: Attachment, request: Frame) -> Operation:
        # A case's last argument is its number. `map` also probes each new sandbox.
        sent.update(filter(str.isdigit, json.loads(request.payload).get("job", {}).get("command", [])[-1:]))
        return start(attachment, request)

    with patch.object(Attachment, "start", counted):
        yield sent


def try_cases(namespace: str, count: int, deletions: int, seed: int) -> Outcome:
    random, outcome = Random(seed), Outcome()
    kinds = random.choices(KINDS, [weight for weight, *_ in KINDS], k=count)
    cases = (case | {"args": [str(number)], "expected_stdout": str(number)} for number, (*_, case) in enumerate(kinds))
    victims, strikes = cycle(["pods", "sandboxsessions"]), list[threading.Thread]()

    def delete_one(kind: str) -> None:
        selector = [f"--selector={SANDBOX_LABEL}"] if kind == "pods" else []
        listed = json.loads(run("kubectl", "-n", namespace, "get", kind, *selector, "--output=json"))["items"]
        for each in listed:
            if each["status"].get("phase") in ("Running", "Ready") and "deletionTimestamp" not in each["metadata"]:
                outcome.deletions += succeeds("kubectl", "-n", namespace, "delete", kind, each["metadata"]["name"])
                return

    with Client(namespace) as client, _counting_requests() as sent:
        for number, result in enumerate(client.map(cases, sandboxes=SANDBOXES)):
            outcome.verdicts[result.reason] += 1
            # A case that is ended at a limit may not have got to its first line.
            may_be_silent = result.reason in ("SandboxLost", "TimedOut", "CpuTimeExceeded") and not result.stdout
            is_own = result.stdout.split()[:1] == [str(number)] or may_be_silent
            if not is_own or result.reason not in (kinds[number][1], "SandboxLost"):
                outcome.problems.append(f"case {number} gave {result}")
            if (number + 1) % (count // (deletions + 1)) == 0 and len(strikes) < deletions:
                strikes.append(threading.Thread(target=delete_one, args=[next(victims)]))
                strikes[-1].start()
        for strike in strikes:
            strike.join()
        checks = {
            "not each case has one result": outcome.verdicts.total() != count,
            "not each case was sent once": sent != Counter(map(str, range(count))),
            "more cases were lost than sandboxes deleted": outcome.verdicts["SandboxLost"] > outcome.deletions,
            "no sandbox was deleted": not outcome.deletions,
            "a session is left": bool(client.list_sessions()),
        }
    outcome.problems += [problem for problem, has_occurred in checks.items() if has_occurred]
    return outcome
