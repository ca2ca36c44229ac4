"""Promtail and Loki, with the repository's config files."""

import json
import time
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mcpsight import events
from mcpsight.backends.api import ServiceError
from mcpsight.backends.loki import Loki
from mcpsight.stack.logql import server_label
from mcpsight.stack.verify import Counts
from stack.local import LocalStack, eventually, http, key
from stack.traffic import DAY, Traffic, ended

pytestmark = pytest.mark.slow


def test_older_files_arrive_with_exact_counts_for_every_tool(month):
    stored = month.logql(
        'sum by (server, event, direction, tool_name) (count_over_time({job="mcp_debug", event=~".+"}[26d]))'
    )

    names = ("server", "event", "direction", "tool_name")
    assert stored == Counter(key(**{name: e.get(name, "") for name in names}) for e in month.traffic.events)


def test_a_tools_failures_are_one_query_away(month):
    query = '{job="mcp_debug", tool_name="query_db"} | json | is_error = "true"'
    streams = month.logql_range(query, month.traffic.now - DAY, month.traffic.now, limit=1000)

    found = [json.loads(line)["span_id"] for stream in streams for _, line in stream["values"]]
    failures = [e["span_id"] for e in month.traffic.events if e.get("is_error") and e.get("tool_name") == "query_db"]
    assert len(failures) == 19
    assert sorted(found) == sorted(failures)


def test_only_bounded_values_are_labels(month):
    labels = http("GET", month.url("loki") + "/loki/api/v1/labels").json()["data"]

    assert set(labels) == {"job", "host", "server", "event", "direction", "tool_name", "filename", "blame"}


def test_the_histogram_counts_ended_calls_only(month):
    families = text_string_to_metric_families(http("GET", month.url("promtail") + "/metrics").text)
    samples = [sample for family in families if family.name == "mcp_tool_duration_ms" for sample in family.samples]

    def series(suffix):
        return {key(**sample.labels): sample.value for sample in samples if sample.name.endswith(suffix)}

    calls = [event for event in month.traffic.events if ended(event)]
    assert series("_count") == Counter(key(server=e["server"], tool_name=e["tool_name"]) for e in calls)
    assert sum(series("_sum").values()) == pytest.approx(sum(call["duration_ms"] for call in calls))


@pytest.mark.parametrize("service", ["loki", "promtail"])
def test_health_checks_tell_running_from_stopped(month, stack, service):
    assert month.healthcheck(service) == 0
    assert stack.healthcheck(service) != 0


