"""What `watch` announces, on a clock that the test moves."""

import random
from datetime import UTC, datetime

import pytest

from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.rules.check import check
from mcpsight.rules.window import Window
from mcpsight.settings import Settings, ToolSettings
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader
from recordings import Session
from services import catch_up

START = 1_800_000_000


class Watch:
    def __init__(self, home):
        self.home = home
        self.start(0)

    def start(self, at):
        self._told = []
        self.incidents = Reader(Incidents(Settings(self.home), START + at, self._told.extend, pytest.fail))

    def restart(self, at):
        self.incidents.finish()
        self.start(at)

    def notices(self, at):
        catch_up(self.incidents, START + at)
        told = self._told.copy()
        self._told.clear()
        return told

    def at(self, seconds):
        return [notice.headline for notice in self.notices(seconds)]


@pytest.fixture
def watch(home):
    return Watch(home)


@pytest.fixture
def shop(home):
    return Session(home, START + 1)


FAILING, RESOLVED = "Warning: Tool is failing (query_db on shop)", "Resolved: Tool is failing (query_db on shop)"
EXPIRED = "Expired: Tool is failing (query_db on shop)"


def test_an_incident_is_announced_once_and_once_more_when_it_ends(watch, shop):
    shop.calls(20, failures=5).calls(20, "healthy", failures=2).calls(9, "rare", failures=9).save()

    (notice,) = watch.notices(3)
    assert notice.message("laptop") == (
        FAILING,
        "In 5m, 5 of 20 calls failed (25.0%); the limit is 10%. Leading cause: unknown (5 of 5).\n"
        "At 2027-01-15 08:00:01 UTC on laptop.\n"
        "Look with: mcpsight report --server shop --tool query_db --since 1h\n"
        f"An example: mcpsight chains {shop.chain_id[:8]}",
    )
    shop.wait(100)
    shop.calls(20, failures=20).save()
    assert watch.at(400) == []
    shop.wait(300)
    shop.calls(10).save()
    assert watch.at(500) == [RESOLVED]
    assert watch.at(90_000) == []


def test_a_rate_that_hovers_at_its_limit_is_one_incident(watch, shop):
    shop.calls(100, failures=10)
    told = []
    for step in range(20):
        (shop.calls(9) if step % 2 else shop.calls(1, failures=1)).save().wait(5)
        told += watch.at(shop.now)

    assert told == [FAILING]


def test_a_slow_tool(watch, shop):
    shop.calls(10, seconds=6).calls(10, "at_the_limit", seconds=5).save()

    assert [notice.text for notice in watch.notices(20)] == [
        "In 5m, p95 was 6,000 ms over 10 calls; the limit is 5,000 ms."
    ]


def test_repeated_findings_are_one_message_with_no_resolved_and_info_is_none(watch, shop):
    for status in "abc":
        shop.call("poll").returns(status)
    shop.loops().calls(1).wait(100)
    shop.loops().save()

    assert watch.at(200) == ["Warning: Agent is looping (query_db on shop)"]
    assert watch.at(5000) == []


def test_a_hang_is_told_once_however_late_its_call_fails(watch, shop):
    call = shop.call("export")
    shop.wait(61)
    shop.save()
    assert watch.at(3000) == ["Warning: Call hung (export on shop)"]
    shop.wait(3000)
    call.fails()
    shop.save()

    assert watch.at(3100) == []


def test_a_first_start_passes_over_history(home):
    for ago in (3 * 86400, 600):
        Session(home, START - ago).calls(20, failures=20).loops().save()
    Session(home, START - 10).loops("recent").save()

    assert Watch(home).at(1000) == []


def test_a_restart_repeats_nothing_and_forgets_nothing(watch, shop):
    shop.calls(20, failures=20).calls(6, "half", failures=6).save()
    assert watch.at(5) == [FAILING]
    watch.restart(10)
    assert watch.at(12) == []
    shop.wait(12)
    shop.calls(6, "half", failures=6).save()

    assert watch.at(15) == ["Warning: Tool is failing (half on shop)"]
    watch.restart(5000)
    assert watch.at(5001) == [EXPIRED, "Expired: Tool is failing (half on shop)"]


