"""Makes or rejoins an agent's session, and installs its kit there."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import click

from sandboxrun import NotFoundError, NotStartedError, SandboxError, Session
from sandboxrun.agents.indexes import Indexes, read_indexes
from sandboxrun.agents.services import SERVICES
from sandboxrun.agents.urls import rule_for, without_login
from sandboxrun.cli import common
from sandboxrun.cli.commands.sessions import find_obstacle
from sandboxrun.cli.credentials import list_credentials
from sandboxrun.common.constants import HOME, Object
from sandboxrun.common.credentials import parse_credential
from sandboxrun.common.hosts import is_listed, split_authority

if TYPE_CHECKING:
    from sandboxrun.agents.kits import Kit

# Each finished step of the set-up leaves a file here, so that an interrupted one is repeated.
MARKS = f"{HOME}/.sandboxrun-agent"
INSTALL_SECONDS = 1800


def do_once(session: Session, mark: str, step: Callable[[], object]) -> None:
    try:
        session.read(f"{MARKS}/{mark}", max_bytes=1)
    except NotFoundError:
        step()
        session.write(f"{MARKS}/{mark}", b"")


@dataclass
class AgentSandbox:
    """`options` are the session's, from the user's flags."""

    name: str
    kit: "Kit"
    options: Object

    @cached_property
    def _indexes(self) -> Indexes:
        return read_indexes()

    @cached_property
    def environment(self) -> dict[str, str]:
        passed = {name: value for name in self.kit.pass_env if (value := os.environ.get(name, "").strip())}
        passed |= {name: without_login(value) for name, value in passed.items() if rule_for(value)}
        return self._indexes.env | self.kit.env | passed

    def rejoin(self) -> Session | None:
        try:
            session = common.open_client().get_session(self.name)
        except NotFoundError:
            return None
        if session.status.get("phase") == "Ended":
            return None
        removal = common.own_command("session", "rm", self.name)
        if not self.options["labels"].items() <= session.resource["metadata"].get("labels", {}).items():
            message = f"The session {self.name} is for another kit, folder or workspace. Use --name, or: {removal}"
            raise click.ClickException(message)
        common.warn(f"Rejoining the session {self.name}, with the shape that it has. To start anew: {removal}")
        common.status_line.find_obstacle = partial(find_obstacle, common.open_client(), self.name)
        session.resume()
        if hosts := self.options.get("allow"):
            session.add_allowed_hosts(hosts)
        return session

    def create(self, *, with_keys: bool = True) -> Session:
        client, kit = common.open_client(), self.kit
        resources = {} if "size" in self.options else kit.resources.model_dump()
        options: Object = (
            {"language": "dev", "image": kit.image, "privileges": kit.privileges} | resources | self.options
        )
        options |= {"network": "Proxy", "credentials": self._choose_credentials() if with_keys else None}
        common.status_line.find_obstacle = partial(find_obstacle, client, self.name)
        session = None
        if options["privileges"] is None:
            try:
                session = client.create_session(self.name, **self._fitted(options | {"privileges": "Root"}))
            except NotStartedError as error:
                # If root was not the cause, the next try gives the same refusal.
                if error.reason != "Rejected":
                    raise
        session = session or client.create_session(self.name, **self._fitted(options))
        # As an edit, a host that the class forbids costs only that host, and not the session.
        if hosts := list(dict.fromkeys(kit.hosts + self._indexes.hosts)):
            session.add_allowed_hosts(hosts)
        has_root = session.resource["spec"].get("privileges", "None") != "None"
        common.warn(f"Made the session {self.name}, {'with' if has_root else 'without'} root.")
        return session

    def install(self, session: Session) -> None:
        def run_steps() -> None:
            for step in self.kit.install:
                common.warn(f"Installing: {step.strip().partition(chr(10))[0]}")
                streams: Object = {"on_stdout": common.write_to(2), "on_stderr": common.write_to(2)}
                result = session.exec(step, env=self.environment, timeout_seconds=INSTALL_SECONDS, **streams)
                if not result.ok:
                    raise click.ClickException(f"The kit's install has failed. {result.message}")

        if self.kit.install:
            do_once(session, f"installed-{self.kit.install_digest}", run_steps)

    def _fitted(self, options: Object) -> Object:
        """With root, files go to the disk, and without it to scratch."""
        has_root = options["privileges"] not in (None, "None")
        unfit = "scratch" if has_root else "disk"
        return {name: value for name, value in options.items() if name != unfit or name in self.options}

    def _choose_credentials(self) -> list[Object]:
        """Those of the kit's keys that are stored, unless a flag has named one."""
        try:
            given = [parse_credential(each) for each in self.options.get("credentials", ())]
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        wanted = [key.model_dump(by_alias=True) for key in self.kit.credentials]
        if not wanted or {each["env"] for each in given} & {each["env"] for each in wanted}:
            return given
        stored = None
        with suppress(SandboxError):
            stored = {each["name"]: each["hosts"] for each in list_credentials(common.open_client())}
        if stored is None:
            # The caller may not list Secrets. The operator says if this one is missing.
            return [*given, wanted[0]]
        if not (found := [each for each in wanted if each["secretName"] in stored]):
            raise click.ClickException(_missing_key_advice([each["secretName"] for each in wanted]))
        for each in found:
            _check_hosts(each["secretName"], stored[each["secretName"]], self.kit.pass_env)
        return given + found


def _missing_key_advice(names: list[str]) -> str:
    problem = f"The kit needs the credential {' or '.join(names)}."
    for name in names:
        if name in SERVICES and (variable := SERVICES[name].variable_in(os.environ)):
            return f"{problem} Store your {variable} with: {common.own_command('secret', 'import', name)}"
    hosts = () if names[0] in SERVICES else ("--host", "HOST")
    return f"{problem} Store it with: {common.own_command('secret', 'set', names[0], *hosts)}"


def _check_hosts(name: str, hosts: list[str], passed: list[str]) -> None:
    """The agent would otherwise send its placeholder to a gateway that the key may not go to."""
    if (service := SERVICES.get(name)) and service.url_variable in passed and os.environ.get(service.url_variable):
        (wanted,) = service.hosts_in(os.environ)
        host, port = split_authority(wanted)
        with suppress(ValueError):
            if not is_listed(host, int(port or 443), hosts):
                common.warn(
                    f"{service.url_variable} names {wanted}, where the credential {name} may not go."
                    f" Unset it, or store the key anew with: {common.own_command('secret', 'set', name)}"
                )
