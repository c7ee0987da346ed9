"""A complete set of limits."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from sandboxrun.api.quantity import byte_count, millicores
from sandboxrun.api.sandbox_class import MAX_RESOURCES
from sandboxrun.api.shape import Resources

# Below these, the sandbox's own kernel does not start.
LEAST = Resources(cpu="100m", memory="64Mi", processes=8, scratch="1Mi", disk="16Mi")
MEASURES: dict[str, Callable[[Any], int]] = {
    "cpu": millicores,
    "memory": byte_count,
    "processes": int,
    "scratch": byte_count,
    "disk": byte_count,
}


@dataclass(frozen=True)
class Allowance:
    cpu: str
    memory: str
    processes: int
    scratch: str
    # None without privileges.
    disk: str | None = None

    @classmethod
    def of(cls, *layers: Resources | None) -> "Allowance":
        """Later layers override earlier ones. The first must be complete."""
        return cls(**{name: value for layer in layers if layer for name, value in layer.to_object().items()})

    @property
    def amounts(self) -> list[int]:
        return [measure(getattr(self, field) or "0") for field, measure in MEASURES.items()]

    def to_resources(self) -> Resources:
        return Resources(**asdict(self))

    def problems(self, most: Resources) -> Iterator[tuple[str, str]]:
        ceiling = Allowance.of(MAX_RESOURCES, most)
        for field, measure in MEASURES.items():
            value, least, largest = (getattr(limits, field) for limits in (self, LEAST, ceiling))
            if value is None:
                continue
            if measure(value) > measure(largest):
                yield field, f"{value}, over the limit of {largest}"
            elif measure(value) < measure(least):
                yield field, f"{value}, under the least that works, {least}"