def test_loki_keeps_thirty_days(month):
    assert time.time() - Loki(month.url("loki")).reach().kept_after == pytest.approx(30 * DAY, abs=DAY / 10)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Started before any file exists."""
    with LocalStack(tmp_path_factory.mktemp("live"), {"MCPSIGHT_RETENTION": "1y35d"}) as stack:
        yield stack.start("loki", "promtail")


def test_the_retention_can_be_changed(live):
    assert time.time() - Loki(live.url("loki")).reach().kept_after == pytest.approx(400 * DAY, abs=DAY / 10)


def test_appended_lines_arrive_from_the_hosts_and_the_servers_folder(live):
    traffic = Traffic()
    for turn, folder in enumerate(["host", "server", "host", "server"], 1):
        traffic.calls(50, "appended", "tool")
        traffic.write(live.logs / folder)
        live.wait_for_lines(turn * 100, 'server="appended"')


def test_a_line_may_be_most_of_a_day_behind_its_neighbours(live):
    traffic = Traffic()
    midnight = traffic.now % DAY + 2 * DAY
    traffic.call(midnight - 23 * 3600, "late", "tool")
    traffic.call(midnight - 60, "late", "tool")
    traffic.write(live.logs / "host")

    live.wait_for_lines(4, 'server="late"')


def test_history_is_a_label_and_a_shippers_heartbeat_lists_no_server(live):
    traffic = Traffic()
    traffic.call(100, "marked", "tool", ids={"history": True})
    traffic.call(100, "marked", "tool")
    for tap in ("shipper", "proxy"):
        traffic.add(events.HeartbeatEvent, 90, "beating", instance="1", phase="alive", interval_s=30, tap=tap)
    traffic.write(live.logs / "host")

    live.wait_for_lines(2, 'event="heartbeat", host="local"')
    assert live.stored('event="heartbeat", server=""') == live.stored('server="beating"') == 1
    live.wait_for_lines(2, 'server="marked", history="true"')
    live.wait_for_lines(2, 'server="marked", history=""')


def test_every_failure_has_a_blame_but_a_replayed_one(live):
    traffic = Traffic()
    traffic.call(100, "blamed", "fine")
    traffic.call(100, "blamed", "said", "tool_error", blame="caller")
    traffic.call(100, "blamed", "older", "tool_error")
    traffic.call(100, "blamed", "older_mistake", "protocol_error", error_type="unknown_tool")
    rpc = {"method": "resources/read", "sender": "client", "request_id": "9", "outcome": "protocol_error"}
    for source in (None, "replay"):
        traffic.add(events.RpcEvent, 100, "blamed", is_error=True, source=source, **rpc)
    traffic.write(live.logs / "host")

    live.wait_for_lines(10, 'server="blamed"')
    assert live.logql('sum by (tool_name, blame) (count_over_time({server="blamed", blame=~".+"}[1h]))') == {
        key(tool_name="said", blame="caller"): 1,
        key(tool_name="older", blame="server"): 1,
        key(tool_name="older_mistake", blame="caller"): 1,
        key(blame="server"): 1,
    }


def test_malformed_names_and_lines_cost_no_other_line(live):
    traffic = Traffic()
    stamp = events.Moment(traffic.now - 5 * DAY, 0).timestamp
    end = {"v": 1, "timestamp": stamp, "event": "call", "direction": "response", "duration_ms": 1}
    odd = [{"server": "odd", "tool_name": name} for name in ("\ud800", "a b", "x" * 5000, [7], "")]
    odd += [{"server": name, "tool_name": "t"} for name in ("odd\ud800", "odd`\n", "odd" + "é" * 5000)]
    odd += [{"server": "odd", "tool_name": "t", "request_id": text} for text in ("\ud800", "\x00\ufffd", '"\\')]
    lines = [json.dumps(end | fields | {"span_id": str(n)}).encode() for n, fields in enumerate(odd)]
    lines[0] = lines[0].replace(b'"v": 1', b'"v": "\xff"')
    noise = b'\r\n\n  \n42\n\xff\xfe\n[]\n{"torn": "\n'
    traffic.raw(b"\xef\xbb\xbf" + noise.join(lines) + b"\r\n", 5 * DAY)
    traffic.write(live.logs / "host")

    live.wait_for_lines(len(odd), 'server=~"odd.*"')
    assert live.logql('sum by (server, tool_name) (count_over_time({server=~"odd.*"}[6d]))') == {
        key(server="odd", tool_name="_other"): 5,
        key(server="odd", tool_name="t"): 3,
        key(server="odd_", tool_name="t"): 1,
        key(server=server_label("odd`\n"), tool_name="t"): 1,
        key(server=server_label("odd" + "é" * 5000), tool_name="t"): 1,
    }
    rows = live.logql_range('{server=~"odd.*"} | json', traffic.now - 6 * DAY, traffic.now)
    assert sum(len(stream["values"]) for stream in rows) == len(odd)


def test_a_hand_written_log_counts_as_calls(live):
    traffic = Traffic()
    stamp = events.Moment(traffic.now - 3 * DAY, 0).timestamp.replace("Z", "+00:00")
    ends = [("response", {"is_error": False}), ("response", {"is_error": True}), ("error", {}), ("request", {})]
    for n, (direction, fields) in enumerate(ends):
        line = {"timestamp": stamp, "request_id": n, "tool_name": "by_hand", "direction": direction} | fields
        traffic.raw(json.dumps(line).encode() + b"\n", 3 * DAY)
    traffic.write(live.logs / "host")

    live.wait_for_lines(4, 'tool_name="by_hand", event="call", server="unknown"')
    assert live.stored('tool_name="by_hand", direction="error"') == 2


def test_the_audit_agrees_with_loki_on_identical_lines_and_all_of_the_above(live):
    traffic = Traffic()
    stamp = events.Moment(traffic.now - 4 * DAY, 0).timestamp
    ping = {"v": 1, "timestamp": stamp, "event": "notification", "server": "twice"}
    traffic.raw((json.dumps(ping).encode() + b"\n") * 3, 4 * DAY)
    traffic.write(live.logs / "host")
    live.wait_for_lines(1, 'server="twice"')
    counts = Counts(live.logs, Loki(live.url("loki")))

    def exact():
        try:
            return counts()
        except ServiceError as error:
            raise AssertionError(error) from None

    unstored_repeats, shippers_heartbeat = 2, live.stored('event="heartbeat", server=""')
    assert f"exactly the {live.stored() + unstored_repeats + shippers_heartbeat:.0f} lines" in eventually(exact)
