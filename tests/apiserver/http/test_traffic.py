import asyncio
from contextlib import ExitStack

from forestay.apiserver.http.traffic import InFlight, Turns


def admitted(in_flight, held, user, tries):
    """How many of a user's requests get in, if none of them ends."""
    for count in range(tries):
        with in_flight.counting(user):
            if in_flight.is_too_many(user):
                return count
        held.enter_context(in_flight.counting(user))
    return tries


def test_a_user_who_fills_the_replica_leaves_room_for_others_but_not_without_end():
    in_flight = InFlight(40)
    with ExitStack() as held:
        assert admitted(in_flight, held, "busy", 100) == 40
        assert admitted(in_flight, held, "quiet", 1) == 1
        assert admitted(in_flight, held, "busy", 1) == 0
        assert admitted(in_flight, held, "another", 100) == 3
        assert admitted(in_flight, held, "late", 1) == 0
    assert in_flight.total == 0
    with ExitStack() as held:
        assert admitted(in_flight, held, "busy", 100) == 40


async def test_a_quiet_user_starts_ahead_of_a_busy_ones_backlog_which_keeps_its_order():
    turns, started = Turns(), []

    async def request(user, number):
        await turns.take(user)
        started.append((user, number))

    await asyncio.gather(*(request("busy", number) for number in range(100)), request("quiet", 0))
    assert started.index(("quiet", 0)) == 4
    assert [number for user, number in started if user == "busy"] == list(range(100))


async def test_requests_that_were_given_up_hold_up_none_behind_them():
    turns = Turns()
    requests = [asyncio.create_task(turns.take("busy")) for _ in range(50)]
    await asyncio.sleep(0)
    for each in requests[:-1]:
        each.cancel()
    await asyncio.wait_for(requests[-1], 10)
    await asyncio.wait_for(asyncio.gather(*(turns.take("busy") for _ in range(50))), 10)
    assert requests[10].cancelled()
