import itertools

import psutil
import pytest

import recordings
from conversation import tool
from programs import answer, invoke, mcpsight, until
from recordings import Session
from wrapping import is_gone

START = 1_800_000_000


@pytest.fixture
def shop(home):
    session = Session(home, START)
    session.lists(tool("query_db", properties={"limit": {"type": "integer"}}), tool("search_docs"))
    return session


def told(session):
    return answer("chains", session.save().chain_id[:6])


def shown(session):
    return " ".join(invoke("chains", session.save().chain_id[:6].upper()).stdout.split())


def test_a_tool_that_does_not_exist_and_its_retry(shop):
    shop.call("querydb").fails("Unknown tool")
    shop.call("query_db").returns()

    assert told(shop)["summary"]["notes"] == [
        "Step 1 chose querydb, a tool that the server does not have; the nearest real name is query_db. "
        "A retry succeeded at step 2."
    ]
    assert "retry of 1" in shown(shop)


def test_arguments_that_failed_in_one_tool_and_worked_in_the_next(shop):
    shop.call("query_db", text="returns policy").fails()
    shop.call("search_docs", text="returns policy").returns()

    assert told(shop)["summary"]["notes"] == [
        "Step 1 (query_db) failed with tool_error. The agent went on without its result, for 1 more step. "
        "The same arguments worked in search_docs: if that does the same job, the wrong tool was chosen first."
    ]


def test_a_mistake_that_is_made_again_after_a_good_retry_is_a_new_failure(shop):
    shop.call("querydb").fails("Unknown tool")
    shop.call("query_db", limit=1).returns()
    shop.call("querydb").fails("Unknown tool")

    first, second = told(shop)["summary"]["notes"]
    assert first.endswith("A retry with other arguments succeeded at step 2.")
    assert (second[:6], second.endswith("The chain ends there.")) == ("Step 3", True)


def test_a_retry_that_fails_after_a_cancel_is_told(shop):
    shop.call("query_db").cancel()
    shop.call("query_db").fails()

    assert told(shop)["summary"]["notes"] == ["Step 2 (query_db) failed with tool_error. The chain ends there."]


@pytest.mark.parametrize(("later", "findings"), [(29, 1), (31, 0)])
def test_every_view_gives_a_finding_about_the_session_to_the_same_chain(shop, later, findings):
    shop.calls(1).wait(later)
    shop.lists(tool("query_db"))

    assert len(told(shop)["findings"]) == answer("chains")[0]["findings"] == findings
    assert answer("report")["findings"][0]["samples"][0]["chain_id"] == (shop.chain_id if findings else None)


def test_a_report_on_a_named_file_leads_to_its_chain(shop, home, tmp_path):
    shop.calls(1, failures=1).save()
    file = next(home.glob("logs/*")).rename(tmp_path / "ci.jsonl")
    suggested = invoke("report", file).stderr.split()

    assert "first failure" in invoke(*suggested[suggested.index("chains") :]).stdout


def test_an_argument_of_the_wrong_type(shop):
    for _ in range(2):
        shop.call("query_db", limit="ten").fails()

    assert told(shop)["summary"]["notes"] == [
        "Step 1 sent query_db wrong arguments (limit: expected integer, got string). "
        "It was retried once with the same arguments, with no success. The chain ends there."
    ]


def test_a_step_fails_and_the_agent_goes_on(shop):
    shop.calls(1, "search_docs", seconds=1).calls(1, failures=1, seconds=2).calls(2, "search_docs", seconds=1)
    shop.call("search_docs")

    summary = told(shop)["summary"]
    assert summary | {"notes": None} == {
        "started": "2027-01-15T08:00:00.000000Z",
        "ended": "2027-01-15T08:00:04.000000Z",
        "total_ms": 4000,
        "steps": 5,
        "tools_used": ["search_docs", "query_db"],
        "failed_steps": [2],
        "first_failed_step": 2,
        "unended": 1,
        "notes": None,
    }
    assert "went on without its result, for 3 more steps" in summary["notes"][0]
    assert "> 2 query_db | ============= | 2.0s tool error first failure" in shown(shop)


def test_calls_that_ran_side_by_side_are_no_retries(shop):
    shop.calls(3, failures=3, seconds=1)

    assert [step["retry_of"] for step in told(shop)["steps"]] == [None] * 3


def test_the_agents_calls_to_other_servers_show_in_between(home, shop):
    shop.calls(1).wait(10)
    Session(home, START + 5, "git").calls(1, "diff").save()
    Session(home, START + 5, "git", agent="another").calls(1, "push").save()
    Session(home, START + 50, "git").calls(1, "later").save()

    found = told(shop.calls(1))
    assert [(call["tool_name"], call["offset_ms"]) for call in found["other_calls"]] == [("diff", 5000)]
    assert shown(shop).index("git: diff") < shown(shop).index("2 query_db")


