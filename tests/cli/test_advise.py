import json
import shutil
import time

import pytest

from conversation import tool
from programs import ROOT, answer, invoke, recorded
from recordings import Session
from transcripts import ClaudeCode

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TOOLS = [
    tool("search_orders", properties={"query": STRING, "limit": INTEGER}, required=["query"]),
    tool("get_order", properties={"id": STRING}, required=["id"]),
    tool("get_invoice", properties={"id": STRING}, required=["id"]),
    tool("open_cart", properties={}),
    tool("pay", properties={"card": STRING, "lines": {"items": {"required": ["sku"]}}}),
]


@pytest.fixture
def sessions(home):
    def each(number, **settings):
        for n in range(number):
            session = Session(home, time.time() - 3600 + n, **settings)
            session.lists(*TOOLS)
            yield session
            session.save()

    return each


def advice(*arguments):
    return [
        (each["tool_name"], each["kind"], each.get("argument"), each["calls"]) for each in answer("advise", *arguments)
    ]


def words(*arguments):
    first = answer("advise", *arguments)[0]
    return " ".join([first["advice"], *first["evidence"]])


def wrong_limit(session):
    session.call("search_orders", query="Ingrid", limit="five").fails("limit five is not valid for Ingrid")
    session.call("search_orders", query="Ingrid", limit=5).returns()


def test_a_wrong_argument_comes_with_the_retry_that_worked_and_a_chain(sessions):
    for session in sessions(3):
        wrong_limit(session)

    assert advice() == [("search_orders", "wrong_argument", "limit", 3)]
    assert "expected integer, got string" in words()
    assert "changed `limit`, 3 times" in words()
    assert "search_orders" in invoke("chains", answer("advise")[0]["chain_id"]).stdout


def test_a_guessed_argument_is_paired_with_the_real_one(sessions):
    for session in sessions(2):
        session.call("search_orders", q="tea").fails("query is required")

    assert advice() == [("search_orders", "guessed_argument", "query", 2)]
    assert "`q` in place of `query`" in words()


def test_a_mistake_inside_an_argument_is_one_in_whichever_item(sessions):
    for session in sessions(1):
        session.call("pay", lines=[{}]).fails("invalid")
        session.call("pay", lines=[{"sku": 1}, {}]).fails("invalid")

    assert "2 calls: `lines[].sku`: required" in words()


def test_an_argument_that_only_the_server_checks_is_found_by_its_message(sessions):
    for session in sessions(2):
        session.call("pay", card="4", lines=[]).fails("Invalid parameter(s): card")

    assert advice() == [("pay", "wrong_argument", "card", 2)]


def test_an_ignored_argument_is_named_unless_its_name_is_data(sessions):
    for session in sessions(2):
        session.call("search_orders", query="tea", sort="new", **{"ingrid@example.org": 1}).returns()

    assert advice() == [("search_orders", "ignored_argument", "sort", 2)]


def test_a_guessed_tool_counts_for_the_one_that_was_meant(sessions):
    for session in sessions(1):
        for name in ("find_orders", "find_orders", "search_orders_of_ingrid_berg", "search_orders_4711"):
            session.call(name, query="tea").fails(f"Unknown tool: {name}")
            session.call("search_orders", query="tea").returns()

    assert advice() == advice("--tool", "search_orders") == [("search_orders", "guessed_tool", None, 4)]
    assert "`find_orders`" in words()
    assert "ingrid" not in words()
    assert "4711" not in words()


def test_a_tool_is_mistaken_for_the_one_that_takes_the_same_arguments(sessions):
    for session in sessions(3):
        session.call("get_order", id="I-7").fails("Order not found")
        session.call("get_invoice", id="I-7").returns()

    assert advice() == advice("--tool", "get_order") == [("get_order", "mistaken_tool", None, 3)]
    assert "`get_invoice`" in words()


def test_a_step_that_must_come_first_is_named(sessions):
    for session in sessions(2):
        session.call("pay", card="4").fails("There is no cart")
        session.call("open_cart").returns()
        session.call("pay", card="4").returns()

    assert advice() == [("pay", "missing_step", None, 2)]
    assert "`open_cart`" in words()


