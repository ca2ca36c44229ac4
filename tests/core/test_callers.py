"""Who called, on events; the probe, which leaves none; and sessions that several processes share."""

import pytest

from conversation import MODERN, Talk, tool
from mcpsight.hashing import hashed_user
from mcpsight.record.protocol.identity import PROBE_CLIENT

WHO = ("user", "tenant", "client", "tags")


def test_calls_requests_and_findings_say_who_called():
    talk = Talk(tags={"env": "prod"}).by("ada", "acme", tags={"plan": "pro"})
    talk.handshake()
    talk.call("export").waits_at("shop:export:7", "httpx")
    talk.wait(20)

    expected = ("ada", "acme", "agent", {"env": "prod", "plan": "pro"})
    for kind in ("rpc", "call", "anomaly"):
        assert talk.events.where(event=kind).values(*WHO) == [expected]
    assert talk.events.findings().values("slow_at", "slow_in") == [("shop:export:7", "httpx")]


def test_a_finding_about_no_call_has_the_client_and_the_tags():
    talk = Talk(tags={"env": "prod"})
    talk.handshake()
    talk.die()

    assert talk.events.findings().values(*WHO) == [(None, None, "agent", {"env": "prod"})]


def test_a_tokens_subject_is_stored_only_as_a_hash():
    talk = Talk()
    talk.by(subject="ada@example.com").call("a").returns()
    talk.by("grace", subject="ada@example.com").call("b").returns()

    assert talk.events.ends().values("user") == [hashed_user(b"key", "ada@example.com"), "grace"]
    assert "example.com" not in str(talk.events)


def test_values_are_bounded_and_printable():
    talk = Talk(tags={"env": "prod"}).by("\x1b[2J\ud800" + "x" * 9999, " ", tags={f"t{n}": "a\nb" for n in range(99)})
    talk.call("a").returns()

    end = talk.events.ends().only
    assert (len(end["user"]), end["user"].isprintable(), "tenant" in end) == (128, True, False)
    assert end["tags"] == {"env": "prod"} | {f"t{n}": "a\\nb" for n in range(7)}


def test_the_first_call_without_a_handshake_has_its_client():
    talk = Talk()
    talk.ask("tools/call", {"name": "a", "_meta": MODERN})

    assert talk.events.where(event="call").only["client"] == "agent"


@pytest.mark.parametrize("known_by", ["handshake", "meta", "user agent"])
def test_a_probe_leaves_no_event_and_teaches_nothing(known_by):
    talk = Talk(tap="proxy", transport="http")
    meta = MODERN | {"io.modelcontextprotocol/clientInfo": {"name": PROBE_CLIENT}}
    if known_by == "handshake":
        talk.handshake(client=PROBE_CLIENT)
        talk.notify("client", "notifications/initialized")
    elif known_by == "user agent":
        talk.by(is_probe=True)
    talk.ask("tools/list", {"_meta": meta} if known_by == "meta" else {}).result({"tools": [tool("a")]})
    talk.ask("tools/list", {"_meta": meta} if known_by == "meta" else {})
    talk.wait(100)
    talk.leave()

    assert (talk.events, talk.server.catalog, talk.server.version) == ([], None, None)


def test_the_probes_name_hides_no_tool_call():
    talk = Talk(tap="proxy", transport="http").by(is_probe=True)
    talk.handshake(client=PROBE_CLIENT)
    talk.call("a").returns()

    assert talk.events.outcomes() == [("a", "ok")]
    assert talk.events[0]["phase"] == "start"


def test_workers_that_share_a_session_agree_on_its_chain_and_not_on_span_ids():
    first, second = (Talk(tap="instrument", transport="http", nonce=nonce) for nonce in "ab")
    second.wait(4)
    for worker in (first, second):
        worker.call("a").returns()
    first.wait(31)
    first.call("a").returns()

    (one, later), (other,) = first.events.ends(), second.events.ends()
    assert one["chain_id"] == other["chain_id"] != later["chain_id"]
    assert one["span_id"] != other["span_id"]


def test_a_call_can_join_the_servers_own_trace():
    talk = Talk()
    pending = talk.call("a")
    pending.call.join_trace("ab" * 16)
    pending.returns()

    assert talk.events.ends().values("trace_id", "traced") == [("ab" * 16, True)]


def test_a_blocked_loop_names_its_tool_and_line():
    talk = Talk().by("ada")
    talk.call("export").blocks_loop(2.5, "shop:export:7", "sqlite3").returns()

    finding = talk.events.findings(anomaly="blocked_loop").only
    assert (finding["tool_name"], finding["duration_ms"], finding["user"]) == ("export", 2500, "ada")
    assert "export blocked the event loop for 2.5 s at shop:export:7 (in the module sqlite3)" in finding["summary"]
