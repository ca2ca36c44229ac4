"""The messages are written in the styles of many servers and libraries. Their causes are model-labelled."""

import pytest

from conversation import tool
from mcpsight.record.protocol.calls import Raised

MESSAGES = {
    "not_found": [
        "ENOENT: no such file or directory, scandir '/data/in'",
        "Parent directory does not exist: /data/in",
        "Error: Could not find exact match for edit:\n  timeout = 5",
        '{"object":"error","status":404,"code":"object_not_found","message":"Could not find page with ID: 1a2b."}',
        'Error: relation "orders" does not exist\nLINE 1: SELECT timeout FROM orders',
        "Database error: no such column: o.total",
        "002003 (42S02): SQL compilation error:\nObject 'ORDERS' does not exist or not authorized.",
        "Not found: Table shop:sales.orders was not found in location US",
        'Error from server (NotFound): pods "web-1" not found',
        "Error: Ref e42 not found in the current page snapshot. Try capturing new snapshot.",
        "Client error '404 Not Found' for url 'https://api.example.com/rate-limit'",
        "Canvas API Error (404): The specified resource does not exist.",
        "Sheet 'Timeout' not found",
        "Entity with name Ada not found",
        "slack_sdk error: channel_not_found",
        "An error occurred (NoSuchKey) when calling the GetObject operation: The specified key does not exist.",
        "Ref 'feature/x' did not resolve to an object",
        "error: pathspec 'dev' did not match any file(s) known to git",
        "No location found for that address",
        "Geocoding failed: ZERO_RESULTS",
        "Unknown SKU: A-1",
        "There is no order A-1. List the orders with query_db.",
        "No note is titled 'Plans'",
        "No order 1042",
        "Error: 未找到该车站",
        "指定されたファイルが見つかりません",
        "Datei nicht gefunden",
        "No se encontró el usuario",
    ],
    "denied": [
        "Access denied - path outside allowed directories: /etc/hosts not in /data",
        "Error: EACCES: permission denied, open '/data/in'",
        "Security violation: Command 'curl' is not allowed",
        "Security violation: Shell operator '&&' is not supported. Set ALLOW_SHELL_OPERATORS=true to enable.",
        "Error: Only SELECT queries are allowed for read_query",
        "cannot execute UPDATE in a read-only transaction",
        "permission denied for table salaries",
        "POST https://api.example.com/repos/a/b/labels: 403 Resource not accessible by personal access token []",
        "Request failed with status code 401",
        "Error code: 400 - {'error': {'message': 'API key not valid. Please pass a valid API key.'}}",
        "Your session has expired. Please log in again.",
        "Failed to retrieve entries: user not authorized to perform that action",
        "Repository path '/tmp/x' is outside the allowed repository",
        "权限不足",
        "Accès refusé",
    ],
    "bad_request": [
        "Invalid parameter(s): email",
        "The batch cannot exceed 500 rows",
        "body failed validation: body.children[0].paragraph should be defined, instead was `undefined`.",
        'syntax error at or near "FORM"',
        'Database error: near "FORM": syntax error',
        "SQL compilation error: error line 1 at position 7 invalid identifier 'TOTAL'",
        'column "o.id" must appear in the GROUP BY clause or be used in an aggregate function',
        "operator does not exist: text = integer",
        "timeout must be a positive number",
        "Cannot specify both head and tail parameters simultaneously",
        "EISDIR: illegal operation on a directory, read",
        "missing required parameter: owner",
        "time data '3 May' does not match format '%Y-%m-%d'",
        "invalid literal for int() with base 10: 'ten'",
        "search() got an unexpected keyword argument 'q'",
        "PUT https://api.example.com/repos/a/b/contents/c: 422 Invalid request.",
        "Invalid timezone: 'No time zone found with key Mars/Base'",
        "Start row 900 exceeds worksheet bounds (max row: 12)",
        "Passed function is not well-serializable!",
        "Unable to parse range: Totals!A1",
        "Error: The date cannot be earlier than today.",
        "Either id or name is needed",
        "参数错误",
        "Parámetro inválido",
    ],
    "conflict": [
        "POST https://api.example.com/repos/a/b/git/refs: 422 Reference already exists []",
        'duplicate key value violates unique constraint "users_pkey"',
        "UNIQUE constraint failed: users.email",
        "EEXIST: file already exists, mkdir '/data/in'",
        "PUT https://api.example.com/repos/a/b/pulls/3/merge: 405 Pull Request is not mergeable []",
        "Can't edit block that is archived. You must unarchive the block before editing.",
        "HTTP 409",
        "Cannot cancel an order that has already shipped",
        "Browser is already in use for /tmp/profile, use --isolated",
        'Error: Tool "browser_click" does not handle the modal state.',
        "用户已存在",
    ],
    "rate_limited": [
        "GET https://api.example.com/search: 403 API rate limit exceeded for user ID 1.",
        "Too Many Requests. Rate limited. Try after a while.",
        "Quota exceeded for quota metric 'Read requests'",
        "Error: 429",
        "An error occurred (ThrottlingException) when calling the Query operation",
        "Your account has run out of searches.",
        "请求过于频繁",
    ],
    "timeout": [
        "MCP error -32001: Request timed out",
        "TimeoutError: locator.click: Timeout 5000ms exceeded.\nCall log:\n  - element is not found",
        "HTTPSConnectionPool(host='example.com', port=443): Read timed out. (read timeout=10)",
        "context deadline exceeded",
        "canceling statement due to statement timeout",
        "timeout of 30000ms exceeded",
        "page.goto: net::ERR_TIMED_OUT at https://example.com",
        "Zeitüberschreitung der Anfrage",
    ],
    "upstream": [
        "connect ECONNREFUSED 127.0.0.1:5432",
        "getaddrinfo ENOTFOUND api.example.com",
        "Server error '503 Service Unavailable' for url 'https://example.com/missing'",
        "page.goto: net::ERR_NAME_NOT_RESOLVED at https://example.com",
        "All connection attempts failed",
        "dial tcp 10.0.0.3:443: connect: no route to host",
        "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed",
        "Expecting value: line 1 column 1 (char 0)",
        "Unexpected token '<', \"<!DOCTYPE \"... is not valid JSON",
        "The warehouse did not respond",
        "API error: 500",
        "Сбой соединения",
    ],
    "bug": [
        "'NoneType' object has no attribute 'get'",
        "Cannot read properties of undefined (reading 'id')",
        "Error executing tool report: 'total'",
        "Error executing tool report: name 'rows' is not defined",
        "Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n    check(timeout)\nKeyError: 'total'",
        "runtime error: invalid memory address or nil pointer dereference",
        "Object of type datetime is not JSON serializable",
        "Internal server error",
        "bash: pandoc: command not found",
        "java.lang.ClassNotFoundException: org.postgresql.Driver",
        "runtime error: index out of range [3] with length 2",
        "undefined method `up' for nil:NilClass",
        "Cannot convert undefined or null to object",
        "asyncio.run() cannot be called from a running event loop",
        "[Errno 24] Too many open files",
        "spawn ffmpeg ENOENT",
        "Failed to launch the browser process!",
        "'<' not supported between instances of 'str' and 'int'",
    ],
    "unknown": ["it broke", "Failed to retrieve the data", "", "Found 404 rows, then stopped"],
}


