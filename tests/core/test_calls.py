import gc
import json
import re

import pytest

from conversation import MODERN, Talk, text_result, tool
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.pairing import MAX_OPEN


def test_a_call_is_two_events_that_share_their_fields(talk):
    call = talk.call("stock", sku="A", quantity=2)
    talk.wait(0.25)
    reply = b'{"jsonrpc":"2.0","id":%d,"result":{"content":[]}}' % call.id
    talk.write("server", reply + b"\n")

    start, end = talk.events.where(event="call")
    assert start["args_shape"] == {"sku": "string", "quantity": "integer"}
    assert (start["v"], start["timestamp"]) == (1, "2027-01-15T08:00:00.000000Z")
    assert end == start | {
        "timestamp": "2027-01-15T08:00:00.250000Z",
        "direction": "response",
        "outcome": "ok",
        "is_error": False,
        "duration_ms": 250,
        "content_length": len(reply),
        "empty": True,
    }


def test_each_way_to_end_has_its_outcome(talk):
    talk.call("a").fails()
    talk.call("b").error(4001)
    talk.call("c").cancel()
    talk.call("d")
    talk.die()

    assert talk.events.ends().values("outcome", "is_error", "direction", "error_type", "error_code") == [
        ("tool_error", True, "error", "tool_error", None),
        ("protocol_error", True, "error", "protocol_error", 4001),
        ("cancelled", False, "response", None, None),
        ("transport_error", True, "error", "transport_error", None),
    ]


def test_calls_open_when_the_client_leaves_are_abandoned_even_if_the_sdk_refuses_them(talk):
    talk.call("silent")
    refused, answered = talk.call("refused"), talk.call("answered")
    talk.session.client_left()
    refused.error(-32000, "Connection closed")
    answered.returns()
    talk.leave()

    assert talk.events.outcomes() == [("refused", "abandoned"), ("answered", "ok"), ("silent", "abandoned")]


def test_ids_that_look_alike_are_different_calls(talk):
    zero, text, empty = (talk.call(name, request_id=i) for name, i in [("zero", 0), ("text", "0"), ("empty", "")])
    zero.cancel()
    zero.returns()
    empty.fails()
    text.returns()

    assert talk.events.outcomes() == [("zero", "cancelled"), ("empty", "tool_error"), ("text", "ok")]
    assert talk.events.findings() == []


def test_the_server_has_ids_of_its_own(talk):
    call = talk.call("a", request_id=1)
    talk.ask("ping", sender="server", request_id=1).result({})
    assert talk.events.ends() == []
    call.returns()

    assert talk.events.outcomes() == [("a", "ok")]
    assert talk.events.where(event="rpc").values("method", "sender", "direction") == [("ping", "server", None)]


def test_overlapping_exchanges_with_one_id_get_their_own_replies(talk):
    for post in "ab":
        talk.send("client", post, id=1, method="tools/call", params={"name": post})
    talk.send("server", "b", id=1, result=text_result("no", isError=True))
    talk.send("server", "a", id=1, result={})

    assert talk.events.outcomes() == [("b", "tool_error"), ("a", "ok")]
    assert talk.events.findings() == []


def test_a_batch_holds_separate_calls(talk):
    requests = [{"id": n, "method": "tools/call", "params": {"name": f"t{n}"}} for n in (1, 2)]
    talk.write("client", json.dumps(requests).encode() + b"\n")
    talk.write("server", b'[{"id":2,"error":{"code":1,"message":"x"}},{"id":1,"result":{}}]\n')

    assert talk.events.outcomes() == [("t2", "protocol_error"), ("t1", "ok")]


def test_a_call_that_names_no_tool_is_still_a_call(talk):
    talk.ask("tools/call").error(-32602)

    assert talk.events.ends().values("tool_name", "tool_label") == [(None, "_other")]


