"""Kills or pauses sandboxes at their timeouts. Every replica does so, and a precondition lets a later edit win."""

import asyncio
import logging

from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxError
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.common.constants import Object
from sandboxrun.gateway.e2b.records import Record, annotations, find
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.tenants.inventory import Entry, Inventory, scope_path

log = logging.getLogger(__name__)
INTERVAL_SECONDS, PATIENCE_SECONDS = 0.5, 2


async def keep_timeouts(gateway: Gateway) -> None:
    while True:
        await asyncio.sleep(INTERVAL_SECONDS)
        for entry in [each for each in gateway.inventory.by_uid.values() if each.marks]:
            if not (step := step_for(gateway.inventory, entry)):
                continue
            path = f"{scope_path(entry.owner[0], SESSIONS)}/{entry.name[1]}"
            try:
                await gateway.cluster.request(step[0], path, step[1], patience=PATIENCE_SECONDS)
            except SandboxError as error:
                if not isinstance(error, NotFoundError | InvalidRequestError):
                    log.warning("a timeout could not be kept", extra={"path": path, "error": error.message})


def step_for(inventory: Inventory, entry: Entry) -> tuple[str, Object] | None:
    record, version = Record(entry), {"resourceVersion": entry.resource_version}
    deletion = "DELETE", {"preconditions": version}
    if len(inventory.by_mark.get(record.id, ())) > 1:
        latest = find(inventory, record.id)
        if latest and latest.entry.owner == entry.owner and latest.entry.uid != entry.uid:
            return deletion
    if not (record.is_due or entry.phase == "Ended"):
        return None
    is_meant_to_stay = record.is_paused or record.settings.auto_pause or record.is_snapshot
    if not (record.id and "start" in entry.marks and record.settings.has_storage and is_meant_to_stay):
        return deletion
    if entry.phase == "Ended":
        # An admin can still get its files from the claim.
        return None
    marks = {"annotations": annotations(paused="yes", end=None)}
    return "PATCH", {"metadata": version | marks, "spec": {"suspend": True}}
