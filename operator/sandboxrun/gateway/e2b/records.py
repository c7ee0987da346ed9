"""What is stored of a sandbox or a snapshot: annotations of its session, which no request of a key's can set."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, ValidationError

from sandboxrun.gateway.tenants.inventory import MARK_ANNOTATION, Entry, Inventory, Owner

USER, HOME = "user", "/home/user"
CONTEXT = "context-"


class Settings(BaseModel, frozen=True):
    """What was asked for at its creation."""

    template: str = ""
    metadata: dict[str, str] = {}
    env: dict[str, str] = {}
    auto_pause: bool = False
    auto_resume: bool = False
    is_public: bool = False
    masked_host: str = ""
    has_storage: bool = False
    has_root: bool = False
    # The size of its claim, once it needs one.
    storage: str = ""
    # Rises when another session takes over its ID.
    generation: int = 0
    # These two are for a snapshot: the sandbox that it was taken from, and its name.
    source: str = ""
    name: str = ""


def annotations(**marks: object) -> dict[str, str | None]:
    """None removes one."""
    return {MARK_ANNOTATION + name: None if value is None else str(value) for name, value in marks.items()}


@dataclass(frozen=True)
class Record:
    entry: Entry

    @cached_property
    def settings(self) -> Settings:
        try:
            return Settings.model_validate_json(self.entry.marks.get("settings", ""))
        except ValidationError:
            return Settings()

    @property
    def id(self) -> str:
        return self.entry.marks.get("id", "")

    def number(self, mark: str) -> float:
        """`start`, `end` and `pausing` are times, and `cpus`, `memory` and `disk` its size."""
        text = self.entry.marks.get(mark, "")
        return float(text) if text.replace(".", "", 1).isdecimal() and len(text) < 20 else 0

    @property
    def is_snapshot(self) -> bool:
        return bool(self.settings.source)

    @property
    def is_pausing(self) -> bool:
        return self.number("pausing") > time.time()

    @property
    def is_due(self) -> bool:
        return 0 < self.number("end") <= time.time() and not self.is_pausing

    @property
    def is_paused(self) -> bool:
        """Also one whose Pod was lost, if it has storage."""
        is_pausing = self.is_pausing or (self.is_due and self.settings.auto_pause)
        return "paused" in self.entry.marks or self.entry.phase == "Suspended" or is_pausing

    @property
    def exists(self) -> bool:
        return "start" in self.entry.marks and self.entry.phase != "Ended" and (self.is_paused or not self.is_due)

    @property
    def contexts(self) -> dict[str, str]:
        """The working folder of each context of the interpreter, oldest first."""
        marks = sorted(self.entry.marks.items())
        return {name.removeprefix(CONTEXT): folder for name, folder in marks if name.startswith(CONTEXT)}


def find(inventory: Inventory, identifier: str) -> Record | None:
    records = [Record(entry) for entry in inventory.by_mark.get(identifier, {}).values()]
    latest = max(records, key=lambda each: (each.settings.generation, each.entry.uid), default=None)
    return latest if latest and latest.exists else None


def owned_by(inventory: Inventory, owner: Owner) -> Iterator[Record]:
    identifiers = {entry.marks["id"] for entry in inventory.sessions(owner) if "id" in entry.marks}
    records = (find(inventory, each) for each in identifiers)
    return (record for record in records if record and record.entry.owner == owner)
