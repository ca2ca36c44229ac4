"""Each scenario gives the same alerts in `watch`, in `check`, and in `watch` from a real Loki."""

import json
import time
from bisect import bisect
from datetime import UTC, datetime
from functools import cache

import pytest

from from_loki import Watcher
from mcpsight.events import Moment
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.rules import BY_NAME
from mcpsight.rules.findings import rule_of
from mcpsight.rules.recorded import outages
from mcpsight.settings import read_config
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader
from programs import answer, program
from rules import outage_scenarios, scenarios  # noqa: F401
from rules.world import HOUR, LENGTH, SCENARIOS, World, append
from services import catch_up
from stack.local import LocalStack, eventually

START = int(time.time()) // 60 * 60 - LENGTH - 600
FURTHER_HOST = "a_further_host_stops_shipping"
LOCAL = [name for name, each in SCENARIOS.items() if not each.only_stack]


@cache
def played(name):
    SCENARIOS[name].play(world := World(name, START))
    return world


def settings_in(home, name):
    home.mkdir(exist_ok=True)
    tables = {f"servers.{name}": SCENARIOS[name].settings, f"servers.{name}.tools.query_db": SCENARIOS[name].limits}
    lines = [
        line
        for table, values in tables.items()
        for line in (f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items()))
    ]
    (home / "config.toml").write_text("\n".join(lines))
    return read_config(home / "config.toml")


def moments(world, step, until=LENGTH):
    return [START + at for at in range(0, until, step) if not world.asleep[0] < at < world.asleep[1]]


def watched(home, world, restarts_at=None):
    """Each notice, with the time at which it was sent."""
    waiting, notices, told = world.events, [], []
    settings = settings_in(home, world.name)
    reader = Reader(Incidents(settings, START, notices.extend, pytest.fail))
    for now in moments(world, 5):
        arrived = bisect(waiting, now - world.late_by, key=lambda entry: entry[0])
        append(home / "logs", waiting[:arrived])
        del waiting[:arrived]
        if now - START == restarts_at:
            reader.finish()
            reader = Reader(Incidents(settings, now, notices.extend, pytest.fail))
        catch_up(reader, now)
        told += [(now, notice) for notice in notices]
        notices.clear()
    return told


def alerts_in(told):
    return sorted(BY_NAME[notice.rule].id for _, notice in told if not notice.resolved)


@pytest.mark.parametrize("name", LOCAL)
def test_watch(home, name):
    told = watched(home, world := played(name))

    assert alerts_in(told) == SCENARIOS[name].alerts, told
    assert SCENARIOS[name].says in " ".join(notice.text for _, notice in told)
    assert not any(words in notice.text for _, notice in told for words in ("Unavailable", "Order", "user-", "tenant-"))
    assert not any(notice.resolved and BY_NAME[notice.rule].tells_of_event for _, notice in told)
    if world.down:
        since, until = world.down
        assert told[0][0] - START - since <= 120
        assert [notice.text[:10] for _, notice in told[1:]] == ["It is back"] * bool(until)
        assert not until or 0 <= told[1][0] - START - until <= 120


@pytest.mark.parametrize("name", [name for name in LOCAL if SCENARIOS[name].alerts])
def test_watch_that_is_restarted_midway(home, name):
    assert alerts_in(watched(home, played(name), restarts_at=150)) == SCENARIOS[name].alerts


@pytest.mark.parametrize("name", [name for name in LOCAL if SCENARIOS[name].check is not None])
def test_check(home, name):
    world = played(name)
    settings_in(home, name)
    append(home / "logs", world.events)
    end = START + world.checked_at if world.checked_at else world.events[-1][0] + 2

    verdict = answer("check", "--until", Moment(end, 0).timestamp)

    found = [BY_NAME[alert["rule"]] for alert in verdict["alerts"]]
    if not world.down:  # Beside an outage, its findings are shown as evidence.
        found += [rule_of(group["anomaly"], group["severity"]) for group in verdict["findings"]]
    assert sorted({rule.id for rule in found}) == SCENARIOS[name].check, verdict
    assert verdict["ok"] == (not found)


@pytest.mark.parametrize(
    "name", [name for name in LOCAL if name in vars(outage_scenarios) and SCENARIOS[name].check is not None]
)
def test_past_outages_have_their_length(home, name):
    world, end = played(name), START + LENGTH
    append(home / "logs", world.events)

    with Recordings([], Selection(datetime.fromtimestamp(START, UTC)), home) as recordings:
        found = outages(recordings, settings_in(home, name), end)

    assert len(found) == SCENARIOS[name].alerts.count("mcp-server-down"), found
    if world.down:
        since, until = world.down
        assert (found[0].until is None) == (until is None)
        assert found[0].seconds == pytest.approx((until or LENGTH) - since, abs=45)


@pytest.fixture(scope="module")
def loki(tmp_path_factory):
    program("loki"), program("promtail")
    # Without the central host's own shipper, a further host's silence would look like Loki getting nothing.
    (shipper := World("shipper", START)).heartbeats(-HOUR, LENGTH, tap="shipper")
    worlds = [shipper, *map(played, SCENARIOS)]
    with (
        LocalStack(tmp_path_factory.mktemp("central")) as stack,
        LocalStack(tmp_path_factory.mktemp("further"), {"MCPSIGHT_HOST": FURTHER_HOST}) as further,
    ):
        further.ports["loki"] = stack.ports["loki"]
        for world in worlds:
            append((further if world.name == FURTHER_HOST else stack).logs / world.name, world.events)
        stack.start("loki", "promtail")
        further.start("promtail")
        lines = sum(len(world.events) for world in worlds)
        eventually(lambda: stack.logql('sum(count_over_time({job="mcp_debug"}[7d]))') == {(): lines})
        yield stack


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_watch_from_loki(loki, home, name):
    world = played(name)
    selector = f'{{job="mcp_debug", filename=~".*/({name}|shipper)/.*"}}'
    watcher = Watcher(loki.url("loki"), selector, settings_in(home, name), START)
    until = min(LENGTH, (world.checked_at or int(world.events[-1][0]) - START + world.late_by) + 240)

    told = watcher.play(moments(world, 30, until), late_by=world.late_by)

    assert alerts_in(told) == SCENARIOS[name].alerts, told
