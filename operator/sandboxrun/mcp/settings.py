from dataclasses import dataclass

from sandboxrun.common.constants import Object


@dataclass(frozen=True)
class Settings:
    """What the server's flags fix."""

    shape: Object
    # The language that stands for Python, and whose image all tools use.
    language: str | None
    timeout_seconds: int
    stdout_chars: int
    stderr_chars: int
    max_sessions: int
    idle_timeout_seconds: int | None
    plain_images: bool = False
    # Allowed values of the header Origin, beside those of loopback.
    origins: tuple[str, ...] = ()
    # The URL at which callers' API keys are checked and used.
    gateway: str = ""
