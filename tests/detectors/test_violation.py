import pytest

from conversation import MODERN, Talk
from mcpsight.record.detectors.loop import Loops


def violations(talk):
    return talk.events.findings(anomaly="violation").values("rule", "severity")


@pytest.mark.parametrize("line", [b"Server started", b"42", b'{"level":"info","error":null}', b"[]", b"\xff"])
def test_text_on_stdout_says_to_log_to_stderr_and_parsing_goes_on(talk, line):
    call = talk.call("a")
    talk.write("server", line + b"\n")
    call.returns()

    assert violations(talk) == [("text_on_stdout", "warning")]
    assert "log to stderr" in talk.events.findings().only["summary"]
    assert talk.events.outcomes() == [("a", "ok")]


def test_an_empty_line_is_no_violation(talk):
    talk.write("server", b"\n\r\n  \n")

    assert violations(talk) == []


def test_a_flood_of_prints_is_a_few_findings(talk):
    talk.write("server", b"debug\n" * 5000)

    assert talk.events.findings().values("count") == [1, 2, 3, 10, 100, 1000]


def test_an_id_that_is_still_open_warns_and_both_calls_end(talk):
    first, second = talk.call("a", request_id=7), talk.call("b", request_id=7)
    first.returns()
    second.fails()

    assert violations(talk) == [("id_in_use", "warning")]
    assert talk.events.outcomes() == [("a", "ok"), ("b", "tool_error")]


def test_an_id_used_again_later_is_noted_only_where_the_revision_forbids_it(talk):
    talk.handshake()
    modern = Talk()
    for name in "ab":
        talk.call(name, request_id=7).returns()
        modern.ask("tools/call", {"name": name, "_meta": MODERN}, request_id=7).returns()

    assert (violations(talk), violations(modern)) == ([("id_reused", "info")], [])


def test_a_second_reply_answers_nothing(talk):
    call = talk.call("a")
    call.returns()
    call.fails()

    assert violations(talk) == [("reply_to_nothing", "warning")]
    assert talk.events.outcomes() == [("a", "ok")]


def test_refusing_an_unreadable_line_is_not_the_servers_fault(talk):
    talk.write("client", b"not json\n")
    talk.send("server", id=None, error={"code": -32700, "message": "Parse error"})

    assert violations(talk) == [("text_on_stdin", "info")]


def test_a_reply_that_quotes_a_numeric_id_still_ends_its_call(talk):
    talk.call("a", request_id=7)
    talk.send("server", id="7", result={})

    assert (violations(talk), talk.events.outcomes()) == ([("id_type_changed", "info")], [("a", "ok")])


@pytest.mark.parametrize(("declared", "found"), [(True, []), (False, [("undeclared_list_changed", "info")])])
def test_list_changed_is_held_against_the_capabilities(talk, declared, found):
    talk.handshake(list_changed=declared)
    for _ in range(5):
        talk.notify("server", "notifications/tools/list_changed")

    assert violations(talk) == found


def test_a_bug_in_one_detector_spares_the_calls_and_the_others(monkeypatch):
    faults = []
    monkeypatch.setattr(Loops, "call_ended", lambda *_: 1 / 0)
    monkeypatch.setattr(Talk, "on_fault", lambda _, where, fault: faults.append(type(fault)))
    talk = Talk()
    call = talk.call("a")
    talk.wait(20)
    call.returns()

    assert faults == [ZeroDivisionError]
    assert talk.events.findings().values("anomaly") == ["hung_call", "hung_call_resolved"]
    assert talk.events.outcomes() == [("a", "ok")]
