"""The service `filesystem.Filesystem`."""

import posixpath
import stat
from contextlib import aclosing
from datetime import UTC, datetime

from sandboxrun.client.attach.messages import checked
from sandboxrun.client.calls import entries
from sandboxrun.client.calls.processes import LATEST_TIME
from sandboxrun.common.constants import MIB, Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.e2b.calls import Call, Message, Send
from sandboxrun.gateway.e2b.records import USER

# A file's metadata are its extended attributes with this prefix.
ATTRIBUTE_PREFIX = "user.e2b."
TYPES = {"file": "FILE_TYPE_FILE", "folder": "FILE_TYPE_DIRECTORY"}
EVENTS = ("create", "write", "remove", "rename", "chmod")
MAX_LIST_BYTES = 8 * MIB
MAX_DEPTH = 100


class Asked(Message):
    path: str = ""
    source: str = ""
    destination: str = ""
    depth: int = 1
    recursive: bool = False
    include_entry: bool = False
    watcher_id: str = ""


def action(call: Call, name: str, **fields: object) -> Object:
    return {"action": name, "user": call.account or "", "attributePrefix": ATTRIBUTE_PREFIX} | fields


def described(call: Call, facts: Object) -> Object:
    path, mode, target = checked(facts, "path", ""), checked(facts, "mode", 0) % 2**16, checked(facts, "target", "")
    seconds = min(max(checked(facts, "modified", 0) // 1000, 0), LATEST_TIME * 10**6) / 10**6
    owners = {field: checked(facts, field, "") for field in ("owner", "group")}
    if not call.record.settings.has_root:
        owners = {field: USER if name == "sandbox" else name for field, name in owners.items()}
    entry = owners | {
        "name": posixpath.basename(path),
        "path": path,
        "type": TYPES.get(checked(facts, "type", ""), "FILE_TYPE_SYMLINK" if target else "FILE_TYPE_UNSPECIFIED"),
        "size": str(checked(facts, "bytes", 0)),
        "mode": stat.S_IMODE(mode) & 0o777,
        "permissions": stat.filemode(mode),
        "modifiedTime": datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z"),
        "metadata": checked(facts, "attributes", {}),
    }
    return entry | ({"symlinkTarget": target, "isSymlink": True} if target else {})


def _event(call: Call, event: Object) -> Object:
    kind, facts = checked(event, "kind", ""), checked(event, "entry", dict[str, object]())
    named = {
        "name": checked(event, "name", ""),
        "type": f"EVENT_TYPE_{kind.upper() if kind in EVENTS else 'UNSPECIFIED'}",
    }
    return named | ({"entry": described(call, facts)} if facts else {})


async def _collected(call: Call, asked: Object, **fields: object) -> list[Object]:
    found, total = [], 0
    async with aclosing(entries.answers(call.session.remote, asked, **fields)) as messages:  # type: ignore[arg-type]
        async for message, size in messages:
            if (total := total + size) > MAX_LIST_BYTES:
                raise limits.too_large("The list", MAX_LIST_BYTES)
            call.visit.hold(size)
            found.append(message)
    return found


async def _answer_with_entry(call: Call, asked: Object, path: str) -> None:
    facts = await entries.answer(call.session.remote, asked, path=call.resolve(path))
    await call.answer({"entry": described(call, facts)})


async def describe(call: Call) -> None:
    await _answer_with_entry(call, action(call, "stat"), (await call.read(Asked)).path)


async def make_folder(call: Call) -> None:
    await _answer_with_entry(call, action(call, "mkdir"), (await call.read(Asked)).path)


async def move(call: Call) -> None:
    asked = await call.read(Asked)
    await _answer_with_entry(call, action(call, "move", target=call.resolve(asked.destination)), asked.source)


async def remove(call: Call) -> None:
    await entries.answer(call.session.remote, action(call, "remove"), path=call.resolve((await call.read(Asked)).path))
    await call.answer({})


async def list_folder(call: Call) -> None:
    asked = await call.read(Asked)
    listing = action(call, "list", depth=min(max(asked.depth, 1), MAX_DEPTH))
    found = await _collected(call, listing, path=call.resolve(asked.path))
    await call.answer({"entries": [described(call, each) for each in found]})


def _watching(call: Call, asked: Asked) -> Object:
    return action(call, "watch", recursive=asked.recursive, describe=asked.include_entry)


async def watch(call: Call) -> None:
    async def work(send: Send) -> None:
        asked = await call.only_message(Asked)
        answers = entries.answers(
            call.session.remote, _watching(call, asked), path=call.resolve(asked.path), follow=True
        )
        async with aclosing(answers):
            async for message, _ in answers:
                await send({"start": {}} if "id" in message else {"filesystem": _event(call, message)})

    await call.stream(work, {"keepalive": {}})


async def create_watcher(call: Call) -> None:
    asked = await call.read(Asked)
    made = await entries.answer(call.session.remote, _watching(call, asked), path=call.resolve(asked.path))
    await call.answer({"watcherId": checked(made, "id", "")})


async def take_events(call: Call) -> None:
    found = await _collected(call, action(call, "events"), id=(await call.read(Asked)).watcher_id)
    await call.answer({"events": [_event(call, each) for each in found]})


async def remove_watcher(call: Call) -> None:
    await entries.answer(call.session.remote, action(call, "unwatch"), id=(await call.read(Asked)).watcher_id)
    await call.answer({})


METHODS = {
    "Stat": describe,
    "MakeDir": make_folder,
    "Move": move,
    "ListDir": list_folder,
    "Remove": remove,
    "WatchDir": watch,
    "CreateWatcher": create_watcher,
    "GetWatcherEvents": take_events,
    "RemoveWatcher": remove_watcher,
}
