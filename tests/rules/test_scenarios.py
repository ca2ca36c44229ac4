"""Each scenario gives the same alerts in `watch`, in `check`, and from the rules' queries on a real Loki."""

import json
import time
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from mcpsight.events import Moment
from mcpsight.rules import RULES
from mcpsight.rules.findings import CRITICAL_FINDING, OTHER_FINDING
from mcpsight.settings import read_config
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader
from programs import answer
from rules.scenarios import LENGTH, SCENARIOS, World
from services import catch_up

START = int(time.time()) // 60 * 60 - LENGTH - 600
FURTHER_HOST = "a_further_host_stops_shipping"
LIMITS = "".join(
    f"[servers.{name}.tools.query_db]\n" + "".join(f"{key} = {value}\n" for key, value in each.limits.items())
    for name, each in SCENARIOS.items()
    if each.limits
)
LOCAL = [name for name, each in SCENARIOS.items() if not each.only_stack]


@pytest.fixture(scope="module")
def worlds():
    played = {name: World(name, START) for name in SCENARIOS}
    for name, world in played.items():
        SCENARIOS[name].play(world)
    return played


def append(logs, entries):
    logs.mkdir(parents=True, exist_ok=True)
    days = defaultdict(list)
    for at, event in entries:
        days[f"tools_{datetime.fromtimestamp(at, UTC):%Y%m%d}.jsonl"].append(json.dumps(event) + "\n")
    for name, lines in days.items():
        with (logs / name).open("a") as file:
            file.writelines(lines)


def settings_in(home):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(LIMITS)
    return read_config(home / "config.toml")


def moments(world, step):
    return [at for at in range(0, LENGTH, step) if not world.asleep[0] < at < world.asleep[1]]


def watched(home, world):
    """Each notice that begins an incident, with the time at which it was sent."""
    waiting, notices, told = world.events, [], []
    reader = Reader(Incidents(settings_in(home), START, notices.extend, pytest.fail))
    for at in moments(world, 5):
        arrived = sum(time + world.late_by <= START + at for time, _ in waiting)
        append(home / "logs", waiting[:arrived])
        del waiting[:arrived]
        catch_up(reader, START + at)
        told += [(at, notice) for notice in notices if not notice.resolved]
        notices.clear()
    return told


@pytest.mark.parametrize("name", LOCAL)
def test_watch(worlds, home, name):
    told = [notice for _, notice in watched(home, worlds[name])]

    ids = {rule.title: rule.id for rule in RULES}
    assert sorted(ids[notice.title] for notice in told) == SCENARIOS[name].alerts, told
    assert SCENARIOS[name].says in " ".join(notice.text for notice in told)
    assert not any(words in notice.text for notice in told for words in ("Service Unavailable", "Order"))


@pytest.mark.parametrize("name", [name for name in LOCAL if SCENARIOS[name].check is not None])
def test_check(worlds, home, name):
    world = worlds[name]
    settings_in(home)
    append(home / "logs", world.events)
    end = START + world.checked_at if world.checked_at else world.events[-1][0] + 2

    verdict = answer("check", "--until", Moment(end, 0).timestamp)

    by_name = {rule.name: rule.id for rule in RULES} | {kind: rule.id for rule in RULES for kind in rule.kinds}
    by_name |= {"new_warning": OTHER_FINDING.id, "new_critical": CRITICAL_FINDING.id}
    found = [alert["rule"] for alert in verdict["alerts"]] + [group["anomaly"] for group in verdict["findings"]]
    assert sorted({by_name[each] for each in found}) == SCENARIOS[name].check, verdict
    assert verdict["ok"] == (not found)
