"""`sandboxrun doctor`."""

from collections.abc import Iterator
from dataclasses import asdict

import click

from sandboxrun import SandboxError
from sandboxrun.cli import common, flags
from sandboxrun.common.wording import printable
from sandboxrun.doctor.findings import Finding

MARKS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped"}


def _examine(class_name: str, seconds: int, everywhere: bool, reach: tuple[str, ...]) -> Iterator[Finding]:
    from sandboxrun.doctor.survey import Survey
    from sandboxrun.doctor.trials import Trials

    try:
        survey = Survey(client := common.open_client(direct=True))
        yield survey.check_class(class_name)
        yield survey.check_replicas()
        yield survey.check_fences()
        yield survey.check_gateway()
        yield from survey.check_policies(everywhere=everywhere)
        yield from Trials(client, survey, class_name, seconds, reach).findings()
    except SandboxError as error:
        rights = " The doctor is for the cluster's admins." if error.reason == "Forbidden" else ""
        yield Finding("cluster", "failed", f"The checks could not go on ({error.reason}).", error.message + rights)


def _print_row(check: str, result: str, detail: str) -> None:
    common.status_line("")
    click.echo(f"{check:<16}{result:<9}{printable(detail)}")


@click.command()
@click.option("--class", "class_name", default="default", show_default=True, help="The SandboxClass to try.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look for clashing policies in every namespace.")
@click.option("--timeout", type=flags.duration, default="2m", show_default=True, help="For all the sandboxes together.")
@click.option("--reach", multiple=True, metavar="HOST[:PORT]", help="Also fetch this over HTTPS through the proxy.")
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print the findings for a program.")
@common.cluster_flags
def doctor(class_name: str, all_namespaces: bool, timeout: int, reach: tuple[str, ...], output: str | None) -> int:
    """Try the production checklist in real sandboxes. Exits with 1 if a check fails."""
    findings = []
    if not output:
        _print_row("CHECK", "RESULT", "DETAIL")
    for finding in _examine(class_name, timeout, all_namespaces, reach):
        findings.append(finding)
        if not output:
            _print_row(finding.check, MARKS[finding.status], finding.detail)
        if finding.remedy and not output:
            _print_row("", "remedy:", finding.remedy)
    healthy = not any(finding.status == "failed" for finding in findings)
    if output:
        common.print_objects(output, {"ok": healthy, "checks": list(map(asdict, findings))})
    return 0 if healthy else 1
