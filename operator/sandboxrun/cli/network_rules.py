"""What a session may reach, and what it was refused."""

from contextlib import suppress

import click

from sandboxrun import Client, SandboxError, Session
from sandboxrun.cli import common
from sandboxrun.cli.credentials import list_credentials
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.common.hosts import network_mode, parse_pattern
from sandboxrun.common.wording import DENIAL_ADVICE, GENERAL_DENIAL_ADVICE, printable

UNKNOWN = "(you may not read its hosts)"


def describe(client: Client, session: Session) -> Object:
    """A rule has no `host` if the caller may not read the class or the Secret that names it."""
    spec = session.resource["spec"]
    network, bounds, credentials = spec.get("network", {}), None, None
    with suppress(SandboxError):
        path = f"/apis/{API_VERSION}/sandboxclasses/{spec.get('className', 'default')}"
        bounds = client.request("GET", path)["spec"]["network"]
    with suppress(SandboxError):
        credentials = {each["name"]: each["hosts"] for each in list_credentials(client)}
    sources: list[tuple[Object, list[str] | None]] = [({"source": "allow"}, network.get("allow", []))]
    for name in network.get("presets", []):
        sources.append(({"source": "preset", "name": name}, bounds and bounds["presets"].get(name, [])))
    for each in network.get("credentials", []):
        hosts = None if credentials is None else credentials.get(each["secretName"], [])
        sources.append(({"source": "credential", "name": each["secretName"], "env": each["env"]}, hosts))
    rules = []
    for source, hosts in sources:
        rules += [source] if hosts is None else [source | _judged(host, bounds) for host in hosts]
    return {"mode": network_mode(network), "rules": rules, "deniedHosts": session.status.get("deniedHosts", [])}


def _judged(host: str, bounds: Object | None) -> Object:
    with suppress(ValueError):
        if bounds:
            ceiling, rule = bounds["allowedHosts"], parse_pattern(host, ceiling=True)
            return {
                "host": host,
                "withinClass": any(parse_pattern(each, ceiling=True).covers(rule) for each in ceiling),
            }
    return {"host": host}


def advice_for(name: str, denied: list[Object]) -> list[str]:
    """One sentence for each reason."""
    sentences = []
    for reason in dict.fromkeys(each.get("reason") for each in denied):
        hosts = [each["host"] for each in denied if each.get("reason") == reason]
        advice = DENIAL_ADVICE.get(reason, GENERAL_DENIAL_ADVICE).format(owner="the session's ")
        if reason == "NotListed":
            advice = f"Allow what it should reach, with :PORT unless that is 80 or 443: {_allowing(name, hosts)}"
        sentences.append(f"The proxy refused {', '.join(hosts)}. {advice}")
    return sentences


def _allowing(name: str, hosts: list[str]) -> str:
    return common.own_command("session", "allow", name, *hosts)


def print_policy(name: str, policy: Object) -> None:
    click.echo(f"Network mode: {policy['mode']}" + ("" if policy["rules"] else ". It may reach no host."))
    if policy["rules"]:
        click.echo()
        common.print_rows(["allowed", "by"], map(_row, policy["rules"]))
    if denied := policy["deniedHosts"]:
        click.echo()
        common.print_rows(["refused", "times", "reason"], ([x["host"], x["count"], x.get("reason")] for x in denied))
        click.echo("\n" + "\n".join(map(printable, advice_for(name, denied))))


def _row(rule: Object) -> list[str]:
    origin = " ".join(filter(None, [rule["source"], rule.get("name"), rule.get("env") and f"in {rule['env']}"]))
    return [rule.get("host", UNKNOWN), origin + ("" if rule.get("withinClass", True) else ", but the class forbids it")]
