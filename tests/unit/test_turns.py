import asyncio

from sandboxrun.controllers.scheduling.turns import Turns


def test_a_long_line_in_one_namespace_does_not_hold_up_another():
    async def scenario():
        turns, order = Turns(), []

        def ask(namespace, key):
            return turns.take(namespace, key, lambda: order.append(key))

        assert [ask("busy", f"busy-{index}") for index in range(100)] == [True] * 6 + [False] * 94
        assert [ask("quiet", "quiet-0"), ask("quiet", "quiet-1")] == [True, False]
        for key in ("busy-6", "busy-0", "busy-1", "busy-2", "busy-3"):
            turns.end(key)
        assert order == ["busy-7", "quiet-1", "busy-8"]
        turns.note_node("large", 10)
        assert len(order) == 3 + 30 - 6

    asyncio.run(scenario())


def test_a_flood_gets_a_turn_for_each_core_and_leaves_the_rest_to_others():
    async def scenario():
        turns = Turns()

        def ask(namespace, indexes, line_length):
            return [turns.take(namespace, f"{namespace}-{index}", lambda: None, line_length) for index in indexes]

        assert ask("flood", range(4), 1000) == [True, True, False, False]
        turns.end("flood-0")
        assert ask("flood", [2, 3], 1000) == [True, False]
        assert ask("modest", range(5), 5) == [True, True, True, True, False]

    asyncio.run(scenario())
