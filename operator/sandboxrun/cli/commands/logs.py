"""`sandboxrun logs`."""

import click

from sandboxrun.cli import common


@click.command()
@click.argument("name", shell_complete=common.names_of(common.RUNS))
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@common.cluster_flags
def logs(name: str, follow: bool) -> None:
    """Print a run's output.

    For a run that is still going outside a session, this is its Pod's log, which mixes stdout and stderr.
    """
    common.open_client().read_logs(
        name, follow=follow, on_stdout=common.write_to(1), on_stderr=common.write_to(2), on_notice=common.warn
    )
