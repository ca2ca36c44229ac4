"""Blame by what an error says of its call, and by what the tool did in earlier calls."""

import pytest

from conversation import Talk


def blames(talk):
    return talk.events.ends().where(is_error=True).values("blame")


@pytest.mark.parametrize(
    ("text", "arguments", "blame"),
    [
        ("Invalid configuration: DATABASE_URL is missing", {"id": 7}, "server"),
        ("Failed to parse response: invalid JSON", {"id": 7}, "server"),
        ("deadlock detected", {"id": 7}, "server"),
        ("An error occurred (NoSuchBucket): The specified bucket does not exist", {"key": "a.png"}, "server"),
        ("Expected property name or '}' in JSON at position 1", {"query": "tea"}, "server"),
        ("Expected property name or '}' in JSON at position 1", {"filter": "{a: 1}"}, "caller"),
        ("EISDIR: illegal operation on a directory, read '/var/notes'", {"query": "tea"}, "server"),
        ("Database error: misuse of aggregate: count()", {"query": "SELECT a FROM t WHERE count(*) > 1"}, "caller"),
        ("Validation failed: a disconnected node has no timeout", {"id": 7}, "caller"),
        ("Bucket photos does not exist", {"name": "photos"}, "caller"),
        ("/srv/notes", {"repo_path": "/srv/notes"}, "caller"),
        ("Invalid token", {"id": 7}, "caller"),
        ("Slack answered invalid_auth", {"id": 7}, "server"),
        ("Cannot move 'Start' into itself", {"node": "Start"}, "caller"),
        ("A trigger takes no source_node", {"source_node": "a"}, "caller"),
        ("Failed to load order A-17", {"id": "A-17"}, "server"),
        ("A trigger can only start a flow", {"id": 7}, "caller"),
        ('{"ok": false, "error": "not_in_channel"}', {"id": 7}, "caller"),
        ('{"success": false, "error": "Validation failed: one step is disconnected"}', {"id": 7}, "caller"),
        ("Cannot complete the request", {"id": 7}, "server"),
        ("Database index.db not found", {"query": "tea"}, "server"),
        ("Code error: 'Mesh' object has no attribute 'spin'", {"code": "mesh.spin()"}, "caller"),
        ("The query went nowhere", {"query": "tea"}, "server"),
    ],
)
def test_the_first_failure_is_blamed_by_its_words_and_arguments(talk, text, arguments, blame):
    talk.call("work", **arguments).fails(text)

    assert blames(talk) == [blame]


@pytest.mark.parametrize(
    ("text", "arguments", "repeats"),
    [
        ("No such file: /srv/Notes.txt", {"path": "notes.txt"}, True),
        ("Order 7 not found", {"id": 7}, True),
        ("no such table: ordrs", {"sql": "select * from ordrs"}, True),
        ("connect ECONNREFUSED 127.0.0.1:5432", {"page": 1}, False),
        ("Failed to list the orders", {"action": "list"}, False),
        ("Error executing tool work: it broke", {"mode": "work"}, False),
    ],
)
def test_an_event_says_whether_the_error_repeats_an_argument(talk, text, arguments, repeats):
    talk.call("work", **arguments).fails(text)

    assert talk.events.ends().only.get("repeats_argument", False) == repeats


def test_an_error_that_other_arguments_cured_is_the_callers_from_then_on(talk):
    for report in ("sales", "stock"):
        talk.call("export", report=report, rows=500).fails("That will not do")
        talk.call("export", report=report, rows=50).returns()

    assert blames(talk) == ["server", "caller"]


def test_a_flaky_tool_is_not_excused_by_the_next_call_that_works(talk):
    for number in range(30):
        call = talk.call("export", report="sales", number=number)
        call.fails("it broke") if number % 3 == 0 else call.returns()

    assert set(blames(talk)) == {"server"}


def test_an_error_that_comes_whatever_the_arguments_is_the_servers(talk):
    for number in range(40):
        call = talk.call("get_ticket", id=f"T-{number}")
        call.returns() if number % 4 == 3 else call.fails("Invalid input")

    assert blames(talk) == ["caller"] * 6 + ["server"] * 24


@pytest.mark.parametrize("error", ["Failed with status code 400", "400 Bad Request for url 'https://a.test/?q={}'"])
def test_a_service_that_refuses_all_of_a_tools_requests_is_the_servers_trouble(talk, error):
    for city in ("Oslo", "Lima", "Pune", "Kyiv"):
        talk.call("forecast", city=city).fails(error.format(city))

    assert blames(talk) == ["caller", "caller", "server", "server"]
    assert not any(talk.events.ends().values("repeats_argument"))


def test_a_service_that_names_the_wrong_argument_stays_the_callers_trouble(talk):
    for number in range(8):
        talk.call("append", children=[number + 10]).fails("Error 400: body.children[0].text should be defined")

    assert set(blames(talk)) == {"caller"}


@pytest.mark.parametrize("error", ["No such file: {}", "Invalid parameter: path"])
def test_an_agent_that_keeps_guessing_stays_the_callers_trouble(talk, error):
    for number in range(20):
        talk.call("read", path=f"/src/{number}.py").fails(error.format(f"/src/{number}.py"))

    assert set(blames(talk)) == {"caller"}


def test_a_request_to_sign_in_is_no_failure(talk):
    talk.call("list_events").error(-32042, "URL elicitation required")

    assert talk.events.ends().values("outcome", "is_error", "error_code") == [("refused", False, -32042)]


@pytest.mark.parametrize(
    ("method", "code", "text", "blame"),
    [
        ("server/discover", -32601, "Method not found", "caller"),
        ("initialize", -32602, "Unsupported protocol version", "caller"),
        ("initialize", -32603, "Invalid settings: a key is required", "server"),
        ("tools/list", -32603, "tools.json not found", "server"),
        ("tools/list", -32601, "Method not found", "caller"),
    ],
)
def test_a_failed_handshake_or_listing_is_mostly_the_servers(talk, method, code, text, blame):
    talk.ask(method).error(code, text)

    assert talk.events.where(event="rpc").values("blame") == [blame]


def test_the_servers_log_gives_the_cause_that_the_reply_withholds():
    talk = Talk()
    rate, other = talk.call("get_rate"), talk.call("get_stock")
    talk.session.server_logged(
        b"Traceback (most recent call last):\n  File 'a.py', line 3, in fetch\nConnectionError: no route\n\n"
        b"The above exception was the direct cause of the following exception:\n\n"
        b"mcp.UnexpectedToolError: Error executing tool get_rate\n"
    )
    rate.fails("Error executing tool get_rate")
    other.fails("Error executing tool get_stock")

    assert talk.events.ends().values("cause", "error_type") == [
        ("upstream", "ConnectionError"),
        ("unknown", "tool_error"),
    ]