def test_progress_is_counted_and_other_notifications_are_events(talk):
    call = talk.call("a")
    call.progress()
    call.progress()
    talk.notify("server", "notifications/message", level="error", data="private")
    call.returns()

    assert talk.events.ends().only["progress"] == 2
    assert talk.events.where(event="notification").values("method", "level", "message") == [
        ("notifications/message", "error", None)
    ]


def test_a_request_that_stays_open_by_design_has_no_duration(talk):
    talk.ask("subscriptions/listen")
    talk.wait(500)
    talk.leave()

    assert talk.events.where(event="rpc").values("outcome", "duration_ms") == [("abandoned", None)]
    assert talk.events.findings() == []


@pytest.mark.parametrize("refuse", [True, False], ids=["refused", "ignored"])
def test_the_handshake_names_the_peers_after_a_failed_discover(talk, refuse):
    discover = talk.ask("server/discover", {"_meta": MODERN})
    if refuse:
        discover.error(-32601)
    talk.wait(100)
    talk.handshake(protocol="2024-11-05")
    talk.leave()

    identity = talk.events.where(phase="identity")
    assert identity.values("client", "server_version", "protocol", "server") == [("agent", "3.1", "2024-11-05", "shop")]
    assert talk.events.findings() == []


def test_with_no_handshake_any_request_names_the_peers(talk):
    meta = {"io.modelcontextprotocol/serverInfo": {"name": "s", "version": "9"}}
    for _ in range(2):
        talk.ask("tools/call", {"name": "a", "_meta": MODERN}).result({"_meta": meta})

    assert talk.events.where(phase="identity").values("client", "server_version", "protocol") == [
        ("agent", "9", "2026-07-28")
    ]


def test_a_long_tool_list_is_recorded_whole_and_once(talk):
    tools = [tool(f"tool_{n}") for n in range(1500)]
    for _ in range(2):
        talk.lists(*tools)

    parts = talk.events.where(event="tools")
    assert len(parts) == parts[0]["parts"] > 1
    assert [entry["name"] for part in parts for entry in part["tools"]] == [each["name"] for each in tools]


def labels(talk):
    return {end.get("tool_label") or end["tool_name"] for end in talk.events.ends()}


def test_invented_names_do_not_become_labels(talk):
    talk.lists(tool("real"), tool("<!channel>"))
    for name in ["real", "<!channel>", "x" * 2**20, *(f"made_up_{n}" for n in range(100))]:
        talk.call(name).fails()

    assert labels(talk) == {"real", "_other"}
    assert max(len(end["tool_name"]) for end in talk.events.ends()) == 129


def test_with_no_list_fifty_names_become_labels(talk):
    for n in range(200):
        talk.call(f"tool_{n}").returns()

    assert labels(talk) == {f"tool_{n}" for n in range(50)} | {"_other"}


def test_a_tool_that_was_announced_keeps_its_name_before_it_is_listed(talk):
    talk.lists(tool("old"))
    talk.notify("server", "notifications/tools/list_changed")
    talk.call("new").fails()

    assert talk.events.ends().values("tool_label", "error_type") == [(None, "tool_error")]


def test_idle_time_ends_a_chain_and_a_slow_call_does_not(talk):
    slow = talk.call("slow")
    talk.wait(100)
    talk.call("beside").returns()
    slow.returns()
    talk.wait(29)
    talk.call("next").returns()
    talk.wait(30)
    talk.call("later").returns()

    starts = talk.events.where(direction="request")
    assert starts.values("step") == [1, 2, 3, 1]
    first, second, third, fourth = starts.values("chain_id")
    assert first == second == third != fourth


def test_a_traceparent_names_the_trace_and_does_not_split_the_chain(talk):
    for header in (f"00-{'a' * 32}-{'b' * 16}-01", f"00-{'c' * 32}-{'d' * 16}-00", f"00-{'0' * 32}-{'d' * 16}-01"):
        talk.ask("tools/call", {"name": header[3], "_meta": {"traceparent": header}}).returns()

    ends = talk.events.ends()
    assert ends.values("trace_id", "parent_span_id")[:2] == [("a" * 32, "b" * 16), ("c" * 32, "d" * 16)]
    assert re.fullmatch(ends[2]["chain_id"] + "[0-9a-f]{16}", ends[2]["trace_id"])
    assert len(set(ends.values("chain_id"))) == 1


