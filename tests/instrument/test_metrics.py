import msgspec

from mcpsight.events import CallEvent
from mcpsight.record.metrics import Metrics

STAMP = 1, "2026-03-01T12:00:00.000000Z", "shop"
FAILED = CallEvent(*STAMP, direction="error", tool_name="pay", outcome="tool_error", is_error=True, duration_ms=1)


def failures_after(*changes):
    metrics = Metrics()
    for change in changes:
        metrics.count(msgspec.structs.replace(FAILED, **change))
    (family,) = (family for family in metrics.collect() if family.name == "mcp_tool_failures")
    return {(sample.labels["cause"], sample.labels["blame"]): sample.value for sample in family.samples}


def test_failures_are_counted_by_cause_and_blame_whatever_their_flag_said():
    unflagged = {"outcome": "unflagged_error", "cause": "denied", "blame": "server"}

    assert failures_after(unflagged, unflagged, {"outcome": "ok", "is_error": False}) == {("denied", "server"): 2}


def test_labels_stay_few_with_older_and_newer_events():
    assert failures_after({}, {"cause": "novel", "blame": "nobody"}) == {("unknown", "server"): 2}


def test_history_and_replays_are_not_counted():
    assert failures_after({"history": True}, {"source": "replay"}) == {}
