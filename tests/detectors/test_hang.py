import pytest

from conversation import Talk


def findings(talk):
    return talk.events.findings().values("anomaly", "severity")


def test_a_hang_is_reported_while_the_call_is_open_and_once_more_when_it_lasts(talk):
    talk.call("login").fails()
    talk.call("export")
    talk.wait(14.9)
    assert findings(talk) == []
    talk.wait(0.1)
    talk.wait(44)
    assert findings(talk) == [("hung_call", "info")]
    talk.wait(1)
    talk.wait(1000)

    assert findings(talk) == [("hung_call", "info"), ("hung_call", "warning")]
    last = talk.events.findings()[-1]
    assert last["span_id"] == talk.events.where(direction="request")[-1]["span_id"]
    assert last["summary"].startswith("export (step 2, after a failed login) has sent no reply or progress for 60 s")


@pytest.mark.parametrize(
    ("end", "outcome", "severity"),
    [("returns", "ok", "info"), ("fails", "tool_error", "warning"), ("cancel", "cancelled", "warning")],
)
def test_the_end_of_a_hang_is_reported(talk, end, outcome, severity):
    call = talk.call("export")
    talk.wait(20)
    getattr(call, end)()

    assert talk.events.findings(anomaly="hung_call_resolved").values("outcome", "severity") == [(outcome, severity)]


def test_progress_keeps_only_its_own_call_alive(talk):
    alive, _silent = talk.call("alive"), talk.call("silent")
    for _ in range(5):
        talk.wait(10)
        alive.progress()

    assert talk.events.findings().values("tool_name") == ["silent"]


@pytest.mark.parametrize("question", ["elicitation/create", "sampling/createMessage"])
def test_the_clock_stops_while_a_call_waits_for_the_client(talk, question):
    call = talk.call("refund")
    asked = talk.ask(question, sender="server")
    talk.wait(600)
    asked.result({"action": "accept"})
    talk.wait(14)
    assert findings(talk) == []
    talk.wait(1)
    call.returns()

    assert findings(talk)[0] == ("hung_call", "info")
    assert talk.events.ends().only["waited"] is True


def test_a_user_at_work_in_the_browser_is_no_hang(talk):
    talk.call("connect")
    talk.ask("elicitation/create", {"mode": "url", "elicitationId": "e"}, sender="server").result({"action": "accept"})
    talk.wait(600)
    assert findings(talk) == []
    talk.notify("server", "notifications/elicitation/complete", elicitationId="e")
    talk.wait(15)

    assert findings(talk) == [("hung_call", "info")]


def test_a_ping_does_not_hide_a_hang(talk):
    talk.call("export")
    talk.ask("ping", sender="server")
    talk.wait(15)

    assert findings(talk) == [("hung_call", "info")]


def test_a_cancelled_call_does_not_hang_and_its_late_reply_is_no_fault(talk):
    call = talk.call("export")
    call.cancel()
    talk.wait(100)
    call.progress()
    call.error(0, "Request cancelled")

    assert (talk.events.outcomes(), findings(talk)) == ([("export", "cancelled")], [])


def test_a_slow_tool_can_have_its_own_threshold():
    talk = Talk(overrides={(None, "build"): {"hung_after": 600}})
    talk.call("build")
    talk.call("other")
    talk.wait(20)

    assert talk.events.findings().values("tool_name") == ["other"]


def hung_requests(talk):
    return talk.events.findings(anomaly="hung_request").values("severity", "method")


@pytest.mark.parametrize("method", ["initialize", "server/discover", "tools/list"])
def test_a_handshake_or_listing_with_no_reply_is_a_hung_request(method):
    talk = Talk(tap="proxy", transport="http")
    talk.ask(method)
    assert talk.session.is_busy
    for _ in range(20):
        talk.wait(5)

    assert hung_requests(talk) == [("info", method), ("warning", method)]


@pytest.mark.parametrize("how", ["cancelled", "abandoned"])
def test_a_handshake_that_the_client_gives_up_on_is_the_servers_timeout(talk, how):
    hello = talk.ask("initialize", {"clientInfo": {"name": "desktop"}})
    talk.wait(30)
    hello.cancel() if how == "cancelled" else talk.leave()

    assert talk.events.where(event="rpc").values("outcome", "cause", "blame") == [(how, "timeout", "server")]
    assert talk.events.alarms()[0].items() >= {"anomaly": "hung_request", "client": "desktop"}.items()


def test_a_slow_start_and_a_client_that_leaves_at_once_are_no_alarm(talk):
    hello = talk.ask("initialize")
    talk.wait(25)
    hello.result({"protocolVersion": "2025-11-25"})
    talk.ask("tools/list")
    talk.leave()

    assert (talk.events.alarms(), talk.events.where(event="rpc").values("blame")) == ([], [None, None])


def test_an_older_server_may_ignore_discovery(talk):
    talk.ask("server/discover")
    talk.wait(5)
    talk.handshake()
    talk.wait(500)
    talk.leave()

    assert (hung_requests(talk), talk.events.where(event="rpc").values("method")) == ([], ["initialize"])


def test_the_machines_sleep_is_no_silence(talk):
    talk.ask("tools/list")
    talk.call("export")
    talk.session.machine_slept(3600)
    talk.wait(3601)

    assert talk.events.findings() == []
