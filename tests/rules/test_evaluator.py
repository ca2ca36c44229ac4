"""What the scenarios do not show: restarts, blind spells, the reasons for an end, and past alerts."""

import time
from datetime import UTC, datetime

import msgspec
import pytest

from mcpsight.events import to_line
from mcpsight.log.lines import read_lines
from mcpsight.model.assembly import Assembler
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.rules.baseline import rounded_ms
from mcpsight.rules.evaluator import Evaluator, Memory, State
from mcpsight.rules.recorded import episodes, firing, outages
from mcpsight.settings import Settings
from mcpsight.shop import simulation
from rules.world import DAY, HOUR, MINUTE, UPSTREAM, World, always, append

START = 1_800_000_000


@pytest.fixture
def world():
    return World("shop", START)


def lines_of(world, since=-DAY, until=DAY, host=None):
    events = [event | {"host": host} for at, event in world.events if since < at - START <= until]
    assembler = Assembler()
    return [(entry, assembler.see(*entry)) for entry in read_lines(list(map(msgspec.json.encode, events)))]


def play(evaluator, world, since, until, **options):
    """Returns the text of each change."""
    for at in range(since, until, 10):
        evaluator.add_lines(lines_of(world, at - 10, at, **options), START + at)
        evaluator.advance(START + at)
    return [ending or alert.title for _, alert, ending, _ in evaluator.changes()]


def started(home, world, **options):
    evaluator = Evaluator(Settings(home), State(START, START))
    evaluator.add_lines(lines_of(world, until=-10, **options), START)
    return evaluator


def test_a_saved_memory_keeps_a_habit_without_its_events(home, world):
    world.history(12)
    world.crowd(20, at=100, seconds=12)
    world.crowd(20, at=100, seconds=12, name="new")
    first = started(home, world)
    play(first, world, 0, 50)

    memory = msgspec.json.decode(msgspec.json.encode(first.memory), type=Memory)
    second = Evaluator(Settings(home), first.state, memory)

    assert second.recalls_from > START - 15 * MINUTE
    assert play(second, world, 50, 200) == ["Tool is slow"]
    assert [alert.tool_name for alert in second.firing()] == ["new"]


def test_calls_that_are_recalled_do_not_count_twice(home, world):
    world.agent(-100).works(30)
    first = started(home, world)
    first.advance(START)

    second = Evaluator(Settings(home), first.state, first.memory)
    second.add_lines(lines_of(world), START, are_new=False)

    figures = second.window("shop").figures(START).tools["query_db"]
    assert (figures.recent.counts.calls, figures.past.latest(HOUR).calls) == (30, 30)


def test_nothing_is_resolved_and_nobody_is_down_while_it_is_blind(home, world):
    world.heartbeats(-HOUR, HOUR)
    world.agent().works(20, fails=always)
    evaluator = started(home, world)
    play(evaluator, world, 0, 60)

    for at in range(60, HOUR, 10):
        evaluator.advance_blind(START + at)

    assert evaluator.changes() == []
    assert "error_rate" in [alert.rule for alert in evaluator.firing()]


def test_an_alert_is_not_resolved_by_its_server_going_down(home, world):
    world.heartbeats(-HOUR, 60)
    world.crowd(20, fails=always)

    assert play(started(home, world), world, 0, 20 * MINUTE) == ["Tool is failing", "Server is down"]


