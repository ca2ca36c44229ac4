"""Results that say `isError: false`. The texts are written in the styles of many servers, and model-labelled."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversation import Talk, text_result

ARGUMENTS = {"path": "/data/report.docx", "id": "A-17"}
TRACEBACK = (
    'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nZeroDivisionError: division by zero'
)

ERRORS = [
    ("get_weather", "Error: city is unknown"),
    ("get_weather", "Error fetching the forecast: 502"),
    ("get_weather", "Error executing tool get_weather: boom"),
    ("get_weather", "❌ Error: no network"),
    ("get_weather", "**Error**: no network"),
    ("get_weather", "[ERROR] no network"),
    ("get_weather", "Error 503"),
    ("get_weather", "An error occurred while calling the service."),
    ("get_weather", "An unexpected error occurred: boom"),
    ("get_weather", "Unable to fetch forecast data for this location."),
    ("get_weather", "Could not reach the service"),
    ("get_weather", "HTTP error 500"),
    ("get_weather", "Request failed with status code 403"),
    ("get_weather", "401 Unauthorized"),
    ("get_weather", "Rate limit exceeded. Try again in a minute."),
    ("get_weather", "API key is not set. Set WEATHER_KEY."),
    ("get_weather", "Sorry, I couldn't get the forecast: timeout"),
    ("get_weather", "查询失败\uff1a无效的城市"),
    ("get_weather", "获取天气时出错: 超时"),
    ("get_weather", "エラー: 都市が見つかりません"),
    ("get_weather", "Fehler: Stadt nicht gefunden"),
    ("get_weather", TRACEBACK),
    ("get_weather", "requests.exceptions.ConnectionError: refused"),
    ("get_weather", "MCP error -32602: Invalid arguments"),
    ("get_weather", "Tool execution failed: boom"),
    ("get_weather", '"Error: boom"'),
    ("get_weather", "{'error': 'city is unknown'}"),
    ("get_weather", "success: false\nerror: no city"),
    ("get_weather", "Error (NO_CITY): it is not on the map"),
    ("get_weather", "Error in the long range forecast: boom"),
    ("get_weather", "Error: miles are not supported, use km instead"),
    ("get_weather", "Error: a bad unit was passed"),
    ("get_weather", "Error: API Error 404\n\nError: API Error 404\n\nError: API Error 404"),
    ("get_weather", "city parameter is required to get a forecast."),
    ("get_weather", "Please provide a valid city."),
    ("get_article", "Error retrieving the article: Client error '404 Not Found'\nFor more, see the manual."),
    ("get_issue", "Tracker API error: 502"),
    ("read_query", 'Database error: near "FORM": syntax error'),
    ("execute_sql", 'Error: relation "a" does not exist\nLINE 1: select * from a\n                      ^'),
    ("execute_sql", "Error: column x does not exist\nHINT:  Perhaps you meant y instead."),
    ("run_query", "Query failed: boom"),
    ("add_heading", "Failed to add heading: boom"),
    ("add_heading", "Cannot modify document: it is locked. Consider making a copy."),
    ("add_heading", "Invalid heading level: 12. Level must be between 1 and 9."),
    ("add_heading", "Document /data/report.docx does not exist"),
    ("send_email", "Email sending failed: relay refused"),
    ("get_stock_info", "Company ticker A-17 not found."),
    ("get_stock_info", "Error: getting stock information for A-17: 404"),
    ("write_file", "Access denied - path outside allowed directories"),
    ("browser_click", "### Result\nError: Ref e4 not found in the current page snapshot.\n\n### Page state\n- a\n- b"),
    ("search_emails", "Error searching emails: not connected"),
    ("search_files", "Error: Access denied - path outside allowed directories: /data/report.docx"),
    ("run_command", "Security violation: Command 'curl' is not allowed"),
    ("run_command", "Command timed out after 30 seconds"),
    ("set_menu_commands", "Error: only an owner may do that"),
    ("create_poll", "Invalid date. Give it as a day and a time."),
    ("read_file", "Error: ENOENT: no such file or directory, open '/data/report.docx'"),
    ("read_file", "Error reading file: it is a directory"),
    ("get_document_text", "Document /data/report.docx does not exist"),
    ("read_pdf_pages", "Error: the start page is past the end"),
    ("get_issue", "Error: 401 Unauthorized"),
    ("get_issue", "Error: issue A-17 not found"),
    ("fetch", "Failed to fetch the page: connection reset"),
    ("get_job_status", "Error: no such job"),
    ("validate_formula", "Error: Sheet 'A' not found"),
    ("create_log_sink", "Error creating the sink: boom"),
    ("get_page", "Error: fetch failed"),
    ("get_order", "Error: connect ECONNREFUSED 127.0.0.1:5432"),
    ("get_document", "Error: A-17 is being indexed"),
    ("get_order", "Could not work out the price"),
    ("get_order", "Tool 'get_order' execution failed: no credits left"),
    ("get_order", "API error in get_order: boom"),
    ("screenshot", "Protocol error (Page.capture): Target closed"),
    ("update_issue", "**Input Error**\n\nA duration is needed"),
    ("convert", "No GeoTIFF found at /data/report.docx"),
    ("lookup", {"summary": "Gene A-17 not found in the database", "data": None}),
    ("send_webhook", {"success": True, "data": {"status": 404, "data": {"message": "It is not registered"}}}),
    ("get_note", "Failed to get the note"),
    ("chat", "Error: 401 Incorrect API key provided"),
    ("create_order", "panic: runtime error: nil pointer dereference"),
    ("create_order", "java.lang.NullPointerException"),
    ("create_order", "<error>Invalid city</error>"),
    ("create_order", "You do not have permission to do this."),
    ("create_order", "Błąd: nie znaleziono pliku"),
    ("create_order", "エラーが発生しました"),
    ("get_order", {"detail": "Not authenticated"}),
    ("get_order", {"message": "Not Found", "documentation_url": "https://example.org"}),
    ("get_order", {"code": -1121, "msg": "Invalid symbol."}),
    ("send_chat_message", "Failed to send the message"),
    ("translate", "Translation failed: quota exceeded"),
    ("get_order", {"success": False, "message": "Timed out", "network": "main", "attempts": 3}),
    ("get_order", {"error": "NO_WALLET", "network": "main", "chain": "eth"}),
    ("get_order", {"Error Message": "Invalid call"}),
    ("get_order", {"errcode": 40001, "errmsg": "invalid credential"}),
    ("get_order", {"errorMessages": ["It does not exist"], "errors": {}}),
    ("get_order", {"ok": False, "status": 401, "service": "shop", "region": "eu"}),
    ("get_order", {"status": "error", "message": "boom", "provider": "shop", "timestamp": "10:00"}),
    ("search", {"error": "boom", "fallback_options": ["Try later"]}),
    ("create_order", {"error": "out of stock"}),
    ("create_order", {"error": {"code": 500, "message": "boom"}}),
    ("create_order", {"error": True, "message": "boom"}),
    ("create_order", {"errors": [{"message": "boom"}], "data": None}),
    ("create_order", {"errors": [{"message": "boom"}], "data": {"order": None}}),
    ("create_order", {"ok": False, "status": 401}),
    ("create_order", {"success": False, "message": "boom", "available_ids": [1, 2]}),
    ("create_order", {"status": "error", "message": "boom"}),
    ("create_order", {"status": "failed", "reason": "boom"}),
    ("create_order", {"statusCode": 503, "body": "down"}),
    ("create_order", {"code": 404, "message": "no such customer"}),
    ("create_order", {"result": "Failed to create the order: boom"}),
    ("create_order", {"result": {"error": "boom"}}),
    ("create_order", {"code": "rest_invalid_param", "message": "Invalid parameter(s): email", "data": {"status": 400}}),
    ("create_order", {"content": [{"type": "text", "text": "boom"}], "isError": True}),
    ("create_order", {"content": [{"type": "text", "text": "Error: boom"}], "isError": False}),
    ("API-retrieve-a-page", {"status": 404, "object": "error", "code": "object_not_found", "message": "Gone."}),
    ("API-get-block-children", {"status": 400, "object": "error", "code": "validation_error", "message": "Bad."}),
    ("get_order", {"id": "A-17", "error": "Order not found"}),
    ("get_status", {"ok": False, "status": 401}),
    ("check_stock", {"success": False, "error": "the database is down"}),
    ("search", {"error": "quota exceeded", "results": [], "query": "tea"}),
    ("search", [{"error": "quota exceeded"}]),
    ("read_file", {"error": "File not found"}),
    ("read_pdf", {"results": [{"source": "/data/report.docx", "success": False, "error": "not a PDF"}]}),
    ("validate_flow", {"valid": False, "error": "Cannot read properties of undefined"}),
    (
        "send_webhook",
        {"success": True, "data": {"status": 404, "statusText": "Not Found", "data": {"message": "Gone"}}},
    ),
    ("get_order", {"summary": "Order A-17 not found", "id": "A-17", "items": []}),
    ("edit", {"/data/report.docx": {"result": "error", "reason": "hash mismatch"}}),
]

NOT_ERRORS = [
    ("lrange", ["Error: bad payload", "Error: timeout"]),
    ("get_document", "Error: connection refused"),
    ("get_note", "Failed to launch on time. We left the testing too late."),
    ("get_pod_logs", "Error: connect ECONNREFUSED 10.0.0.4:5432\n    at connect (node:net:1555:16)"),
    ("get_job_logs", TRACEBACK),
    ("search_docs", "Error: A-17 explained\nThis happens when the peer closes the socket."),
    ("health", {"status": "degraded", "errors": ["the cache is slow"]}),
    ("get_file_contents", "Error codes\n\nE1: boom"),
    ("query_events", "Error: a\nError: b\nError: c"),
    ("get_issue", "Error: crash when saving\n\nSteps to reproduce: …"),
    ("get_issue", "Failed to start on Windows"),
    ("lookup", "Error handling in Rust"),
    ("kb_item", "Error: connection refused\n\n" + "When you see this, start the database. " * 20),
    ("kb_item", "### Error: too many streams\n\nIt looks like this:\n\n```\nlimit reached\n```"),
    ("lookup", "Error rates fell by 3% last week."),
    ("lookup", "Error correction is the detection and repair of errors: see below."),
    ("lookup", "Exception handling guide: part 1"),
    ("lookup", "Failure is not an option."),
    ("lookup", "Failed payments: 3\nPaid: 40"),
    ("lookup", "Invalid indexes found: idx_a"),
    ("lookup", "Error: boom\n" + "and a long article about it. " * 200),
    ("fit", "Mean squared error: 0.031"),
    ("fit", "Standard error: 12"),
    ("fit", "Error: 0.5%"),
    ("import_rows", "Errors: 0, imported: 40"),
    ("import_rows", "Error: none"),
    ("import_rows", "Failed: 0, passed: 12"),
    ("import_rows", "Failed to import 2 of 40 rows"),
    ("create_table", "Could not use the style, so used the default instead."),
    ("run_command", "Error: Cannot find module 'x'"),
    ("run_command", "ls: cannot access 'x': No such file or directory"),
    ("bash", "Permission denied"),
    ("execute_python", TRACEBACK),
    ("run_tests", "Failed: test_login"),
    ("job_status", "Failed: out of memory"),
    ("job_status", "Build failed with 3 errors"),
    ("get_build", "Build failed: tests are red"),
    ("validate_config", "Invalid port: 0"),
    ("find_text", "Text not found."),
    ("search", "Could not find any results."),
    ("get_email", "Payment failed for your subscription"),
    ("get_headline", "Peace talks failed after two days"),
    ("get_order", {"code": 1, "msg": "success"}),
    ("remove_order", {"code": 1, "message": "The order was deleted"}),
    ("upsert_user", "User not found. Created a new one."),
    ("get_area", {"code": 415, "description": "San Francisco"}),
    ("get_delivery", {"status_code": 502, "event": "push", "duration": 0.3}),
    ("integrate", {"value": 0.5, "error": "5.5e-15"}),
    ("create_order", {"error": None, "id": 1}),
    ("create_order", {"error": "", "id": 1}),
    ("create_order", {"error": False}),
    ("create_order", {"error": {"code": 0, "message": "ok"}}),
    ("create_order", {"errors": [], "data": {"id": 1}}),
    ("create_order", {"ok": True, "error": "a warning"}),
    ("create_order", {"errors": [{"message": "one field failed"}], "data": {"order": {"id": 1}}}),
    ("create_order", {"success": False, "created": 3, "errors": ["row 4"]}),
    ("create_order", {"status": "partial", "error": "row 4"}),
    ("create_order", {"results": [{"id": "A-17", "success": True}, {"id": "A-17", "error": "boom"}]}),
    ("fit", {"error": 0.03}),
    ("fit", {"result": 404}),
    ("get_area", {"code": 415, "name": "San Francisco"}),
    ("get_job", {"id": "A-17", "status": "failed", "error": "out of memory"}),
    ("job_status", {"status": "failed", "error": "out of memory"}),
    ("job_status", {"job_id": 7, "status": "error", "message": "out of memory"}),
    ("get_event", {"level": "error", "error": "boom", "time": "10:00"}),
    ("check_url", {"url": "https://example.com", "status": 404}),
    ("get_order", {"summary": "Parcel not found.", "customer": "Ada", "total": 5}),
    ("fetch_page", {"success": True, "data": {"status": 404, "title": "Lost?", "links": ["/"]}}),
    ("search_files", "No matches found or search timed out after 30000ms."),
    ("validate", {"valid": False, "errors": ["port"]}),
    ("lint", {"errors": [{"line": 1, "message": "unused"}]}),
    ("run_command", {"success": False, "exit_code": 1, "stderr": "boom"}),
    ("read_query", [{"user": 1, "error": "boom"}, {"user": 2, "error": "boom"}]),
    ("get_stats", {"errors": {"4xx": 3, "5xx": 1}, "requests": 900}),
    ("ask", {"content": [{"type": "text", "text": "fine"}], "isError": False}),
]


def ended(name, answer, talk=None, **more):
    talk = talk or Talk()
    talk.call(name, **ARGUMENTS).result(text_result(answer if isinstance(answer, str) else json.dumps(answer), **more))
    return talk.events.ends()[-1]


@pytest.mark.parametrize(("name", "answer"), ERRORS)
def test_a_result_that_is_plainly_an_error_is_a_failure(name, answer):
    end = ended(name, answer)

    assert (end["outcome"], end["is_error"], end["direction"]) == ("unflagged_error", True, "error")
    assert {"cause", "blame", "error_group", "error_message"} <= end.keys()


@pytest.mark.parametrize(("name", "answer"), NOT_ERRORS, ids=lambda value: str(value)[:60])
def test_a_result_that_only_speaks_of_errors_is_not_stored(name, answer):
    end = ended(name, answer)

    assert (end["outcome"], end.get("error_message")) == ("ok", None)


CONTENTS = [
    "Error: the disk is full\n",
    "Error: connection refused\n\nWhen you see this, start the database.",
    "Failed to connect to db\nRetrying in 5 s",
    "TypeError: x is undefined\n    at main (app.js:3)",
    "Access denied\nA novel in three parts",
    TRACEBACK,
]
ONE_LINERS = ["Error: the disk is full", "Failed to start", '{"error": "a fixture"}', '{"ok": false, "status": 500}']


def outcomes(name, arguments, texts):
    talk = Talk()
    for text in texts:
        talk.call(name, **arguments).returns(text)
    return set(talk.events.ends().values("outcome"))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("slurp", {"path": "/data/a.json"}),
        ("get_config", {"filePath": "a.log", "encoding": "utf8", "limit": 5}),
        ("str_replace_editor", {"command": "view", "path": "/data/a.json"}),
        ("lire", {"uri": "file:///data/a.json"}),
        ("sandbox", {"code": "print(report())"}),
        ("kubectl", {"command": "logs web"}),
        ("on_host", {"host": "a", "argv": ["make"]}),
    ],
)
def test_a_file_or_a_commands_output_is_no_error_whatever_the_tool_is_called(name, arguments):
    assert outcomes(name, arguments, CONTENTS + ONE_LINERS) == {"ok"}


@pytest.mark.parametrize(
    ("name", "key", "answer"),
    [
        ("read_file", "path", "Error: the storage backend is gone"),
        ("run_command", "command", "Error: the sandbox is gone"),
        ("get_note", "id", "Error: the index is stale\n\nRebuild it."),
        ("get_ticket", "id", "database connection refused"),
        ("get_ticket", "id", "Error: database connection refused"),
        ("tap", "element", "The agent is not running, please see the manual"),
    ],
)
def test_what_may_be_content_is_an_error_once_other_arguments_get_it_too(talk, name, key, answer):
    for value in ("a.txt", "a.txt", "b.txt", "c.txt"):
        talk.call(name, **{key: value}).returns(answer)

    assert talk.events.ends().values("outcome") == ["ok", "ok", "unflagged_error", "unflagged_error"]


def test_an_outage_is_known_though_its_texts_take_turns_and_each_has_an_id(talk):
    for number in range(6):
        trouble = "connection refused" if number % 2 else "the pool is exhausted"
        talk.call("get_note", id=number).returns(f"Error: {trouble} (request 7f{number}c)")

    assert talk.events.ends().values("outcome") == ["ok"] * 2 + ["unflagged_error"] * 4


@pytest.mark.parametrize(
    ("name", "arguments", "answer"),
    [
        ("shout", {"text": "error: disk"}, "ERROR: DISK"),
        ("pretty", {"text": '{"error":"boom"}'}, '{\n  "error": "boom"\n}'),
        ("query", {"sql": "select error from jobs"}, '[{"error": "disk full"}]'),
    ],
)
def test_what_the_call_sent_or_asked_for_is_no_error(name, arguments, answer):
    assert outcomes(name, arguments, [answer]) == {"ok"}


def test_a_reader_with_any_name_can_still_fail():
    errors = ["Error: no such file: /data/a.json", "Error reading it: boom", '{"error": "File not found"}']

    assert outcomes("slurp", {"path": "/data/a.json"}, errors) == {"unflagged_error"}


def test_of_a_json_error_only_its_sentence_is_stored():
    end = ended("create_order", {"error": "out of stock", "customer": "Ingrid", "details": {"street": "Elm"}})

    assert end["error_message"] == "out of stock"


def test_the_first_nested_reason_is_kept():
    reasons = [{"operation": 0, "message": "Node not found"}, {"operation": 1, "message": "Invalid connection"}]
    end = ended("update", {"success": False, "error": "Failed to apply operations", "details": {"errors": reasons}})

    assert (end["error_message"], end["blame"]) == ("Failed to apply operations: Node not found", "caller")


def test_what_follows_an_error_is_not_stored():
    end = ended("click", "Error: the element is not found\n\n### Page state\n- heading: the plan")

    assert end["error_message"] == "Error: the element is not found"


def test_a_401_in_the_result_is_the_servers_fault():
    end = ended("search", {"ok": False, "status": 401})

    assert (end["cause"], end["blame"]) == ("denied", "server")


def test_structured_content_alone_can_be_an_error(talk):
    talk.call("pay").result({"content": [], "structuredContent": {"error": "boom"}})

    assert talk.events.outcomes() == [("pay", "unflagged_error")]


def test_an_error_beside_a_result_is_none(talk):
    image = {"type": "image", "data": "AA==", "mimeType": "image/png"}
    talk.call("draw").result({"content": [{"type": "text", "text": "Error: a font is missing"}, image]})
    talk.call("collect").result({"content": [{"type": "text", "text": text} for text in ("Error: a", "b", "c", "d")]})

    assert talk.events.ends().values("outcome") == ["ok", "ok"]


def test_the_setting_turns_it_off_for_one_tool():
    talk = Talk(overrides={("shop", "explain"): {"unflagged_errors": False}})

    assert [ended(name, "Error: boom", talk)["outcome"] for name in ("explain", "pay")] == ["ok", "unflagged_error"]


@pytest.mark.parametrize(
    ("answer", "is_empty"),
    [
        ("", True),
        ("[]", True),
        ("{}", True),
        ("null", True),
        ("No matches found", True),
        ("No news found for that company.", True),
        ("Found 0 results", True),
        ("未找到相关结果", True),
        ({"total_count": 0, "incomplete_results": False, "items": []}, True),
        ({"object": "list", "results": [], "next_cursor": None, "has_more": False}, True),
        ({"entities": [], "relations": []}, True),
        ({"id": "A-17", "results": [], "message": "Try fewer words"}, True),
        ({"hits": {"total": 0, "hits": []}}, True),
        ({"columns": ["a"], "rows": []}, True),
        ({"result": "No results found"}, True),
        ("Your search did not match any documents", True),
        ("Search results for tea:\n\n", True),
        ("Zero Trust results in fewer breaches", False),
        ("No exact matches found. Similar: tea cup", False),
        ({"data": {"name": "Ada", "items": []}}, False),
        ("0", False),
        ("false", False),
        ("No errors found", False),
        ("No, the shop is closed", False),
        ({"name": "Ada", "items": []}, False),
        ({"success": True, "errors": []}, False),
        ({"count": 3}, False),
    ],
)
def test_a_result_that_holds_nothing_is_empty(answer, is_empty):
    end = ended("search", answer)

    assert (end["outcome"], end.get("empty", False)) == ("ok", is_empty)


@pytest.mark.parametrize("piece", ["a", "a ", "a.", "a/", "'", '"error":', "[", "error ", "no ", "\n", "失", '{"a":'])
def test_a_hostile_text_is_judged_like_any_other(talk, piece):
    for length in (390, 3900, 15_000, 200_000):
        text = piece * (length // len(piece))
        talk.call("work", it=text).returns("Error: " + text)
        talk.call("work", it=piece).returns('{"error":' + text)
        talk.call("work", it=piece).fails(text)

    assert len(talk.events.ends()) == 12


def test_an_answer_that_nests_very_deeply_still_ends_its_call(talk):
    for depth in range(300, 1100, 100):
        talk.call("work").returns('{"error": "boom", "data": %s}' % ("[" * depth + "]" * depth))

    assert len(talk.events.ends()) == 8


KEYS = st.sampled_from(
    ["error", "errors", "status", "code", "ok", "message", "results", "result", "data", "content", "isError", "text"]
)
LEAVES = st.sampled_from([None, True, False, 0, 404, 0.5, "", "error", "failed", "Error: boom", "{}", "[]", "\n"])
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))


@given(JSON, JSON, st.sampled_from(["work", "read_file", "job_status", "search"]))
@settings(max_examples=200)
def test_any_answer_ends_its_call_with_a_cause_exactly_when_it_failed(value, arguments, name):
    talk = Talk()
    for result in (value, text_result(json.dumps(value)), {"content": value, "structuredContent": value}):
        talk.ask("tools/call", {"name": name, "arguments": arguments}).result(result)

    assert [end["is_error"] == ("cause" in end) for end in talk.events.ends()] == [True] * 3
