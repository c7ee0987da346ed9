"""The order in which the runs and sessions of one namespace get their Pods."""

from bisect import insort
from dataclasses import dataclass

# Creation times are whole seconds, so the version that an object was made with breaks ties.
Rank = tuple[str, int]


@dataclass
class Place:
    uid: str
    rank: Rank
    class_name: str
    # The shape that it wants, once it has had to wait.
    awaited_shape: str = ""
    # It waits for something that those behind it do not need.
    stands_aside: bool = False
    # Its class has no room, which holds up only those of the same class.
    class_is_full: bool = False


class Line:
    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self._order: list[Place] = []

    def join(self, place: Place) -> Place:
        if place.uid not in self.places:
            self.places[place.uid] = place
            insort(self._order, place, key=lambda each: each.rank)
        return self.places[place.uid]

    def leave(self, uid: str) -> None:
        if place := self.places.pop(uid, None):
            del self._order[next(index for index, each in enumerate(self._order) if each is place)]

    def front(self) -> list[Place]:
        """Those that may ask for a Pod now."""
        front, full = [], set()
        for place in self._order:
            if place.class_name in full:
                continue
            front.append(place)
            if place.class_is_full:
                full.add(place.class_name)
            elif not place.stands_aside:
                break
        return front

    def is_in_front(self, uid: str) -> bool:
        return any(place.uid == uid for place in self.front())

    def first_awaiting(self, shape: str) -> Place | None:
        return next((place for place in self._order if place.awaited_shape == shape and not place.stands_aside), None)

    def would_overtake(self, place: Place, shape: str) -> bool:
        """Whether a warm Pod of a shape is owed to an earlier run."""
        first = self.first_awaiting(shape)
        return first is not None and first.rank < place.rank
