import asyncio

from sandboxrun.controllers.turns import Turns


def test_a_long_line_in_one_namespace_does_not_hold_up_another():
    async def scenario():
        turns, order = Turns(), []

        def ask(namespace, key):
            return turns.take(namespace, key, lambda: order.append(key))

        assert [ask("busy", f"busy-{index}") for index in range(100)] == [True] * 6 + [False] * 94
        assert not ask("quiet", "quiet")
        for key in ("busy-6", "busy-0", "busy-1", "busy-2"):
            turns.end(key)
        assert order == ["busy-7", "quiet", "busy-8"]
        turns.note_node("large", 10)
        assert len(order) == 3 + 30 - 6

    asyncio.run(scenario())