def test_an_error_that_passes_is_told_from_one_that_ends_the_work(sessions):
    for session in sessions(3):
        session.call("get_order", id="7").fails("HTTP 503")
        session.wait(90)
        session.call("get_order", id="7").returns()
        session.call("pay", card="4").fails("It broke")
        session.call("pay", card="5").fails("It broke")

    assert advice() == [("pay", "dead_end", None, 6), ("get_order", "passing_error", None, 3)]
    assert "After 6 of 6, the agent did not get the tool to work" in words()


def test_probing_and_healthy_traffic_need_no_advice(sessions):
    for session in sessions(5):
        session.call("search_orders", query="tea").returns()
        batch = [session.call("get_order", id=str(number)) for number in range(4)]
        session.wait(1)
        for call in batch:
            call.fails("Order not found")

    assert advice() == []
    assert "Nothing to change shows in 25 calls" in invoke("advise").stdout


def test_what_several_tools_need_is_said_once_for_their_server(sessions):
    for session in sessions(2):
        for name, arguments in (("pay", {"card": "4"}), ("get_order", {"id": "7"}), ("open_cart", {})):
            session.call(name, **arguments).returns("Error: 401 Unauthorized")

    found = answer("advise")

    assert sorted((each["kind"], each["calls"], len(each["other_tools"])) for each in found) == [
        ("dead_end", 6, 2),
        ("unflagged_error", 6, 2),
    ]
    assert ("pay", "unflagged_error", None, 2) in advice("--tool", "pay")


def test_one_slip_or_a_few_among_hundreds_of_calls_need_no_advice(sessions):
    for session in sessions(1):
        session.call("get_order").fails("id is required")
        session.call("get_orders", id="7").fails("Unknown tool: get_orders")
        for number in range(300):
            wrong_limit(session) if number < 3 else session.call("search_orders", query=str(number)).returns()

    assert advice() == []


def test_the_argument_that_the_retry_changed_is_blamed_and_not_one_that_the_error_mentions(sessions):
    for session in sessions(2):
        for limit in (-1, -2):
            session.call("search_orders", query="tea", limit=limit).fails("Invalid query: 400 Bad Request")
        session.call("search_orders", query="tea", limit=5).returns()

    assert advice() == [("search_orders", "wrong_argument", "limit", 4)]


def test_a_bug_that_other_arguments_avoid_names_them(sessions):
    for session in sessions(2):
        session.call("search_orders", query="tea", limit=0).fails("ZeroDivisionError: division by zero")
        session.call("search_orders", query="tea", limit=5).returns()

    assert advice() == [("search_orders", "wrong_argument", "limit", 2)]


def test_a_third_partys_refusal_is_not_put_down_to_credentials(sessions):
    for session in sessions(3):
        session.call("get_order", id="open").returns()
        for _ in range(2):
            session.call("get_order", id="closed").fails("HTTP 403 Forbidden")

    assert (len(advice()), "credentials" in words()) == (1, False)


def test_it_does_not_ask_for_what_the_error_says_already(sessions):
    for session in sessions(2):
        session.call("pay", card="1").returns()
        for _ in range(2):
            session.call("pay", card="4").fails("No cart was found. Please use open_cart first.")

    assert "Say it in the description" in words()


@pytest.mark.parametrize("guess", ["delete_order", "cancel_order", "set_order"])
def test_no_alias_is_suggested_to_a_tool_that_does_something_else(sessions, guess):
    for session in sessions(2):
        session.call(guess, id="7").fails(f"Unknown tool: {guess}")
        session.call("get_order", id="7").returns()

    assert (advice(), "alias" in words()) == ([(guess, "guessed_tool", None, 2)], False)


def test_an_example_is_the_very_call(sessions):
    for session in sessions(2):
        session.call("search_orders", query="tea").fails("HTTP 503")
        wrong_limit(session)

    item = next(each for each in answer("advise") if each["kind"] == "wrong_argument")

    assert recorded(session.home).ends().where(span_id=item["span_id"]).only["error_type"] == "invalid_arguments"


