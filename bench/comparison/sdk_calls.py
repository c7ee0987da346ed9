"""Times calls in a session, and prints the seconds of each as JSON.

The interpreter of the measured revision runs this file, so it uses only what every revision's SDK has.
"""

import json
import sys
import time
from collections.abc import Callable

from sandboxrun import Client, RunResult

WARM_UP_CALLS = 3
# Long enough for the session to start its next launcher.
EXEC_PAUSE_SECONDS = 0.15


def sample(call: Callable[[], RunResult], stdout: str, count: int, pause: float = 0) -> list[float]:
    seconds = []
    for _ in range(WARM_UP_CALLS + count):
        time.sleep(pause)
        began = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - began)
        if (result.reason, result.stdout) != ("Completed", stdout):
            raise RuntimeError(f"A call went wrong: {result}")
    return seconds[WARM_UP_CALLS:]


def main(namespace: str, session: str, statements: str, execs: str) -> None:
    with Client(namespace) as client:
        box = client.get_session(session)
        samples = {
            "statement": sample(lambda: box.run("print(42)"), "42\n", int(statements)),
            "exec": sample(lambda: box.exec(["true"]), "", int(execs), EXEC_PAUSE_SECONDS),
        }
        box.close()
    print(json.dumps(samples))


if __name__ == "__main__":
    main(*sys.argv[1:])