def test_the_servers_of_a_silent_host_are_not_down_and_their_alerts_stay(home, world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(-HOUR, 60, tap="shipper")
    world.crowd(20, fails=always)

    told = play(started(home, world, host="far"), world, 0, 20 * MINUTE, host="far")

    assert told == ["Tool is failing", "Host has stopped shipping"]


def test_a_server_that_is_forgotten_is_not_said_to_be_back(home, world):
    world.heartbeats(-HOUR, 0)
    evaluator = started(home, world)
    assert play(evaluator, world, 0, 200) == ["Server is down"]

    assert (play(evaluator, world, DAY, DAY + 100), evaluator.firing()) == ([], [])


@pytest.mark.parametrize(
    ("later_calls", "reason"), [(3, "Its last 3 calls went well."), (400, "calls failed, which is within the limit.")]
)
def test_an_end_gives_its_one_reason(home, world, later_calls, reason):
    world.crowd(20, fails=always)
    world.agent(30).works(later_calls)

    opening, ending = play(started(home, world), world, 0, 420)

    assert (opening, ending[-len(reason) :]) == ("Tool is failing", reason)


@pytest.mark.parametrize("fault", [{"fails": always}, {"seconds": 6}])
def test_an_alert_whose_calls_stop_stays_for_an_hour_and_is_never_resolved(home, world, fault):
    world.crowd(20, **fault)
    evaluator = started(home, world)
    assert len(play(evaluator, world, 0, HOUR)) == len(evaluator.firing()) == 1

    evaluator.advance(START + 2 * HOUR)

    assert [(change.is_expired, change.ending[-29:]) for change in evaluator.changes()] == [
        (True, "The fault may still be there.")
    ]


def test_an_agent_that_retries_a_tool_known_to_be_failing_is_no_news(home, world):
    world.crowd(20, fails=always)
    agent = world.agent(40)
    for _ in range(6):
        agent.takes(2, n=1).fails(UPSTREAM)

    assert agent.events.findings(anomaly="loop", severity="warning")
    assert play(started(home, world), world, 0, 100) == ["Tool is failing"]


def test_failures_across_tools_are_not_resolved_while_the_tools_still_fail(home, world):
    for n in range(3):
        world.crowd(40, at=1 + n, every=10, name=f"tool_{n}", fails=always)

    assert set(play(started(home, world), world, 0, 400)) == {"Calls are failing across tools", "Tool is failing"}


@pytest.mark.parametrize(("instance", "told"), [("two", ["Server is down", "It is back, after 10m."]), ("one", [])])
def test_an_outage_that_began_and_ended_while_watch_was_stopped_is_told_once(home, world, instance, told):
    """The same process goes on after a sleep, and another one after a kill."""
    world.heartbeats(-HOUR, 60)
    world.heartbeats(660, HOUR, instance=instance)
    first = started(home, world)
    play(first, world, 0, 50)

    second = Evaluator(Settings(home), first.state, first.memory)
    second.add_lines(lines_of(world, 40, 890), START + 900)
    assert play(second, world, 900, 1000) == told

    third = Evaluator(Settings(home), first.state)
    third.add_lines(lines_of(world, until=990), START + 1000, are_new=False)
    assert play(third, world, 1000, 1100) == []


def test_large_replies_are_told_again_after_a_week(home, world):
    evaluator, told = started(home, world), []
    for day in (0, 3, 8):
        world.agent(day * DAY + 1, large_reply=100).takes(0.1).returns("many words " * 200)
        told.append(play(evaluator, world, day * DAY, day * DAY + 30))

    assert told == [["Reply is too large"], [], ["Reply is too large"]]


def test_past_alerts_have_the_times_at_which_they_began_and_ended(home, world):
    world.heartbeats(-HOUR, 3 * HOUR)
    world.heartbeats(3 * HOUR + 600, 4 * HOUR, instance="two")
    world.agent(-HOUR).works(1200, 10, fails=lambda n: 720 <= n < 780 and n % 2)
    append(home / "logs", world.events)

    with Recordings([], Selection(), home) as recordings:
        failing, down = episodes(recordings, Settings(home), START + 4 * HOUR)

    assert (failing.alert.rule, down.alert.rule) == ("error_rate", "server_down")
    assert HOUR < failing.began - START < HOUR + 2 * MINUTE
    assert HOUR + 10 * MINUTE < failing.ended - START < HOUR + 16 * MINUTE
    assert (down.began - START, down.ended - START) == (3 * HOUR, 3 * HOUR + 600)


def test_the_time_before_an_expected_server_was_first_recorded_is_no_outage(home, world):
    (other := World("other", START)).agent().works(1)
    world.heartbeats(HOUR, 2 * HOUR)
    append(home / "logs", other.events + world.events)

    with Recordings([], Selection(), home) as recordings:
        assert outages(recordings, Settings(home, by_server={"shop": {"expect_up": True}}), START + 2 * HOUR) == []


def test_an_imported_outage_is_listed_and_alerts_nobody(home, world):
    world.heartbeats(0, 60, tap="proxy")
    world.fails_to_answer(70, 400, "unreachable", tap="proxy")
    world.heartbeats(400, 460, tap="proxy")
    append(home / "logs", [(at, event | {"history": True}) for at, event in world.events])

    with Recordings([], Selection(datetime.fromtimestamp(START, UTC)), home) as recordings:
        assert [each.seconds for each in outages(recordings, Settings(home), START + HOUR)] == [330]
        assert firing(recordings, Settings(home), START + 300) == []


def test_the_index_rounds_a_baseline_as_the_evaluator_does(home, world):
    world.history(0.2349)
    world.crowd(20, seconds=3)
    append(home / "logs", world.events)

    with Recordings([], Selection(), home) as recordings:
        (alert,) = firing(recordings, Settings(home), START + 60)

    assert alert.usual == rounded_ms(234.9) == 240


@pytest.mark.slow
def test_the_made_up_teams_healthy_days_give_no_message(home):
    now = time.time()
    since, until = now - 3 * DAY, now - 4 * HOUR
    lines = [to_line(event) for session in simulation.sessions(now, since, until) for event in session]
    evaluator, assembler = Evaluator(Settings(home), State(since + DAY, int(since + DAY))), Assembler()

    evaluator.add_lines(
        [(entry, assembler.see(*entry)) for entry in sorted(read_lines(lines), key=lambda e: e.time)], until
    )
    evaluator.advance(until)

    assert len(lines) > 1000
    assert [(alert.server, alert.summary) for _, alert, *_ in evaluator.changes()] == []