def test_an_agents_id_shows_its_whole_task_across_servers(home, shop):
    shop.calls(1).wait(100)
    Session(home, START + 50, "git").calls(1, "diff", failures=1).save()
    Session(home, START + 50, "git", agent="another").calls(1, "push").save()
    shop.calls(1, "search_docs").save()

    task = answer("chains", "agent-1")
    assert (task["servers"], task["summary"]["steps"], task["summary"]["errors"]) == (["shop", "git"], 3, 1)
    assert [chain["server"] for chain in task["chains"]] == ["shop", "git", "shop"]
    text = invoke("chains", "agent-").stdout
    assert text.index("shop: query_db") < text.index("git: diff") < text.index("shop: search_docs")
    assert "push" not in text


def test_a_calls_span_leads_to_its_chain(shop):
    span = shop.calls(2).save().events.ends()[-1]["span_id"]

    assert answer("chains", span[:12])["chain_id"] == shop.chain_id


def test_other_work_with_the_same_tool_is_no_recovery(shop):
    shop.call("search_docs", path="/srv/missing.txt").fails("No such file")
    shop.call("search_docs", path="/etc/motd").returns()

    assert told(shop)["steps"][1]["retry_of"] is None
    assert "retry" not in shown(shop).lower()


def test_a_call_that_was_left_waiting_for_input_has_one_length_in_every_view(shop):
    call = shop.call("query_db")
    shop.wait(0.05)
    call.result({"resultType": "input_required", "inputRequests": {}, "requestState": "s"})
    shop.wait(3700)
    shop.leave()

    assert told(shop)["summary"]["total_ms"] == answer("chains")[0]["total_ms"] == 50


def test_a_chain_across_midnight_is_whole(home):
    session = Session(home, START + 16 * 3600 - 1).calls(1, seconds=2).calls(1)

    assert [step["outcome"] for step in told(session)["steps"]] == ["ok", "ok"]
    assert len(list(home.glob("logs/*"))) == 2


def test_the_list_is_newest_first_and_each_row_covers_its_whole_chain(home, shop):
    bad = shop.calls(2, "search_docs", seconds=1).loops().chain_id
    shop.wait(60)
    good = shop.calls(1, "search_docs").save().chain_id

    assert [row["chain_id"] for row in answer("chains")] == [good, bad]
    (row,) = answer("chains", "--failed")
    assert [row[name] for name in ("steps", "errors", "findings", "first_failed_step", "total_ms")] == [
        5,
        3,
        1,
        3,
        1000,
    ]
    assert answer("chains", "--tool", "query_db") == [row]
    assert f"chains {bad[:8]}" in invoke("chains").stderr


def test_a_long_chain_is_shown_around_its_first_failure(shop):
    shop.calls(500, seconds=1).calls(1, failures=1, seconds=1).calls(500)

    assert "> 501 query_db" in shown(shop)
    assert "200 of 1,001 calls" in shown(shop)
    assert len(told(shop)["steps"]) == 1001


def test_an_id_that_fits_none_or_several_gets_one_line(shop):
    for _ in range(17):
        shop.calls(1).wait(60)
    firsts = [row["chain_id"][0] for row in shop.save().events.ends()]

    for prefix, advice in (("x'%", "no chain, call"), (max(firsts, key=firsts.count), "Give more of the id")):
        done = invoke("chains", prefix)
        assert (done.exit_code, done.stderr.count("\n"), advice in done.stderr) == (2, 1, True)


@pytest.mark.slow
def test_a_name_that_the_output_cannot_encode_is_spelled_out(home, monkeypatch):
    Session(home, server="검색").calls(1).save()
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    assert "\\uac80" in mcpsight("chains").stdout


def test_a_chain_and_its_task_tell_of_the_failed_reads_and_gaps_around_it(home):
    session, other = Session(home), Session(home)
    for each in (session, other):
        each.ask("resources/read", {"uri": "file:///a"}).error(-32002)
    session.calls(1)
    chain_id, gap = session.chain_id, {"event": "gap", "dropped": 7, "reason": "overload", "session_id": None}
    for server in ("shop", "git"):
        session.events.append({"v": 1, "timestamp": session.events[-1]["timestamp"], "server": server} | gap)
    session.wait(100)
    session.ask("prompts/get", {"name": "later"}).error(-32602)
    session.save()
    other.save()

    found = answer("chains", chain_id)
    assert [each["method"] for each in found["failed_requests"]] == ["resources/read"]
    assert [each["dropped"] for each in found["gaps"]] == [7]
    for text in (invoke("chains", chain_id).stdout, invoke("chains", "agent-1").stdout):
        assert (text.count("resources/read failed"), text.count("7 events of shop went missing")) == (1, 1)


def test_names_stay_text(home):
    session = Session(home, server="[red]\x1b[2J")
    for _ in range(3):
        session.call("\x1b]0;x\x07[bold]", **{"\x1b[1m": 1}).fails("\x1b[2J")

    for text in (shown(session), invoke("chains").stdout):
        assert "\x1b" not in text
        assert "[red]" in text


