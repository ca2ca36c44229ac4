"""What `watch` announces, on a clock that the test moves."""

import random
from datetime import UTC, datetime

import pytest

from mcpsight.events import CallEvent
from mcpsight.log.follow import Follower
from mcpsight.query.database import Database
from mcpsight.query.selection import Selection
from mcpsight.rules.check import check
from mcpsight.settings import Settings, ToolSettings
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.alerts.window import Window
from recordings import Session
from services import catch_up

START = 1_800_000_000


class Watch:
    def __init__(self, home):
        self.home = home
        self.start(0)

    def start(self, at):
        self._told = []
        self.incidents = Incidents(Settings(self.home), START + at, self._told.extend, pytest.fail)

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


def test_an_incident_is_announced_once_and_once_more_when_it_ends(watch, shop):
    shop.calls(20, failures=5).calls(20, "healthy", failures=2).calls(9, "rare", failures=9).save()

    (notice,) = watch.notices(3)
    assert notice.message("laptop") == (
        FAILING,
        "In 5m, 5 of 20 calls failed (25.0%); the limit is 10%.\nAt 2027-01-15 08:00:01 UTC on laptop.\n"
        f"Look with: mcpsight chains {shop.chain_id[:8]}",
    )
    shop.wait(100)
    shop.calls(20, failures=20).save()
    assert watch.at(400) == []
    assert watch.at(470) == [RESOLVED]
    assert watch.at(90_000) == []


def test_a_rate_that_hovers_at_its_limit_is_one_incident(watch, shop):
    shop.calls(100, failures=10)
    for _ in range(10):
        shop.calls(1, failures=1).wait(5)
        shop.calls(9).wait(5)
    shop.save()

    assert watch.at(110) == [FAILING]


def test_a_slow_tool(watch, shop):
    shop.calls(10, seconds=6).calls(10, "at_the_limit", seconds=5).save()

    assert [notice.text for notice in watch.notices(20)] == [
        "In 5m, p95 was 6,000 ms over 10 calls; the limit is 5,000 ms."
    ]


def test_repeated_findings_are_one_incident_and_info_is_none(watch, shop):
    for status in "abc":
        shop.call("poll").returns(status)
    shop.loops().wait(100)
    shop.loops().save()

    assert watch.at(200) == ["Warning: Agent is looping (query_db on shop)"]
    assert [notice.text for notice in watch.notices(500)] == ["It happened 2 times, and not again for 5m."]


def test_a_hang_resolves_when_its_call_ends_and_no_sooner(watch, shop):
    call = shop.call("export")
    shop.wait(61)
    shop.save()
    assert watch.at(3000) == ["Warning: Call hung (export on shop)"]
    shop.wait(3000)
    call.returns()
    shop.save()

    (notice,) = watch.notices(3100)
    assert (notice.resolved, "succeeded after" in notice.text) == (True, True)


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
    watch.restart(1000)
    assert watch.at(1001) == [RESOLVED, "Resolved: Tool is failing (half on shop)"]


def test_what_came_and_went_while_it_was_down_is_told(watch, shop):
    assert watch.at(1) == []
    shop.wait(86400)
    shop.calls(20, failures=20).save()
    watch.restart(5 * 86400)

    assert watch.at(5 * 86400) == [FAILING, RESOLVED]


def test_a_clock_that_is_set_back_silences_nothing(watch, shop):
    watch.at(7200)
    watch.at(0)
    shop.calls(20, failures=20).save()

    assert watch.at(5) == [FAILING]


def test_the_window_judges_as_check_does(home):
    chance, session = random.Random(1), Session(home, START + 0.5, chain_gap=1e9, defaults=ToolSettings(hung_after=1e9))
    for n in range(60):
        total = chance.choice([9, 10, 20, 21, 40, 41, 60])
        slow = chance.randrange(5)
        session.calls(total - slow, f"t{n % 45}", failures=chance.randrange(7), seconds=chance.choice([1, 4.9]))
        session.calls(slow, f"t{n % 45}", seconds=chance.choice([5.2, 30]))
    session.save()
    settings, end = Settings(home, alert_window=900), START + int(session.now) + 2
    window = Window(settings)
    for batch in iter(Follower(home / "logs", {}).read, None):
        for time, event in batch:
            if isinstance(event, CallEvent) and event.direction != "request":
                window.add(time, event)

    held = {(tool, rule, text) for (_, tool), rules in window.move_to(end) for rule, (text, _) in rules.items()}

    with Database(list(home.glob("logs/*")), Selection(since=datetime.fromtimestamp(end - 900, UTC))) as database:
        alerts = check(database, settings)["alerts"]
    assert held == {(alert["tool_name"], alert["rule"], alert["summary"]) for alert in alerts}
    assert {rule for _, rule, _ in held} == {"error_rate", "latency_p95"}
