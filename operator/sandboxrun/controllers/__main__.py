import argparse
import logging
import os

import uvloop

from sandboxrun.controllers.logs import configure_logs
from sandboxrun.controllers.wiring import operate


async def operate_until_stopped(arguments: argparse.Namespace) -> None:
    """Stopping is crashing: all that matters is in the API or in the runners, so nothing needs tidying."""
    try:
        await operate(arguments.namespace, arguments.runner_image, tekton=arguments.tekton)
    except Exception:
        logging.getLogger("sandboxrun").exception("stopped")
        os._exit(1)
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandboxrun-operator", description="Runs in a Pod, from the Helm chart.")
    parser.add_argument("--namespace", required=True, help="where the operator and its canary are")
    parser.add_argument("--runner-image", required=True, help="copied into images that lack the runner")
    parser.add_argument("--tekton", action="store_true", help="serve CustomRuns of the kind SandboxRun")
    parser.add_argument("--log-level", default="info", choices=["debug", "info", "warning", "error"])
    arguments = parser.parse_args()
    configure_logs(arguments.log_level)
    uvloop.run(operate_until_stopped(arguments))


if __name__ == "__main__":
    main()
