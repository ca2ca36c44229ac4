"""Each scenario gives the same alerts in `watch`, in `check`, and from the rules' queries on a real Loki."""

import json
import time
from collections import defaultdict
from datetime import UTC, datetime

import pytest
import yaml

from mcpsight.events import Moment
from mcpsight.rules import RULES
from mcpsight.rules.findings import CRITICAL_FINDING, OTHER_FINDING
from mcpsight.settings import read_config
from mcpsight.stack import rule_file
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader
from programs import answer
from rules.scenarios import LENGTH, SCENARIOS, World
from rules.slack_message import alerts_from, links, render
from services import catch_up
from stack.grafana_files import rules_in
from stack.local import LocalStack, eventually, program

START = int(time.time()) // 60 * 60 - LENGTH - 600
EVERY = rule_file.EVALUATION_SECONDS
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


@pytest.fixture(scope="module")
def loki(worlds, tmp_path_factory):
    program("loki"), program("promtail")
    with (
        LocalStack(tmp_path_factory.mktemp("central")) as stack,
        LocalStack(tmp_path_factory.mktemp("further"), {"MCPSIGHT_HOST": FURTHER_HOST}) as further,
    ):
        further.ports["loki"] = stack.ports["loki"]
        for name, world in worlds.items():
            append((further if name == FURTHER_HOST else stack).logs / name, world.events)
        stack.start("loki", "promtail")
        further.start("promtail")
        lines = sum(len(world.events) for world in worlds.values())
        eventually(lambda: stack.logql('sum(count_over_time({job="mcp_debug"}[7d]))') == {(): lines})
        stack.rules = rules_in(yaml.safe_load(rule_file.render(settings_in(stack.folder / "thresholds"))))
        yield stack


@pytest.fixture(scope="module")
def fired(worlds, loki):
    """By scenario, each alert's rule and the time at which it began to fire, with an evaluation every 30 s."""
    found = defaultdict(list)
    for rule in (rule for rule in RULES if rule.source == "loki"):
        query = loki.rules[rule.id]["data"][0]["model"]["expr"]
        for series in loki.logql_range(query, START, START + LENGTH, step=EVERY):
            name = series["metric"].get("server") or series["metric"]["host"]
            world, holds, since = worlds[name], {at - START for at, _ in series["values"]}, None
            for at in moments(world, EVERY):
                is_seen = at in holds and START + at >= world.events[0][0] + world.late_by
                if not is_seen:
                    since = None
                elif since is None:
                    since = at
                if since is not None and at - since == rule.pending:
                    found[name].append((rule.id, at))
    return found


@pytest.mark.parametrize("name", SCENARIOS)
def test_loki(fired, name):
    assert sorted(rule for rule, _ in fired[name]) == SCENARIOS[name].alerts, fired[name]


def test_silence_is_told_within_three_minutes(worlds, fired, home):
    killed, group_wait = 60, 10
    ((by_watch, _),) = watched(home, worlds["a_server_is_killed"])
    ((_, server),), ((_, host),) = fired["a_server_is_killed"], fired[FURTHER_HOST]

    assert max(by_watch, server + group_wait, host + group_wait) - killed <= 180


@pytest.mark.parametrize(
    ("name", "at", "sentences", "variables"),
    [
        (
            "a_healthy_tool_begins_to_fail",
            210,
            "34% of its latest calls failed for the server's reasons. The limit is 10%. Leading cause: upstream. "
            "In the day before, 3% failed.",
            {"var-error_limit": ["0.1"], "var-window": ["5m"], "var-tool": ["query_db"]},
        ),
        (
            "a_rare_tool_fails_five_times_running",
            40 * 60,
            "100% of its latest calls failed for the server's reasons. The limit is 10%. Leading cause: upstream.",
            {},
        ),
        (
            "p95_goes_from_200_ms_to_3_s",
            240,
            "p95 was 3000 ms over 5m, more than 4 times its usual. In the day before, it was 200 ms.",
            {"var-p95_limit": ["1000"]},
        ),
        (
            "a_limit_on_time_that_the_user_set_holds_against_a_habit",
            180,
            "p95 was 12000 ms over 5m. The limit is 10000 ms. In the day before, it was 12000 ms.",
            {"var-p95_limit": ["10000"]},
        ),
        (
            "reads_of_resources_fail",
            30,
            "100% of requests failed in 5m. The limit is 10%. Leading cause: not_found.",
            {"var-method": ["resources/read"]},
        ),
        ("a_crash_comes_20_minutes_late", 600, "Crashes: 1.", {"from": [f"{(START - 600) // 900 * 900}000"]}),
    ],
    ids=lambda value: value if isinstance(value, str) and "_" in value and " " not in value else "",
)
def test_grafanas_message_gives_the_figure_the_cause_and_the_usual(loki, name, at, sentences, variables):
    (alert,) = alerts_from(loki, SCENARIOS[name].alerts[0], START + at, loki.rules, server=name)

    text = render(loki.folder, alert)["text"]

    assert f"\n{sentences}" in text
    assert links(text)["Dashboard"][1].items() >= variables.items()
