import logging
import os

import uvloop

from sandboxrun.controllers.replica import Replica
from sandboxrun.controllers.settings import Settings, parse_settings
from sandboxrun.serving.logs import configure_logs


async def operate_until_stopped(settings: Settings) -> None:
    """All that matters is in the API or in the runners, so nothing but the Lease needs tidying."""
    try:
        await Replica(settings).run()
    except Exception:
        logging.getLogger("sandboxrun").exception("stopped")
        os._exit(1)
    os._exit(0)


def main() -> None:
    settings = parse_settings()
    configure_logs(settings.log_level)
    uvloop.run(operate_until_stopped(settings))


if __name__ == "__main__":
    main()