def failure(talk, text, /, **arguments):
    talk.call("work", **arguments).fails(text)
    return talk.events.ends()[-1]


@pytest.mark.parametrize(("cause", "text"), [(cause, text) for cause, texts in MESSAGES.items() for text in texts])
def test_a_message_gives_its_cause(talk, cause, text):
    assert failure(talk, text)["cause"] == cause


@pytest.mark.parametrize(
    ("text", "arguments", "blame"),
    [
        ("Access denied - path outside allowed directories: /etc/hosts", {"path": "/etc/hosts"}, "caller"),
        ("EACCES: permission denied, open '/data/a'", {"path": "/data/a"}, "caller"),
        ("EACCES: permission denied, open '/var/cache/app'", {"query": "tea"}, "server"),
        ("The API key has expired", {"query": "tea"}, "server"),
        ("HTTP 403", {"url": "https://example.com/private"}, "caller"),
        ("HTTP 403", {"query": "tea"}, "server"),
        ("The path is not within the workspace", {"path": "../a"}, "caller"),
        ("NameError: name 'x' is not defined", {"code": "print(x)"}, "caller"),
        ("NameError: name 'x' is not defined", {"query": "tea"}, "server"),
        ("no such table: ordrs", {"sql": "select * from ordrs"}, "caller"),
        ("no such table: project", {"title": "A note"}, "server"),
        ("[Errno 2] No such file or directory: '/etc/app/settings.ini'", {"query": "tea"}, "server"),
        ("Order not found", {"id": 7}, "caller"),
        ("Too many requests", {"id": 7}, "server"),
        ("it broke", {"id": 7}, "server"),
    ],
)
def test_the_caller_is_blamed_only_where_other_arguments_would_have_worked(talk, text, arguments, blame):
    assert failure(talk, text, **arguments)["blame"] == blame


@pytest.mark.parametrize(
    ("text", "cause", "blame"),
    [
        ("Error executing tool check_permission", "unknown", "server"),
        ("Error executing tool set_timeout: no such job", "not_found", "caller"),
        ("An unexpected error occurred", "unknown", "server"),
        ("bash: tea: command not found", "not_found", "caller"),
        ("open /etc/app/config.yaml: no such file or directory", "not_found", "server"),
        ("Certificate not found", "not_found", "caller"),
        ("Invalid value for timeout", "bad_request", "caller"),
        ("GITHUB_TOKEN is required", "denied", "server"),
        ("The security token included in the request is invalid.", "denied", "server"),
        ("attempt to write a readonly database", "denied", "server"),
        ('(2003, "Can\'t connect to MySQL server")', "upstream", "server"),
        ("No such host is known.", "upstream", "server"),
        ("invalid character '<' looking for beginning of value", "upstream", "server"),
        ("connection already closed", "upstream", "server"),
    ],
)
def test_words_that_only_resemble_another_cause_do_not_give_it(talk, text, cause, blame):
    end = failure(talk, text, query="tea")

    assert (end["cause"], end["blame"]) == (cause, blame)


