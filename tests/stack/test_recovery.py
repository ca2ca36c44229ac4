"""Loki killed, Promtail killed, and both: Loki and the roll-ups become exact by themselves."""

import gzip
from collections import Counter

import pytest

from stack.fake_docker import script
from stack.grafana_files import RULES, firing, query_of
from stack.local import LocalStack, eventually, key
from stack.mending import audited, delete_requests, lose, notice_deletes, saved_positions, ship_twice
from stack.traffic import DAY, Traffic, ended

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("recovery")) as stack:
        stack.traffic = Traffic()
        record(stack, 100, ago=3 * DAY)
        stack.start("loki", "promtail", "prometheus", "audit")
        becomes_exact(stack)
        yield stack


def record(stack, calls, ago=250):
    stack.traffic.calls(calls, "shop", f"tool_{len(stack.traffic.events)}", failures=calls // 10, ago=ago)
    stack.traffic.write(stack.logs / "host")


def becomes_exact(stack):
    """Against all that was ever recorded, whatever has become of the files since."""
    events = stack.traffic.events
    lines = Counter(key(tool_name=event["tool_name"], direction=event["direction"]) for event in events)
    calls = Counter(key(tool_name=event["tool_name"]) for event in events if ended(event))

    def exact():
        assert stack.logql('sum by (tool_name, direction) (count_over_time({event="call"}[29d]))') == lines
        assert stack.promql("sum by (tool_name) (sum_over_time(mcp_rollup_calls[29d]))") == calls
        assert (audited(stack, "missing"), audited(stack, "extra")) == (0, 0)

    eventually(exact)
    assert "bug in mcpsight" not in stack.output("audit")


def test_killing_loki_loses_and_doubles_nothing(stack):
    record(stack, 500)
    stack.wait_for_lines(len(stack.traffic.events))
    stack.kill("loki")
    record(stack, 500)
    eventually(lambda: stack.promtail_metric("promtail_batch_retries_total") > 0)

    stack.start("loki")

    becomes_exact(stack)


def test_lines_that_wait_for_a_stopped_promtail_are_seen_and_left_to_it(stack, grafana):
    saved_positions(stack)
    stack.kill("promtail")
    record(stack, 500)
    rule = RULES["mcp-pipeline-miscount"]

    eventually(lambda: list(firing(rule, stack.promql(query_of(rule))).values()) == [1000])
    assert "1000 missing from Loki" in script(stack, grafana, "verify").stdout
    stack.start("promtail")

    becomes_exact(stack)
    assert "lines again" not in stack.output("audit")


def test_what_is_lost_by_killing_both_is_shipped_again_and_nothing_is_deleted(stack):
    stack.kill("loki")
    record(stack, 100)
    record(stack, 50, ago=3 * DAY)  # As an import appends to an old file.
    saved_positions(stack)
    stack.kill("promtail")

    stack.start("loki", "promtail")

    becomes_exact(stack)
    assert "shipping 100 lines again" in stack.output("audit")
    assert delete_requests(stack) == []


def test_what_a_killed_promtail_sends_twice_counts_once_also_across_a_restart_of_the_audit(stack):
    with ship_twice(stack):
        record(stack, 3000, ago=2 * DAY)
    assert stack.stored() > len(stack.traffic.events)

    eventually(lambda: "count twice" in stack.output("audit"))
    stack.kill("audit")
    stack.start("audit")
    for _ in range(5):
        rounds_end = audited(stack, "at")
        eventually(lambda rounds_end=rounds_end: audited(stack, "at") != rounds_end)
    notice_deletes(stack)

    becomes_exact(stack)
    assert stack.output("audit").count("count twice") == 1


def test_a_late_line_in_a_time_that_was_deleted_still_counts(stack):
    record(stack, 150, ago=2 * DAY)

    becomes_exact(stack)


def test_a_lost_line_is_found_though_a_doubled_one_makes_up_for_it(stack):
    stack.traffic.call(5 * DAY, "shop", "kept")
    stack.traffic.write(stack.logs / "host")
    becomes_exact(stack)
    stack.kill("audit")
    file = min((stack.logs / "host").iterdir())
    copy = stack.logs / "audit" / f"{file.stem}.host.1.jsonl"
    copy.write_bytes(file.read_bytes())
    stack.wait_for_lines(len(stack.traffic.events) + 2)
    with lose(stack):
        stack.traffic.call(5 * DAY, "shop", "lost")
        stack.traffic.write(stack.logs / "host")
    assert stack.stored() == len(stack.traffic.events)

    stack.start("audit")

    stack.wait_for_lines(2, 'tool_name="lost"')
    eventually(lambda: any(copy.name in request["query"] for request in delete_requests(stack)))
    notice_deletes(stack)
    becomes_exact(stack)


def test_lines_lost_from_a_file_that_is_then_compressed_are_shipped_from_that(stack):
    with lose(stack):
        record(stack, 20, ago=9 * DAY)
        file = min((stack.logs / "host").iterdir())
        file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()

    becomes_exact(stack)


def test_nothing_is_deleted_for_a_file_that_was_pruned_cut_short_or_begun_anew(stack, grafana):
    for days in (12, 14, 16):
        record(stack, 200, ago=days * DAY)
    becomes_exact(stack)
    before = delete_requests(stack)
    pruned, cut, anew = sorted((stack.logs / "host").iterdir())[:3]

    with lose(stack):
        pruned.unlink()
        cut.write_bytes(b"".join(cut.read_bytes().splitlines(True)[::2]))
        anew.unlink()
        record(stack, 10, ago=12 * DAY)

    becomes_exact(stack)
    assert delete_requests(stack) == before
    assert "ok      counts" in script(stack, grafana, "verify").stdout


def test_a_line_that_loki_refuses_stays_missing_and_is_tried_ever_more_seldom(stack):
    stack.traffic.call(20 * DAY, "shop", "before")
    stamp = stack.traffic.events[-1]["timestamp"]
    stack.traffic.raw(b'{"timestamp":"%s","event":"log","message":"%s"}\n' % (stamp.encode(), b"x" * 300_000), 20 * DAY)
    stack.traffic.write(stack.logs / "host")

    eventually(lambda: stack.output("audit").count("shipping 1 lines again") >= 3)

    assert audited(stack, "missing") == 1
    name = min((stack.logs / "host").iterdir()).stem
    first, second, third, *_ = sorted(int(path.name.split(".")[2]) for path in stack.logs.glob(f"audit/{name}.*.jsonl"))
    assert (second - first) / 1e9 > 3.9
    assert (third - second) / 1e9 > 7.9
