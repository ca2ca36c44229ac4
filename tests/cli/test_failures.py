"""What the views say of failures, gaps, and events that are not as this version writes them."""

import json
import time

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
        assert ("resources/read" in text, "sign-in rejected" in text.lower()) == (True, True)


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


def test_an_errors_sentence_is_its_title(home):
    session = Session(home, START)
    session.call("read").fails("Error executing tool read: 503 Service Unavailable")
    session.save()

    assert "\nErrors\n503 Service Unavailable\n" in invoke("report").stdout
    assert "tool_error" not in shown("report") + shown("chains") + shown("chains", session.chain_id) + shown("calls")


@pytest.mark.parametrize(("earlier_group", "is_new"), [("0" * 8, False), (None, False), ("0" * 12, True)])
def test_no_error_is_new_beside_one_that_an_earlier_release_grouped(home, earlier_group, is_new):
    failure = {"event": "call", "direction": "error", "tool_name": "t"}
    add(home, span_id="a", error_group=earlier_group, timestamp="2023-11-14T00:00:00Z", **failure)
    later = {"span_id": "b", "error_group": "1" * 12, "error_type": "KeyError", "timestamp": "2023-11-15T08:00:00Z"}
    add(home, **later, **failure)

    assert any(group["is_new"] for group in answer("report")["failures"]) == is_new


def test_the_servers_log_gives_the_cause_that_the_reply_hid(home):
    ids = {"tool_name": "t", "span_id": "s", "chain_id": "c", "step": 1}
    add(home, event="log", level="ERROR", logger="db", error_type="ConnectionError", **ids)
    add(home, event="call", direction="error", error_message="Error executing tool t", cause="unknown", **ids)

    assert answer("report")["failures"][0]["cause"] == answer("chains", "c")["steps"][0]["cause"] == "upstream"
    assert [event["span_id"] for event in answer("calls", "connectionerror")] == ["s"]


def test_a_reply_has_one_estimate_of_its_tokens(home):
    session = Session(home, START, large_reply=1000)
    session.call("dump").returns('{"id": 1234567, "x": [1, 2]} ' * 2400)
    session.save()

    found = answer("report")
    assert found["context"][0]["estimated_reply_tokens"] == found["findings"][0]["samples"][0]["count"]


def test_a_slow_tool_has_its_leading_place(home):
    session = Session(home, START)
    for number, place in enumerate([("billing:fetch_rate:52", "httpx")] * 9 + [("billing:total:7", None)] * 2):
        call = session.call("quote", n=number).waits_at(*place)
        session.wait(2)
        call.returns()
    session.calls(30, "quote").save()

    assert "82% of slow calls wait in httpx, at billing:fetch_rate:52" in shown("report")
    assert "Look for a cold start" not in shown("report")
    assert "Spent its time at billing:total:7" in shown("chains", session.chain_id)


def test_a_blocked_loop_names_its_line_and_spares_the_calls_that_waited(home):
    session = Session(home, START).calls(5, "ping")
    waiting = session.call("ping")
    session.call("render").blocks_loop(3, "pdf:render:80").returns()
    waiting.call.blocked_ms = 3000
    waiting.returns()
    session.save()

    for text in (shown("report"), shown("chains", session.chain_id)):
        assert ("at pdf:render:80" in text, "waited before we saw them" in text) == (True, True)
    assert "Held up shop ping: 1 call waited up to 3.0s" in shown("report")
    assert "Look for a cold start" not in shown("report")


def test_of_two_hung_calls_the_one_that_has_not_ended_is_still_open(home):
    session = Session(home, time.time() - 21)
    first, second = session.call("slow", n=1), session.call("slow", n=2)
    session.wait(20)
    first.returns()
    session.save()

    assert [group["still_open"] for group in answer("report")["findings"] if group["count"] == 2] == [1]
    assert "Still no reply to 1 call." in shown("report", "--since", "20s")
    second.returns()
    session.save()
    assert "None of them is still open." in shown("report")
