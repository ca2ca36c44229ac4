"""The roll-ups behind Trends, from a real Loki into a real Prometheus."""

import json
import random
from collections import Counter

import pytest

from mcpsight.backends.loki import HOUR, Loki
from mcpsight.events import Moment
from mcpsight.stack.prometheus import Prometheus
from mcpsight.stack.rollups import Rollups
from stack.local import LocalStack, key
from stack.traffic import DAY, ODD_SERVER, Traffic, ended

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("rollups")) as stack:
        stack.traffic = traffic = Traffic()
        durations = random.Random(1)
        for n in range(600):
            traffic.call(n * DAY / 100 + 300, "shop", "spread", ms=round(durations.lognormvariate(4, 1.5), 3))
        for day, ms in ((1, 0.26), (2, 260.0), (25, 1_400_000.0)):
            for _ in range(20):
                traffic.call(day * DAY, "shop", f"steady_{day}", ms=ms, server_version="1.0")
        traffic.calls(5, ODD_SERVER, "query_db", failures=2, server_version="2.0 β", cause="timeout", blame="server")
        traffic.call(400, "shop", "query_db", "unflagged_error", cause="not_found", blame="caller")
        traffic.call(400, "shop", "query_db", ms=None, result={"server_version": "a value"})
        traffic.call(9 * DAY, "shop", "older", "tool_error")
        traffic.call(9 * DAY, "shop", "older", "protocol_error", error_type="invalid_arguments")
        stack.start("loki", "promtail", "prometheus")
        roll_up(stack, started(stack))
        yield stack


def started(stack):
    return Rollups(Loki(stack.url("loki")), Prometheus(stack.url("prometheus")))


def roll_up(stack, rollups, changed=()):
    stack.traffic.write(stack.logs / "host")
    stack.wait_for_lines(len(stack.traffic.events))
    assert rollups.update(set(changed)) or rollups.update(set())


def calls(stack, by, matchers=""):
    return stack.promql(f"sum by ({by}) (sum_over_time(mcp_rollup_calls{{{matchers}}}[29d])) != 0")


def samples(stack):
    return stack.promql_raw('{__name__=~"mcp_rollup_(calls|duration_ms_bucket)"}[29d]')


def test_calls_are_exact_by_tool_and_version(stack):
    names = ("server", "tool_name", "server_version")
    recorded = (key(**{name: e.get(name, "") for name in names}) for e in stack.traffic.events if ended(e))

    assert calls(stack, ", ".join(names)) == Counter(recorded)


def test_failures_have_their_cause_and_blame_and_older_ones_those_of_their_type(stack):
    assert calls(stack, "tool_name, cause, blame", 'cause!=""') == {
        key(tool_name="query_db", cause="timeout", blame="server"): 2,
        key(tool_name="query_db", cause="not_found", blame="caller"): 1,
        key(tool_name="older", cause="unknown", blame="server"): 1,
        key(tool_name="older", cause="bad_request", blame="caller"): 1,
    }


@pytest.mark.parametrize("share", [0.5, 0.95, 0.99])
@pytest.mark.parametrize("tool", ["spread", "steady_1", "steady_2", "steady_25"])
def test_percentiles_are_within_a_tenth(stack, tool, share):
    times = sorted(e["duration_ms"] for e in stack.traffic.events if ended(e) and e["tool_name"] == tool)
    buckets = f'sum by (le) (sum_over_time(mcp_rollup_duration_ms_bucket{{tool_name="{tool}"}}[29d]))'

    found = stack.promql(f"histogram_quantile({share}, {buckets})")[key()]

    assert found == pytest.approx(times[round(share * len(times)) - 1], rel=0.1)


def test_a_restart_writes_nothing_again(stack):
    before = samples(stack)

    roll_up(stack, started(stack))

    assert samples(stack) == before


def test_a_late_line_corrects_the_hour_that_it_is_dated(stack):
    rollups = started(stack)
    roll_up(stack, rollups)
    stack.traffic.call(25 * DAY, "shop", "steady_25", ms=5.0, server_version="1.0")
    hour = (stack.traffic.now - 25 * DAY) // HOUR * HOUR + HOUR

    roll_up(stack, rollups, changed=[hour])

    assert stack.promql('sum(sum_over_time(mcp_rollup_calls{tool_name="steady_25"}[1h]))', time=hour) == {key(): 21}
    timed = 'sum(sum_over_time(mcp_rollup_duration_ms_bucket{tool_name="steady_25", le="+Inf"}[29d]))'
    assert stack.promql(timed) == {key(): 21}


def test_lines_that_no_audit_reports_are_found_in_turn(stack):
    rollups = started(stack)
    roll_up(stack, rollups)
    stamp = Moment(stack.traffic.now - 6 * DAY, 0).timestamp
    by_hand = {"timestamp": stamp, "tool_name": "by_hand", "direction": "response", "is_error": True}
    stack.traffic.raw(json.dumps(by_hand).encode() + b"\n", 6 * DAY)
    stack.traffic.write(stack.logs / "host")
    stack.wait_for_lines(1, 'tool_name="by_hand"')

    for _ in range(9):
        rollups.update(set())

    assert calls(stack, "cause, blame", 'tool_name="by_hand"') == {key(cause="unknown", blame="server"): 1}