def test_what_saves_calls_comes_before_what_saves_context(sessions):
    for session in sessions(3):
        session.lists(*TOOLS, tool("report", "A long story. " * 400))
        session.call("search_orders", query="tea").returns("tea " * 50_000)
        session.call("search_orders", query="tea", limit=1).returns("tea")
        session.call("get_order", id="7").returns("tea " * 5000)

    assert advice() == [
        ("search_orders", "large_reply", None, 3),
        ("get_order", "costly_reply", None, 0),
        ("report", "costly_definition", None, 0),
    ]
    assert "each with `limit`" in words()


def test_no_value_is_shown_even_where_values_are_captured(sessions):
    for session in sessions(2, capture="full"):
        wrong_limit(session)
        session.call("pay", card="Ingrid's gold").fails("The bank fell over on Ingrid's gold")

    shown = invoke("advise").stdout + invoke("advise", "--json").stdout

    assert "The bank fell over" in shown
    assert [value for value in ("Ingrid", "gold", "five") if value in shown] == []


def test_a_strangers_words_stay_text(sessions):
    for session in sessions(2):
        session.call("pay", card="4").fails("[bold]it\x1b[2J broke")

    assert "\x1b" not in invoke("advise").stdout


def test_a_recording_without_groups_or_changed_arguments_gives_the_same_advice(home, sessions):
    for session in sessions(3):
        wrong_limit(session)
        session.call("get_invoice", id="7").returns("tea " * 50_000)
        session.call("get_order", id="7").fails("Order not found")
        session.call("pay", card="4").fails("Connection refused")
    before = advice()
    for file in home.glob("logs/*"):
        events = [event for event in map(json.loads, file.read_text().splitlines()) if event["event"] != "anomaly"]
        newer = {"error_group", "changed_arguments", "unknown_arguments", "server_version"}
        file.write_text("".join(json.dumps({k: v for k, v in e.items() if k not in newer}) + "\n" for e in events))

    assert advice() == before
    assert len(before) == 3
    assert "changed `limit`" in words("--tool", "search_orders")


def test_a_released_home_is_read(home):
    shutil.copytree(ROOT / "tests/query/released/home", home, dirs_exist_ok=True)

    assert {"server", "tool_name", "advice", "calls"} <= answer("advise")[0].keys()


def test_a_transcript_is_read_though_it_has_no_schemas(user):
    transcript = ClaudeCode(user)
    for title in ("One", "Two"):
        transcript.call("read_note", {"name": title}, "Invalid arguments", is_error=True)
        transcript.call("read_note", {"title": title})
    transcript.save()

    assert advice(transcript.path) == [("read_note", "guessed_argument", "title", 2)]


def test_filters_and_the_limit_apply_and_say_so(sessions):
    assert "No calls yet" in invoke("advise").stderr
    for session in sessions(2):
        wrong_limit(session)
        session.call("pay", card="4").fails("It broke")

    assert "And 1 more" in invoke("advise", "--limit", 1).stdout
    assert advice("--since", "5m") == advice("--server", "other") == []
    assert "No calls match" in invoke("advise", "--since", "5m").stderr


def test_a_slip_of_spelling_counts_for_its_tool_whatever_came_next(sessions):
    for session in sessions(2):
        session.call("get_orders", id="7").fails("Unknown tool: get_orders")
        session.call("search_orders", query="tea").returns()

    assert advice() == [("get_order", "guessed_tool", None, 2)]


def test_calls_with_no_size_or_time_are_advised_on_and_compared(home, sessions):
    for session in sessions(2):
        wrong_limit(session)
    for file in home.glob("logs/*"):
        file.write_text(file.read_text().replace('"content_length"', '"x"').replace('"duration_ms"', '"y"'))

    assert advice() == [("search_orders", "wrong_argument", "limit", 2)]
    assert invoke("compare", "--at", "3599.5s").exit_code == 0
