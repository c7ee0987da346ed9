"""What a replica makes of a grant that it has cached, while the allow-list changes."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from sandboxrun.protocol.grants import Question
from sandboxrun.proxy import lookups
from sandboxrun.proxy.connection import Connection
from sandboxrun.proxy.grant_cache import MAX_FAST_REPORTS, CachedGrant
from sandboxrun.proxy.operator_client import NoAnswerError
from sandboxrun.proxy.policy import Attempt, DeniedHostError
from sandboxrun.proxy.telemetry import Record
from tests.unit.proxy.test_policy import grant

HOST = "example.net"


class Operator:
    def __init__(self):
        self.allow, self.questions, self.denied = [], 0, []

    async def ask(self, question):
        self.questions += 1
        self.denied += [each.host for each in question.denied]
        return grant(*self.allow)


async def connected(operator):
    cached = CachedGrant(operator, Question(namespace="team", pod_uid="1", address="192.0.2.1"))
    connection = Connection(cached, Record("192.0.2.1"), [])
    await connection.authorize()
    return connection


def connect(connection):
    return connection.permit(Attempt(HOST, 443))


def look_up(connection):
    return lookups.answer(connection, lookups.Lookup(HOST, None, b""))


@pytest.mark.parametrize("use", [connect, look_up])
def test_a_host_that_was_just_added_is_not_refused(use):
    """Another replica may have let the code through already."""

    async def play():
        connection = await connected(operator)
        operator.allow = [HOST]
        return await use(connection)

    operator = Operator()
    assert asyncio.run(play())
    assert (operator.questions, operator.denied) == (2, [])


def test_an_allowed_host_costs_no_question():
    async def play():
        await connect(await connected(operator))

    operator = Operator()
    operator.allow = [HOST]
    asyncio.run(play())
    assert operator.questions == 1


def test_a_denial_stands_while_the_operator_is_silent():
    async def play():
        connection = await connected(operator)
        operator.ask = AsyncMock(side_effect=NoAnswerError)
        await connect(connection)

    operator = Operator()
    with pytest.raises(DeniedHostError):
        asyncio.run(play())


def test_a_sandbox_that_is_refused_often_gets_no_second_look():
    async def play():
        connection = await connected(operator)
        for _ in range(MAX_FAST_REPORTS + 1):
            before = operator.questions
            with pytest.raises(DeniedHostError):
                await connect(connection)
        return operator.questions - before

    operator = Operator()
    assert asyncio.run(play()) == 1
    assert operator.denied == [f"{HOST}:443"] * (MAX_FAST_REPORTS + 1)
