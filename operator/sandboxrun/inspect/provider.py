"""Makes a session for each sample, and removes it however the eval ends."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any, ClassVar

import anyio
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType
from pydantic import BaseModel

from sandboxrun import AsyncClient, AsyncSession, NotFoundError, NotStartedError, SandboxError
from sandboxrun.common.constants import WORKSPACE, Object
from sandboxrun.inspect.config import SandboxRunConfig, read_config
from sandboxrun.inspect.environment import SessionEnvironment

# Its value tells the sessions of one process from another's.
LABEL = "inspect-eval"
Config = SandboxEnvironmentConfigType | None


async def _create_session(client: AsyncClient, options: Object) -> AsyncSession:
    """anyio cancels again at each await, which the SDK takes as the order not to wait for its clean-up."""
    name = f"inspect-{secrets.token_hex(6)}"
    creating = asyncio.ensure_future(client.create_session(name, **options))
    try:
        return await asyncio.shield(creating)
    except asyncio.CancelledError:
        creating.cancel()
        with anyio.CancelScope(shield=True), suppress(SandboxError):
            await asyncio.wait([creating])
            # It may have become ready at that very moment.
            await (await client.get_session(name)).delete()
        raise


class SandboxRunEnvironment(SessionEnvironment):
    _eval: ClassVar[str] = secrets.token_hex(6)
    # The sessions that are still there, with the settings that each was made for.
    _left: ClassVar[dict[str, tuple[Config, AsyncSession]]] = {}
    # The settings for which root was refused, so that it is asked for only once.
    _without_root: ClassVar[set[SandboxRunConfig]] = set()

    @classmethod
    def config_files(cls) -> list[str]:
        return [
            "sandboxrun.yaml",
            "compose.yaml",
            "compose.yml",
            "docker-compose.yaml",
            "docker-compose.yml",
            "Dockerfile",
        ]

    @classmethod
    def default_concurrency(cls) -> int:
        return 8

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SandboxRunConfig.model_validate(config)

    @classmethod
    async def task_init(cls, task_name: str, config: Config) -> None:
        read_config(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Config, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings, client = read_config(config), AsyncClient()
        session = await cls._create(client, settings)
        cls._left[session.name] = config, session
        if settings.working_dir != WORKSPACE:
            # As Docker does. If it fails, the first command says that the folder is missing.
            await session.exec(["mkdir", "-p", "--", settings.working_dir])
        return {"default": cls(client, session, settings)}

    @classmethod
    async def _create(cls, client: AsyncClient, settings: SandboxRunConfig) -> AsyncSession:
        """With root where that is allowed, as evals that were written for Docker expect it."""
        options: Object = settings.session_options() | {"labels": {LABEL: cls._eval}}
        if "size" not in options:
            options = {"memory": "1Gi", "processes": 256} | options
        if settings.privileges is None and settings not in cls._without_root:
            try:
                return await _create_session(client, options | {"privileges": "Root"})
            except NotStartedError as error:
                if error.reason != "Rejected":
                    raise
                cls._without_root.add(settings)
        return await _create_session(client, options)

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: Config, environments: dict[str, SandboxEnvironment], interrupted: bool
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                own = environment.as_type(cls)
                await own.session.delete()
                await own.client.close()
                cls._left.pop(own.session.name, None)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: Config, cleanup: bool) -> None:
        with anyio.CancelScope(shield=True):
            for name, (_, session) in [each for each in cls._left.items() if each[1][0] == config]:
                del cls._left[name]
                if cleanup:
                    await session.delete()
                else:
                    print(f"The session {name} stays until it is idle. Or: inspect sandbox cleanup sandboxrun {name}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """Without an ID, it also deletes the sessions of evals that are running."""
        async with AsyncClient() as client:
            found = [each for each in await client.list_sessions(LABEL) if id in (None, each.name)]
            for session in found:
                with suppress(NotFoundError):
                    await session.delete()
            print(f"Deleted {len(found)} of Inspect's sessions in the namespace {client.namespace}.")
