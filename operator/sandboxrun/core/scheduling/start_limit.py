"""Decides how many new Pods may be starting at once, from the cores of the nodes that run sandboxes.

A gVisor sandbox uses CPU for as long as it lives, whether or not it gets anything done. Thirty that
start together on two cores each cost more than they do in turn, and all of them finish late.
"""

SLOTS_PER_CORE = 3
# A namespace that has no Pod starting may exceed the limit by this factor, so that it need not wait for others.
OVERBOOKING = 2
# A Pod that takes longer waits for something else than CPU, such as a registry, so its slot is freed.
SLOT_SECONDS = 8
# A longer queue is a flood. It would saturate the nodes for minutes, and slow down every other namespace's sandboxes.
FLOOD = 50
FLOOD_SLOTS_PER_CORE = 1
# A flood keeps its slots for longer, so that slow starts do not let it start still more.
FLOOD_SLOT_SECONDS = 30


def slot_seconds(*, cores: int, taken: int, taken_by_namespace: int, queue_length: int) -> int | None:
    """How long the namespace's next Pod may hold a start slot, or None if it gets none now."""
    is_flood, slots = queue_length > FLOOD, SLOTS_PER_CORE * cores
    if is_flood and taken_by_namespace >= FLOOD_SLOTS_PER_CORE * cores:
        return None
    if taken >= (slots if taken_by_namespace else OVERBOOKING * slots):
        return None
    return FLOOD_SLOT_SECONDS if is_flood else SLOT_SECONDS