def test_requests_that_nobody_answers_are_bounded_and_counted(talk):
    for _ in range(MAX_OPEN + 3):
        talk.call("a")

    assert len(talk.session.open_calls) == MAX_OPEN
    assert sum(talk.events.where(event="gap").values("dropped")) == 3


def test_after_a_gap_nothing_is_invented(talk):
    _answered_in_the_gap, answered_later = talk.call("a"), talk.call("b")
    talk.session.missed_messages()
    talk.send("server", id="asked in the gap", result={})
    talk.wait(100)
    answered_later.returns()
    talk.leave()

    assert talk.events.outcomes() == [("b", "ok")]
    assert talk.events.findings() == []


def test_a_session_keeps_no_more_after_many_calls_than_after_some():
    talk = Talk()

    def objects_after(calls):
        for n in calls:
            talk.call(f"tool_{n}", n=n).returns()
            talk.events.clear()
        gc.collect()
        return len(gc.get_objects())

    settled = objects_after(range(3000))
    assert objects_after(range(3000, 9000)) - settled < 100


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_clock_that_jumps_changes_no_duration_and_causes_no_finding(talk, jump):
    call = talk.call("search")
    talk.start += jump
    talk.wait(2)
    call.returns()
    talk.call("search", page=2).returns()

    assert talk.events.ends().values("duration_ms", "step") == [(2000, 1), (0, 2)]
    assert talk.events.findings() == []


def test_a_notification_with_a_null_id_is_no_request(talk):
    for _ in range(2):
        talk.send("client", id=None, method="notifications/roots/list_changed")
    talk.leave()

    assert talk.events.values("event") == ["session", "notification", "notification", "session"]


@pytest.mark.parametrize(("quitter", "other"), [("a", "b"), ("b", "a")])
def test_a_cancel_of_an_id_that_two_clients_share_is_for_the_one_that_goes_unanswered(talk, quitter, other):
    for name in "ab":
        talk.send("client", exchange=name, id=1, method="tools/call", params={"name": name})
    talk.send("client", exchange="c", method="notifications/cancelled", params={"requestId": 1})
    talk.session.exchange_ended(quitter, Ending("abandoned"), talk.at)
    talk.send("server", exchange=other, id=1, result={})

    assert talk.events.outcomes() == [(quitter, "cancelled"), (other, "ok")]


def test_a_call_carries_the_clients_own_id_and_the_servers_version(talk):
    talk.handshake()
    for meta in ({"claudecode/toolUseId": "toolu_01A9bC3dE5fG7hJ9kL1mN3pQ"}, {"callId": "call_Ab1Cd2Ef3Gh4Ij5Kl6"}):
        talk.ask("tools/call", {"name": "a", "_meta": meta}).returns()

        assert talk.events.ends().values("client_call_id", "server_version")[-1] == (*meta.values(), "3.1")


def test_a_replayed_call_is_no_call_and_feeds_no_detector(talk):
    for _ in range(5):
        talk.ask(
            "tools/call", {"name": "a", "arguments": {"q": "Lindqvist"}, "_meta": {"mcpsight/replay": True}}
        ).fails("no Lindqvist")

    assert talk.events.where(event="call") == talk.events.findings() == []
    replays = talk.events.where(event="rpc").values("source", "outcome", "error_message")
    assert replays == [("replay", "tool_error", "no ***")] * 5


def test_a_call_whose_reply_could_not_be_read_is_no_longer_in_flight(talk):
    talk.send("client", exchange="post", id=1, method="tools/call", params={"name": "a"})
    talk.session.exchange_unread("post")

    assert talk.session.open_calls == []