def test_a_value_does_not_decide_the_cause(talk):
    assert failure(talk, "No article named rate limit timeout", title="rate limit timeout")["cause"] == "not_found"


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [
        ("TimeoutError", "", "timeout"),
        ("ConnectionError", "user not found", "upstream"),
        ("AttributeError", "invalid", "bug"),
        ("KeyError", "'total'", "bug"),
        ("KeyError", "'no such order'", "not_found"),
        ("ValueError", "quantity must be positive", "bad_request"),
        ("OrderNotFound", "7", "not_found"),
        ("WarehouseUnavailable", "", "upstream"),
    ],
)
def test_an_exceptions_class_comes_before_its_words(talk, name, message, cause):
    call = talk.call("work")
    talk.session.open_calls[0].raised = Raised(name, message)
    call.fails("Error executing tool work")

    assert talk.events.ends().values("error_type", "cause") == [(name, cause)]


def test_the_schema_comes_before_the_words(talk):
    talk.lists(tool("work", properties={"region": {"enum": ["EU"]}}))

    assert failure(talk, "INTERNAL_ERROR", region="Europe")["cause"] == "bad_request"


def test_an_outage_behind_a_lenient_server_is_not_blamed_on_the_caller(talk):
    talk.lists(tool("work", properties={"limit": {"type": "integer"}}))

    assert failure(talk, "HTTP 503", limit="5")["blame"] == "server"
    assert failure(talk, "timeout is not a valid number", limit="5")["error_type"] == "invalid_arguments"


def test_a_call_lost_with_its_server_is_the_servers_failure(talk):
    talk.call("work")
    talk.die()

    assert talk.events.ends().values("cause", "blame") == [("bug", "server")]


@pytest.mark.parametrize(
    ("method", "code", "text", "verdict"),
    [
        ("resources/read", -32002, "nope", ("not_found", "caller")),
        ("resources/read", -32602, "Unknown resource: shop://a", ("not_found", "caller")),
        ("resources/read", -32603, "connection refused", ("upstream", "server")),
        ("resources/read", 0, "it broke", ("unknown", "server")),
        ("prompts/get", -32603, "Missing required arguments: {'topic'}", ("bad_request", "caller")),
    ],
)
def test_other_requests_fail_with_a_cause_too(talk, method, code, text, verdict):
    talk.ask(method, {"uri": "shop://a"}).error(code, text)
    talk.ask(method, {"uri": "shop://b"}).error(code, text.replace("//a", "//b"))

    first, second = talk.events.where(event="rpc")
    assert (first["cause"], first["blame"]) == verdict
    assert first["error_group"] == second["error_group"]


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("No customer named {}", ["Amy Wu", "bob", "Zoë", 7]),
        ("ENOENT: no such file or directory, open '{}'", ["/a/b.txt", "notes", "C:\\My Files\\x.doc"]),
        ("File not found: /srv/root/{}", ["a.txt", "deep/er/b"]),
        ('{{"error": "Order {} not found", "request_id": "r{}"}}', [1, 20411]),
        ("找不到用户{}", ["张三", "李小龙"]),
        ("Element {} not found. Available: [{}]", ["search", "go_button"]),
    ],
)
def test_messages_that_differ_only_in_their_values_share_a_group(talk, form, values):
    assert len({failure(talk, form.format(value, value), it=value)["error_group"] for value in values}) == 1


def test_values_that_the_call_never_sent_do_not_split_a_group(talk):
    texts = ["Seat 4A is locked by Amy until 10:03 (req_8f3a)", "Seat 12C is locked by Noor until 9:00 (req_77b1)"]

    assert len({failure(talk, text)["error_group"] for text in texts}) == 1


def test_other_words_statuses_rules_and_tools_make_other_groups(talk):
    talk.lists(tool("work", properties={"q": {"type": "string"}, "order": {"enum": ["new"]}}), tool("other"))
    for text in ("Sheet 'a' not found", "Workbook 'a' not found", "HTTP 502", "HTTP 503", '{"error": "disk on fire"}'):
        failure(talk, text)
    failure(talk, '{"error": "out of paper"}')
    failure(talk, "q must be a string", q=1)
    failure(talk, "order must be one of the allowed values", order="old")
    talk.call("other").fails("HTTP 502")

    assert len(set(talk.events.ends().values("error_group"))) == 9
