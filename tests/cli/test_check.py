import time

import pytest

from programs import answer, invoke
from recordings import Session
from rules.world import World, append


def rules(*arguments):
    verdict = answer("check", *arguments)
    assert invoke("check", *arguments).exit_code == (0 if verdict["ok"] else 1)
    return [alert["rule"] for alert in verdict["alerts"]] + [group["anomaly"] for group in verdict["findings"]]


@pytest.mark.parametrize(
    ("calls", "failures", "seconds", "expected"),
    [
        (10, 1, 5, []),
        (10, 2, 0, ["error_rate"]),
        (10, 0, 5.001, ["latency_p95"]),
        (9, 9, 9, []),
    ],
)
def test_a_rule_holds_above_its_limit_and_with_enough_calls(home, calls, failures, seconds, expected):
    Session(home, time.time() - 60).calls(calls, failures=failures, seconds=seconds).save()

    assert rules() == expected


def test_a_call_that_waited_for_the_user_is_not_slow(home):
    session = Session(home, time.time() - 200)
    calls = [session.call("ask", n=n) for n in range(10)]
    question = session.ask("elicitation/create", sender="server")
    session.wait(100)
    question.result({"action": "decline"})
    for call in calls:
        call.returns()
    session.save()

    assert rules() == []


@pytest.mark.parametrize(("seconds", "expected"), [(30, []), (300, ["server_down"])])
def test_over_a_whole_period_a_restart_is_nothing_and_an_outage_is_one_alert(home, seconds, expected):
    world = World("shop", time.time() - 7200)
    world.heartbeats(0, 60, tap="proxy")
    world.fails_to_answer(70, 70 + seconds, "unreachable", tap="proxy")
    world.cannot_reach(70, 70 + seconds, every=1, method="tools/call")
    world.heartbeats(70 + seconds, 600, tap="proxy")
    for n in range(3):
        world.agent().works(20, 3, f"tool_{n}")
    append(home / "logs", world.events)

    assert rules(home) == expected


def test_a_server_that_was_just_killed_fails_its_own_home_and_not_a_copy(home, tmp_path):
    (world := World("shop", time.time() - 600)).heartbeats(0, 60)
    for folder in (home, tmp_path / "copy"):
        append(folder / "logs", world.events)

    assert (rules(home), rules(tmp_path / "copy")) == (["server_down"], [])


def test_invented_names_add_up(home):
    session = Session(home)
    session.lists()
    for n in range(10):
        session.call(f"invented_{n}").fails()
    session.save()

    assert [alert["tool_name"] for alert in answer("check")["alerts"]] == ["_other"]


def test_limits_come_from_flags_and_from_tables(home):
    Session(home).calls(10, failures=3).save()
    assert rules("--alert-error-rate", "30%") == []
    (home / "config.toml").write_text("[servers.shop.tools.query_db]\nalert_min_calls = 11")
    assert rules() == []


def test_only_a_finding_above_info_fails(home):
    session = Session(home)
    for status in "abc":
        session.call("poll").returns(status)
    assert session.save().events.findings()
    assert rules() == []
    session.loops().save()
    assert rules() == ["loop"]


def test_it_covers_the_last_window_or_all_of_the_files_given(home):
    Session(home, time.time() - 3 * 86400).calls(10, failures=5).save()

    assert rules() == []
    assert rules(*home.glob("logs/*")) == rules("--since", "7d") == ["error_rate"]


def test_a_filter_that_fits_nothing_in_the_files_does_not_pass(home):
    Session(home).calls(10, failures=5).save()

    assert invoke("check", home, "--server", "shpo").exit_code == 2
    assert invoke("check", "--until", "0001-01-01T00:01+00:00").exit_code == 2


@pytest.mark.parametrize("content", [None, "", "not json\n", '{"event": "login", "timestamp": "2027-01-15T08:00:00Z"}'])
def test_with_nothing_to_check_it_exits_2(tmp_path, content):
    if content is not None:
        (tmp_path / "a.jsonl").write_text(content)

    for done in (invoke("check", tmp_path / "a.jsonl"), invoke("check"), invoke("check", "--alert-p95", "soon")):
        assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_silence_is_marked_and_changes_no_verdict(home):
    Session(home).calls(10, failures=5).calls(10, "other", failures=5).loops("stuck").save()
    for tool in ("query_db", "stuck"):
        assert invoke("silence", "--tool", tool, "--for", "1h", "--reason", f"mending {tool}").exit_code == 0

    verdict, shown = answer("check"), invoke("check")

    marked = {each["tool_name"]: each["silenced"] for each in verdict["alerts"] + verdict["findings"]}
    assert marked == {"query_db": True, "other": False, "stuck": True}
    assert (shown.exit_code, "mending query_db" in shown.stdout, "mending stuck" in shown.stdout) == (1, True, True)


def test_an_alert_counts_users_names_none_and_links_its_trace(home):
    session = Session(home)
    for user in ("ada", "bob", "eve"):
        session.by(user, "acme")
        session.calls(4, failures=2 * (user != "eve"))
    session.save()
    (home / "config.toml").write_text('trace_url = "https://traces.example.org/{trace_id}"')

    (alert,) = answer("check")["alerts"]

    assert (alert["users"], alert["tenants"], alert["value"], alert["limit"]) == (2, 1, 4 / 12, 0.1)
    assert alert["trace_link"] == f"https://traces.example.org/{alert['trace_id']}"
    assert not any(name in invoke("check").stdout for name in ("ada ", "bob", "acme"))
    assert invoke(*alert["command"].split()[1:]).exit_code == 0


def test_a_name_that_a_shell_would_run_is_left_out_of_the_command(home):
    Session(home, server="shop; rm -r ~").calls(10, failures=5).save()

    assert answer("check")["alerts"][0]["command"] == "mcpsight report --tool query_db --since 1h"


def test_an_outage_comes_first_whatever_the_filter_and_fails_a_gate_afterwards(home):
    world = World("zoo", time.time() - 1000)
    world.heartbeats(0, 300)
    world.heartbeats(600, 800, instance="two")
    world.agent(700).works(1)
    Session(home).calls(10, failures=5).save()
    append(home / "logs", world.events)

    assert rules() == rules("--tool", "query_db") == rules("--since", "1h") == ["server_down", "error_rate"]
    assert rules("--server", "shop") == ["error_rate"]
    assert "1 earlier outage" in answer("check", home)["alerts"][0]["summary"]


def test_a_server_that_may_be_restarting_is_named_and_fails_nothing(home):
    (world := World("shop", time.time() - 20)).fails_to_answer(0, 1, "unreachable", tap="proxy")
    append(home / "logs", world.events)

    shown = invoke("check")

    assert (shown.exit_code, "shop may be restarting" in shown.stdout) == (0, True)


def test_a_stdio_server_is_down_without_a_session_only_if_it_is_expected(home):
    session = Session(home, time.time() - 200)
    session.handshake()
    session.leave()
    session.save()
    assert rules() == []
    (home / "config.toml").write_text("[servers.shop]\nexpect_up = true")
    assert rules() == ["server_down"]
    (other := Session(home, time.time() - 10)).handshake()
    other.save()
    assert rules() == []
