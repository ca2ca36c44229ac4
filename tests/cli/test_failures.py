"""What the views say of failures, gaps, and events that are not as this version writes them."""

import json

import pytest

from conversation import tool
from programs import answer, invoke
from recordings import Session

START = 1_700_000_000
DAY = 86400
PAST = ["--since", "2023-11-14T00:00Z", "--until", "2023-11-15T00:00Z"]


def shown(*arguments):
    return " ".join(invoke(*arguments).stdout.split())


def add(home, **event):
    (home / "logs").mkdir(parents=True, exist_ok=True)
    line = {"v": 1, "timestamp": "2023-11-14T22:13:20.500000Z", "server": "shop"} | event
    with (home / "logs" / "tools_20231114.jsonl").open("a") as file:
        file.write(json.dumps(line) + "\n")


def test_failures_are_grouped_by_cause_blame_and_message(home):
    session = Session(home, START)
    for number in range(2):
        session.call("read", path=f"/srv/{number}").fails(f"No such file or directory: '/srv/{number}'")
    session.call("read", path="/srv/busy").fails("503 Service Unavailable")
    session.save()

    groups = answer("report")["failures"]
    assert [(each["count"], each["cause"], each["blame"]) for each in groups] == [
        (2, "not_found", "caller"),
        (1, "upstream", "server"),
    ]
    assert "Not found (caller's mistake)" in shown("report")
    assert "Upstream failure (server's fault)" in shown("chains", session.chain_id)


def test_an_older_failure_has_a_blame_too(home):
    for number, error_type in enumerate(["unknown_tool", "KeyError"]):
        add(home, event="call", direction="error", tool_name="t", span_id=str(number), error_type=error_type)

    blames = {group["error_type"]: group["blame"] for group in answer("report")["failures"]}
    assert blames == {"unknown_tool": "caller", "KeyError": "server"}


def test_each_wrong_argument_has_its_own_count(home):
    session = Session(home, START)
    session.lists(tool("search", properties={"query": {"type": "string"}, "by": {"enum": ["a"]}}, required=["query"]))
    for arguments in [{"q": "x"}] * 5 + [{"query": "x", "by": "b"}] * 3:
        session.call("search", **arguments).fails("Invalid arguments")
    session.save()

    counts = {each["name"]: each["count"] for group in answer("report")["failures"] for each in group["arguments"]}
    assert (counts["query"], counts["by"]) == (5, 3)
    assert ("(5 calls)" in shown("report"), "(3 calls)" in shown("report")) == (True, True)


@pytest.mark.parametrize("period", [[], ["--since", "2023-11-17T21:00Z"]])
def test_a_group_is_new_if_its_tool_was_called_without_it_before(home, period):
    Session(home, START).calls(2, failures=1).save()
    later = Session(home, START + 3 * DAY).calls(1, failures=1).calls(1, "never_called_before", failures=1)
    later.call("query_db").fails("KeyError: 'total'")
    later.save()

    new = [group for group in answer("report", *period)["failures"] if group["is_new"]]
    assert [(group["tool_name"], group["cause"]) for group in new] == [("query_db", "bug")]
    assert shown("report", *period).count("NEW") == 1


def test_the_exception_in_the_servers_log_is_shown_with_its_failure(home):
    ids = {"tool_name": "t", "span_id": "s", "chain_id": "c", "step": 1}
    add(home, event="log", level="ERROR", logger="db", error_type="OperationalError", error_message="locked", **ids)
    add(home, event="call", direction="error", raised_at="shop.db:query:12", **ids)

    for text in (shown("report"), shown("chains", "c")):
        assert "Raised OperationalError: locked at shop.db:query:12" in text


def test_an_error_without_its_flag_and_an_empty_result_are_told(home):
    session = Session(home, START)
    session.call("sql").returns("Database error: no such table: orders")
    session.call("search").returns("[]")
    session.save()

    assert "should set isError: true" in shown("report")
    assert {row["tool_name"]: row["empty"] for row in answer("report")["tools"]} == {"sql": 0, "search": 1}
    assert "empty" in shown("chains", session.chain_id)


def test_failed_reads_and_refusals_are_shown_but_are_no_calls(home):
    session = Session(home, START)
    for _ in range(15):
        session.ask("resources/read", {"uri": "file:///a"}).error(-32002, "Resource not found")
    session.ask("resources/list").error(-32601)
    session.save()
    request = {
        "event": "rpc",
        "method": "tools/call",
        "sender": "client",
        "outcome": "transport_error",
        "is_error": True,
    }
    add(home, request_id="1", error_type="auth_rejected", cause="denied", **request)
    add(home, request_id="2", source="replay", **request)

    found = answer("report")
    assert (found["calls"], found["errors"]) == (0, 0)
    assert [(each["method"], each["count"]) for each in found["failed_requests"]] == [
        ("resources/read", 15),
        ("tools/call", 1),
    ]
    for text in (shown("report"), shown("tail", *PAST)):
        assert ("resources/read" in text, "auth_rejected" in text) == (True, True)


def test_a_gap_is_told_with_its_reason_whichever_tool_is_chosen(home):
    add(home, event="gap", dropped=100_000, reason="the disk was full")

    assert "100,000 events: the disk was full" in shown("report", "--tool", "any")


def test_what_a_newer_version_wrote_is_taken_by_its_is_error_or_severity(home):
    add(home, event="call", direction="error", tool_name="t", outcome="melted", is_error=True, cause="heat")
    add(home, event="anomaly", anomaly="meltdown", severity="critical", summary="Too hot")
    add(home, event="forecast", severity="warning", summary="Hotter")
    add(home, event="stream", is_error=True)
    add(home, event="weather")

    found = answer("report")
    assert (found["errors"], found["skipped_lines"]) == (1, 0)
    assert [(group["error_type"], group["cause"]) for group in found["failures"]] == [("melted", "heat")]
    assert [group["anomaly"] for group in found["findings"]] == ["meltdown", "forecast"]
    assert [group["method"] for group in found["failed_requests"]] == ["stream"]


def test_an_event_that_was_cut_to_fit_says_so(home):
    add(home, event="call", direction="error", tool_name="t", chain_id="c", step=1, truncated=True)

    assert answer("chains", "c")["steps"][0]["truncated"]
    assert all("some fields are shortened" in text for text in (shown("report"), shown("chains", "c")))