def test_what_came_and_went_while_it_was_down_is_told(watch, shop):
    assert watch.at(1) == []
    shop.wait(86400)
    shop.calls(20, failures=20).save()
    watch.restart(5 * 86400)

    assert watch.at(5 * 86400) == [FAILING, EXPIRED]


def test_a_clock_that_is_set_back_silences_nothing(watch, shop):
    watch.at(7200)
    watch.at(0)
    shop.calls(20, failures=20).save()

    assert watch.at(5) == [FAILING]


def test_the_events_of_a_window_and_the_sums_of_a_period_give_one_verdict(home):
    chance, session = random.Random(1), Session(home, START + 0.5, chain_gap=1e9, defaults=ToolSettings(hung_after=1e9))
    for n in range(60):
        total = chance.choice([9, 10, 20, 21, 40, 41, 60])
        slow = chance.randrange(5)
        session.by(f"user-{n % 7}", f"tenant-{n % 2}")
        session.calls(total - slow, f"t{n % 45}", failures=chance.randrange(7), seconds=chance.choice([1, 4.9]))
        session.calls(slow, f"t{n % 45}", seconds=chance.choice([5.2, 30]))
    session.save()
    settings, end = Settings(home, alert_window=3600), START + int(session.now) + 2

    with Recordings([], Selection(*(datetime.fromtimestamp(at, UTC) for at in (end - 3600, end))), home) as recordings:
        by_events, by_sums = (
            {(each.rule, each.tool_name, each.value, each.users, each.cause, each.span_id) for each in verdict.alerts}
            for verdict in (check(recordings, settings, end), check(recordings, settings))
        )

    assert by_events == by_sums
    assert {rule for rule, *_ in by_sums} >= {"error_rate", "latency_p95"}


def test_calls_that_are_read_late_are_judged_with_those_that_came_before_them(watch, home):
    Session(home, START - 400).calls(40).save()
    Session(home, START - 200).calls(10, failures=2).calls(10, "broken", failures=10).save()

    assert watch.at(1) == ["Warning: Tool is failing (broken on shop)"]


def test_a_restart_keeps_a_tools_habit(home):
    Session(home, START - 7200).calls(30, seconds=12).save()
    watch = Watch(home)
    assert watch.at(1) == []
    watch.restart(10)
    Session(home, START + 10).calls(10, seconds=12).calls(10, "new", seconds=12).save()

    assert watch.at(60) == ["Warning: Tool is slow (new on shop)"]


@pytest.mark.parametrize(("calls", "told_at"), [(0, [0, 2, 25]), (600, [0, 25])], ids=["one person's", "busy"])
def test_a_busy_server_tells_of_a_kind_of_finding_once_a_day_across_restarts(watch, home, calls, told_at):
    told = []
    for hour in (0, 2, 26):
        watch.restart(hour * 3600)
        Session(home, START + hour * 3600 + 1).calls(calls, "other").loops().save()
        told += [min(hour, 25) for line in watch.at(hour * 3600 + 1000) if line.startswith("Warning")]

    assert told == told_at


def test_a_name_that_the_model_made_up_is_in_no_message(watch, shop):
    shop.lists()
    made_up = 'get_patient(name="PRIVATE")'
    shop.calls(10, made_up, failures=10).loops(made_up).call(made_up)
    shop.wait(61)
    shop.die()
    for finding in shop.events.findings(anomaly="loop"):
        finding["summary"] = f"{finding['tool_name']} was called 3 times, as an older recorder put it."
    shop.save()

    notices = watch.notices(100)

    assert len(notices) >= 3
    assert "PRIVATE" not in repr(notices)


def test_a_fault_over_one_event_costs_only_that_event(home, shop, monkeypatch):
    shop.calls(1).die()
    shop.save()
    monkeypatch.setattr(Window, "add_call", lambda *_: 1 / 0)
    told, complaints = [], []

    catch_up(Reader(Incidents(Settings(home), START, told.extend, complaints.append)), START + 5)

    assert [notice.title for notice in told] == ["Server crashed"]
    assert complaints == ["incidents: ZeroDivisionError. That is a bug in mcpsight. Please report it."]


def test_lines_that_are_repeated_count_once(watch, shop, home):
    shop.calls(6, failures=6).save()
    (file,) = home.glob("logs/*")
    file.write_text(file.read_text() * 2)

    assert watch.at(5) == []