def test_a_calls_id_marks_that_very_call(shop):
    span = shop.calls(4, failures=4).calls(1, "search_docs").save().events.ends()[2]["span_id"]

    (marked,) = [line for line in invoke("chains", span[:8]).stdout.splitlines() if line.startswith(">")]
    assert (marked.split()[1], "this call" in marked) == ("3", True)


def test_our_own_trace_id_finds_a_call_that_later_joined_the_servers_trace(home):
    session = Session(home, START)
    session.call("pay").returns()
    ours = session.events.ends().only["trace_id"]
    for event in session.events.where(event="call"):
        event["trace_id"] = "f" * 32
    session.save()

    assert answer("chains", ours)["chain_id"] == session.chain_id


def test_a_trace_leads_to_its_calls_on_every_server_and_to_the_teams_viewer(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_TRACE_URL", "https://traces.example/t/{trace_id}")
    wide, narrow = "ab" * 16, "cd" * 16
    for server, trace in (("shop", wide), ("git", wide), ("mail", narrow)):
        session, meta = Session(home, START, server, agent=server), {"traceparent": f"00-{trace}-{'1' * 16}-01"}
        session.ask("tools/call", {"name": "work", "arguments": {}, "_meta": meta}).returns()
        session.save()

    assert sorted(answer("chains", wide.upper())["servers"]) == ["git", "shop"]
    assert answer("chains", f"00-{narrow}-{'1' * 16}-01") == answer("chains", narrow[:10])
    assert answer("chains", narrow)["steps"][0]["trace_url"] == f"https://traces.example/t/{narrow}"
    for command in (["chains", narrow], ["calls"]):
        assert f"Trace: https://traces.example/t/{narrow}\n" in invoke(*command).stdout


def test_a_session_stands_for_an_agent_that_has_no_id(home):
    session = Session(home, START, agent=None).calls(1)
    session.wait(100)
    session.calls(2).save()

    assert answer("chains", session.events[-1]["session_id"])["summary"]["steps"] == 3


@pytest.mark.parametrize("with_other_calls", [False, True])
def test_one_bug_sixty_times_is_one_paragraph_with_its_repeats_folded(shop, with_other_calls):
    for number in range(60):
        shop.call("query_db", text=f"{number}" * 9).raises("KeyError", "'total'", stack=["shop:run:3", "db:sum:9"])
        shop.calls(with_other_calls, "search_docs")
        shop.wait(0.1)
    shop.call("search_docs", text="last").fails("503 Service Unavailable")

    first, other = told(shop)["summary"]["notes"]
    text = invoke("chains", shop.chain_id).stdout
    assert ("The same error came 59 more times" in first, "search_docs" in other) == (True, True)
    assert (text.count("\n") < 45, text.count("at db:sum:9"), text.count("called from shop:run:3")) == (True, 1, 1)
    assert "more times as above" in text
    assert "503 Service Unavailable" in text


def test_one_agent_on_two_workers_is_one_chain_in_order_of_time(home, monkeypatch):
    monkeypatch.setattr(recordings, "_sessions", itertools.repeat(1))
    first, second = (Session(home, START, nonce=nonce) for nonce in "ab")
    first.calls(3, "search_docs", seconds=1).calls(1, "search_docs", seconds=1)
    second.wait(3)
    second.call("query_db", n=1).fails()
    first.wait(2)
    first.call("query_db", n=1).returns()
    second.save()

    found = told(first)
    assert [step["outcome"] for step in found["steps"]] == ["ok"] * 4 + ["tool_error", "ok"]
    assert found["summary"]["notes"] == ["Step 1 (query_db) failed with tool_error. A retry succeeded at step 5."]
    assert [(row["steps"], row["first_failed_tool"]) for row in answer("chains")] == [(6, "query_db")]


@pytest.mark.posix
@pytest.mark.slow
def test_mixed_failures_through_wrap_and_a_killed_recorder(home, wrap):
    """The second recorder dies with a call open, and the first is alive with one."""
    alive, killed = wrap("--name", "shop"), wrap("--name", "git")
    for number in range(20):
        alive.call("fail", order=f"order-{number * 7919}")
        alive.call("echo", n=number)
    alive.call("large", size=400)
    for each in (alive, killed):
        each.send("ignore")
    until(lambda: answer("report")["unended"] == 2)
    doomed = [killed.recorder, psutil.Process(killed.pid)]
    for stop in ("suspend", "kill"):
        for process in doomed:
            getattr(process, stop)()
    until(lambda: all(is_gone(process.pid) for process in doomed))
    chains = {row["server"]: invoke("chains", row["chain_id"]).stdout for row in answer("chains")}

    assert "1 with no reply yet, 1 lost when a recorder was killed" in " ".join(invoke("report").stdout.split())
    assert ("no reply yet" in chains["shop"], "lost with its recorder" in chains["git"]) == (True, True)
    assert chains["shop"].count("\n") < 45
    assert "large" in chains["shop"]
