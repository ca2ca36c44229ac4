"""What a call's end says about its arguments' names, and about tools that are not in the list."""

import pytest

from conversation import tool


@pytest.mark.parametrize(
    ("first", "error", "second", "changed"),
    [
        ({"q": "tea", "limit": 5}, "query is required", {"query": "tea", "limit": 5}, ["q", "query"]),
        ({"day": "3 May"}, "Invalid date", {"day": "2027-05-03"}, ["day"]),
        ({"query": "tea", "limit": 900}, "Timed out", {"query": "tea", "limit": 9}, ["limit"]),
        ({"path": "notes.txt"}, "notes.txt not found", {"path": "/data/notes.txt"}, ["path"]),
        ({"name": "Jon Smith"}, "Not found", {"name": "John Smith"}, ["name"]),
        ({"path": "/data/notes.txt"}, "/data/notes.txt not found", {"path": "/data/plan.txt"}, None),
        ({"id": 1041}, "Not found", {"id": 1042}, None),
        ({"id": 1041}, "Timed out", {"id": 1041}, None),
    ],
)
def test_a_retry_names_what_it_changed_and_a_call_about_something_else_is_none(talk, first, error, second, changed):
    talk.call("find", **first).fails(error)
    talk.call("find", **second).returns()
    talk.call("find", other=1).returns()

    assert talk.events.ends().values("changed_arguments") == [None, changed, None]


def test_a_retry_may_be_of_the_tool_that_was_meant(talk):
    talk.lists(tool("search"))
    talk.call("serch", q="tea").fails("Unknown tool: serch")
    talk.call("search", query="tea").returns()

    assert talk.events.ends()[1]["changed_arguments"] == ["q", "query"]


def test_a_call_sent_before_the_failure_came_back_is_no_retry(talk):
    first, second = talk.call("find", day="3 May"), talk.call("find", day="2027-05-03")
    talk.wait(1)
    first.fails("Invalid date")
    second.returns()

    assert talk.events.ends().values("changed_arguments") == [None, None]


def test_names_that_the_schema_does_not_have_are_noted_even_on_success(talk):
    known = {"properties": {"query": {}}}
    talk.lists(tool("search", **known), tool("tag", additionalProperties={"type": "string"}, **known), tool("any"))
    for name in ("search", "tag", "any"):
        talk.call(name, query="tea", max_results=3).returns()

    assert talk.events.ends().values("unknown_arguments") == [["max_results"], None, None]


def test_with_no_list_the_nearest_tool_is_one_that_has_worked(talk):
    talk.call("search").returns()
    talk.call("serch").fails("No such tool available: serch")

    assert talk.events.ends()[1]["nearest_tool"] == "search"


@pytest.mark.parametrize(
    ("listed", "error", "error_type"),
    [
        ("call_tool", "it broke", "tool_error"),
        ("call_tool", "Unknown tool: 'refund'", "unknown_tool"),
        ("search_tools", "Error calling tool 'refund': it broke", "tool_error"),
        ("search_tools", "Order 7 not found", "tool_error"),
        ("search_tools", "refund was not found", "unknown_tool"),
    ],
)
def test_a_hidden_tool_that_ran_is_not_unknown(talk, listed, error, error_type):
    talk.lists(tool(listed))
    talk.call("refund", order=7).fails(error)

    assert talk.events.ends().only["error_type"] == error_type


def test_calls_through_a_dispatcher_count_for_the_tool_that_ran(talk):
    talk.lists(tool("search_tools"), tool("call_tool"))
    for order in (1, 2):
        talk.call("call_tool", name="refund", arguments={"order": order}).returns()
    talk.call("call_tool", name="refund", arguments={}, server="another").returns()

    ends = talk.events.ends()
    assert ends.values("tool_name") == ["refund", "refund", "call_tool"]
    assert ends[1]["args_shape"] == {"order": "integer"}
    assert "tool_label" not in ends[1]


@pytest.mark.parametrize(("junk", "rules"), [(b"", ["reply_to_notification"]), (b"{oops\n", ["text_on_stdin"])])
def test_an_error_with_no_id_is_a_violation_unless_a_line_could_not_be_read(talk, junk, rules):
    talk.notify("client", "notifications/initialized")
    talk.write("client", junk)
    talk.send("server", id=None, error={"code": -32601, "message": "Method not found"})

    assert talk.events.findings().values("rule") == rules
