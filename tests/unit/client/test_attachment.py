import pytest

from sandboxrun import ClusterError, PermissionDeniedError
from sandboxrun.client.attach.attachment import Attachment
from sandboxrun.client.attach.inputs import input_frames
from sandboxrun.client.attach.operation import BrokenOffError
from sandboxrun.client.kube import websocket
from sandboxrun.client.runtime.bridge import block_on
from sandboxrun.protocol.frames import Frame, Kind
from tests.unit.client.api import SESSION_UID, Request, reply

SESSION = {"metadata": {"name": "session", "uid": SESSION_UID}, "status": {"sandbox": {"podName": "pod"}}}
PING, PONG = 0x89, b"\x8a\x00"
# More than the buffers of both sockets hold.
LARGE = bytes(32 << 20)


def attach(cluster, work=None):
    async def main():
        attachment = await Attachment.open(cluster.inner, SESSION)
        try:
            return await work(attachment) if work else attachment
        finally:
            attachment.close()

    return block_on(main)


@pytest.fixture
def _quick_pings(monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 0.05)
    monkeypatch.setattr(websocket, "SILENCE_SECONDS", 1)


def test_a_401_renews_the_token_once(api, connect, plugin):
    api.accept(lambda request: request.token == "b", Request.attach)
    cluster = connect(plugin.user(*({"token": token} for token in "abcd")) | {"as": "李"})
    assert attach(cluster).default_timeout == 7
    assert api.requests[-1].headers["Impersonate-User"].encode("latin-1").decode() == "李"
    api.script(reply(401))
    with pytest.raises(PermissionDeniedError, match="Log in again"):
        attach(cluster)
    assert api.seen("token") == ["a", "b", "b", "c"]


def test_a_throttled_exec_waits_as_long_as_it_is_told(api, connect, pauses):
    api.script(reply(429, Retry_After=9), Request.attach, reply(429, Retry_After=999))
    attach(connect())
    assert pauses == [9]
    with pytest.raises(ClusterError, match="too many requests"):
        attach(connect())


@pytest.mark.usefixtures("_quick_pings")
def test_a_quiet_connection_lives_while_pings_are_answered(api, connect):
    def answer_pings(request):
        request.attach()
        request.connection.rfile.read(13)  # The empty request.
        for _ in range(30):
            if request.connection.rfile.read(6)[0] == PING:
                request.connection.wfile.write(PONG)
        request.send_frame(Frame(Kind.DONE, b"{}"))
        request.stay_silent()

    async def ask(attachment):
        await (operation := attachment.start(Frame(Kind.REQUEST))).wait()
        return operation.answer

    api.script(answer_pings)
    assert attach(connect(), ask) == {}


@pytest.mark.usefixtures("_quick_pings")
@pytest.mark.parametrize("stuck", [None, Kind.INPUT, Kind.REQUEST])
def test_a_connection_that_died_in_silence_is_given_up(api, connect, stuck):
    api.script(lambda request: (request.attach(), request.stay_silent()))

    async def ask(attachment):
        operation = attachment.start(Frame(Kind.REQUEST, LARGE if stuck == Kind.REQUEST else b""))
        operation.feed(input_frames(LARGE if stuck == Kind.INPUT else b""))
        await operation.wait()

    with pytest.raises(BrokenOffError, match="broke off"):
        attach(connect(), ask)
    assert not api.requests[0].connection.wfile.closed, "the server hung up first"
