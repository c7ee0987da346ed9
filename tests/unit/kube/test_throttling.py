"""The operator's calls and watches under an API server that turns them away."""

import asyncio
import json

import pytest
from aiohttp import web

from sandboxrun import kube
from sandboxrun.kube import reflector
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.exec import ExecClient, ExecError
from tests.unit.loopback_api import failure, listing, running, serving, until


def throttled(**headers):
    return web.Response(status=429, text="Too many requests, please try again later.\n", headers=headers)


def error_event(code):
    return web.Response(text=json.dumps({"type": "ERROR", "object": {"code": code}}) + "\n")


@pytest.mark.parametrize(
    ("status", "body", "reported"),
    [(429, "Too many", 429), (502, "<html>", 502), (503, "", 503), (500, "[]", 500), (404, "no", 501), (200, "{", 0)],
)
def test_a_status_counts_whatever_the_body_is(status, body, reported):
    async def check():
        async with serving(lambda _: web.Response(status=status, text=body)) as served:
            with pytest.raises(kube.ApiError) as caught:
                await served.api.get(kube.PODS, "team", "a")
            assert (caught.value.status, served.api.requests) == (reported, {("GET", status): 1})

    asyncio.run(check())


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (lambda: throttled(**{"Retry-After": "2"}), 2),
        (lambda: throttled(**{"Retry-After": "soon"}), 1),
        (lambda: failure(503, retryAfterSeconds=1), 1),
    ],
)
def test_a_retry_waits_as_asked_and_holds_up_no_other_request(refusal, seconds):
    async def check():
        answers = iter([refusal(), listing(), listing()])
        async with serving(lambda _: next(answers)) as served:
            with pytest.raises(kube.ApiError):
                await served.api.create(kube.PODS, "team", {})
            await asyncio.gather(served.api.create(kube.PODS, "team", {}), served.api.get(kube.PODS, "team", "a"))
            assert served.verbs() == ["POST", "GET", "POST"]
            assert served.calls[2].at - served.calls[0].at > seconds - 0.05

    asyncio.run(check())


def test_a_write_that_waited_needs_the_lease_still():
    async def check():
        async with serving(lambda _: throttled()) as served:
            with pytest.raises(kube.ApiError):
                await served.api.create(kube.PODS, "team", {})
            retry = asyncio.create_task(served.api.create(kube.PODS, "team", {}))
            await asyncio.sleep(0)
            served.api.may_write = lambda: False
            with pytest.raises(kube.ApiError, match="Lease"):
                await retry

    asyncio.run(check())


def test_a_throttled_page_does_not_start_its_list_over():
    async def check():
        answers = iter([listing(1, **{"continue": "next"}), throttled(), listing(2)])
        async with serving(lambda _: next(answers)) as served:
            assert [item async for item in served.api.each(kube.PODS)] == [1, 2]
            assert [call.query.get("continue") for call in served.calls] == [None, "next", "next"]

    asyncio.run(check())


WATCH_ERRORS = {
    "429": (lambda: throttled(**{"Retry-After": "1"}), "WATCH", 1),
    "429 event": (lambda: error_event(429), "WATCH", 1),
    "401": (lambda: failure(401), "WATCH", 0),
    "403": (lambda: failure(403), "WATCH", 0),
    "503": (lambda: failure(503), "WATCH", 0),
    "404": (lambda: failure(404), "GET", 0),
    "410": (lambda: failure(410), "GET", 0),
    "410 event": (lambda: error_event(410), "GET", 0),
}


@pytest.mark.parametrize(("error", "next_verb", "seconds"), WATCH_ERRORS.values(), ids=WATCH_ERRORS)
def test_a_watch_lists_again_only_when_its_place_is_lost(monkeypatch, error, next_verb, seconds):
    monkeypatch.setattr(reflector, "RETRY_SECONDS", 0)
    monkeypatch.setattr(reflector, "ABSENT_RETRY_SECONDS", 0)

    async def check():
        errors = iter([error()])
        async with serving(lambda call: next(errors, None) if call.verb == "WATCH" else listing()) as served:
            async with running(reflector.Reflector(served.api, Cache(served.api, kube.RUNS, [])).run_forever()):
                await until(lambda: len(served.calls) >= 3)
            assert served.verbs()[:3] == ["GET", "WATCH", next_verb]
            assert served.calls[2].at - served.calls[1].at > seconds - 0.05

    asyncio.run(check())


@pytest.mark.parametrize(("status", "headers", "seconds"), [(429, {"Retry-After": "7"}, 7), (429, {}, 1), (500, {}, 0)])
def test_a_refused_exec_says_how_long_to_wait(status, headers, seconds):
    async def check():
        async with serving(lambda call: web.Response(status=status, headers=headers)) as served:
            execs = ExecClient(served.configuration)
            with pytest.raises(ExecError) as refused:
                await execs.open("team", "pod", "sandbox", ["true"]).__aenter__()
            await execs.close()
        assert refused.value.retry_after == seconds

    asyncio.run(check())
