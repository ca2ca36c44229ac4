import pytest

from conversation import text_result

ROUND = {"resultType": "input_required", "requestState": "sealed-state"}


def next_round(talk, state="sealed-state", **responses):
    return talk.ask("tools/call", {"name": "refund", "arguments": {}, "requestState": state, **responses})


def start_task(talk):
    talk.call("research").result({"task": {"taskId": "t1", "status": "working"}})


def test_rounds_are_one_call_that_waited(talk):
    talk.call("refund").result(ROUND)
    talk.wait(200)
    for _ in range(3):
        next_round(talk).result(ROUND)
    next_round(talk).returns()

    assert talk.events.where(event="call").values("direction", "waited", "duration_ms", "request_id") == [
        ("request", None, None, "1"),
        ("response", True, 200_000, "1"),
    ]
    assert talk.events.findings() == []


def test_alike_calls_are_told_apart_by_their_state(talk):
    for state in "ab":
        talk.call("refund").result(ROUND | {"requestState": state})
    next_round(talk, "b").fails()
    next_round(talk, "a").returns()

    assert talk.events.ends().values("step", "outcome") == [(2, "tool_error"), (1, "ok")]


def test_a_round_that_is_never_continued_is_abandoned(talk):
    talk.call("refund").result(ROUND)
    talk.wait(3600)

    assert talk.events.outcomes() == [("refund", "abandoned")]


def test_a_task_ends_with_its_result(talk):
    start_task(talk)
    for status in ("working", "working", "working", "completed"):
        talk.wait(20)
        talk.ask("tasks/get", {"taskId": "t1"}).result({"taskId": "t1", "status": status})
    talk.ask("tasks/result", {"taskId": "t1"}).fails()

    assert talk.events.ends().values("outcome", "waited", "duration_ms") == [("tool_error", True, 80_000)]
    assert talk.events.findings() == []


@pytest.mark.parametrize(
    ("state", "outcome"),
    [
        ({"status": "completed", "result": text_result("done")}, "ok"),
        ({"status": "completed", "result": text_result("no", isError=True)}, "tool_error"),
        ({"status": "failed", "error": {"code": -32603, "message": "no"}}, "protocol_error"),
        ({"status": "cancelled"}, "cancelled"),
    ],
)
@pytest.mark.parametrize("pushed", [False, True])
def test_from_2026_on_the_status_carries_the_result(talk, state, outcome, pushed):
    talk.call("research").result({"resultType": "task", "taskId": "t1", "status": "working"})
    if pushed:
        talk.notify("server", "notifications/tasks", taskId="t1", **state)
    else:
        talk.ask("tasks/get", {"taskId": "t1"}).result({"taskId": "t1", **state})

    assert talk.events.outcomes() == [("research", outcome)]


@pytest.mark.parametrize(("status", "outcome"), [("completed", "ok"), ("failed", "tool_error")])
def test_a_finished_task_ends_even_if_nobody_fetches_its_result(talk, status, outcome):
    start_task(talk)
    talk.wait(2)
    talk.notify("server", "notifications/tasks/status", taskId="t1", status=status)
    talk.wait(30)

    assert talk.events.ends().values("outcome", "duration_ms") == [(outcome, 2000)]


def test_a_cancelled_task_is_a_cancelled_call(talk):
    start_task(talk)
    talk.ask("tasks/cancel", {"taskId": "t1"}).result({})

    assert talk.events.outcomes() == [("research", "cancelled")]


@pytest.mark.parametrize("content", [[], [{"type": "text", "text": "Started"}]])
def test_a_task_that_an_older_sdk_announces_in_meta_is_one_call(talk, content):
    key = "modelcontextprotocol.io/task"
    call = talk.ask("tools/call", {"name": "build", "_meta": {key: {"ttl": 60000}}})
    call.result({"content": content, "_meta": {key: {"taskId": "t1", "status": "working"}}})
    talk.ask("tasks/result", {"taskId": "t1"}).error(-32602, "Task not completed yet (current state: working)")
    talk.wait(100)
    talk.notify("server", "notifications/tasks/status", taskId="t1", status="failed")
    talk.ask("tasks/result", {"taskId": "t1"}).fails("connection refused")

    assert talk.events.ends().values("outcome", "cause", "duration_ms") == [("tool_error", "upstream", 100_000)]
