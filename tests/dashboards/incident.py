"""Traffic that gives every panel something to count."""

import time

from mcpsight import events
from mcpsight.stack.prometheus import RemoteSample, labelled
from stack.traffic import DAY, a_month_of_everything

LONG_CHAIN = "10c910c910c910c9"
HOSTILE = '<img src=x onerror="document.title=1"> [a](https://example.org) ${__from}'
ODD_USER = 'CORP\\zoë `}} "a+b" <b>'
TRACE_URL = "https://traces.example.org/t?id={trace_id}&from=mcp"
_MONTHS_CALLS = [(999, "read", ""), (1, "read", "server")]
_MONTHS_CALLS += [(90, "charge", ""), (4, "charge", "server"), (6, "charge", "caller")]
_WORDY = {"error_type": "DeprecationWarning", "error_message": "A long text,\nof many lines. " * 15}


def an_incident():
    """It goes on for a while past `traffic.now`, so that a slow browser sees the same figures."""
    traffic = a_month_of_everything(int(time.time()) - 300)
    _a_tool_fails_in_a_long_chain(traffic)
    _requests(traffic)
    _heartbeats(traffic)
    _slow_calls(traffic)
    _an_upgrade(traffic)
    traffic.finding(500, "shop", "large_reply", "warning", tool_name="query_db")
    traffic.calls(8, "shop", "query_db", failures=1, ago=9000)
    traffic.calls(3, "post", "ship", failures=3, cause="upstream", blame="server", user="ann")
    mistake = {"cause": "not_found", "blame": "caller", "error_group": "404", "error_message": HOSTILE}
    for ago in (100, 600, 80_000):
        traffic.call(ago, "pay", "find", "unflagged_error", raised_at="pay:find:7", **mistake)
    return traffic


def _a_tool_fails_in_a_long_chain(traffic):
    """`charge` is called every 3 s. From 330 s ago, it is every 15th of 3,000 steps, and 3 in 10 fail."""
    for ago in range(3600, 330, -3):
        traffic.call(ago, "pay", "charge", ms=100.0)
    failure = {"cause": "upstream", "blame": "server", "error_group": "503"}
    for step in range(1, 3001):
        user = step // 15 % 7
        who = {"user": f"user {user}" if user else ODD_USER, "tenant": f"tenant {user % 2}", "tags": {"env": "prod"}}
        ago, ids = 330 - step / 5, {"chain_id": LONG_CHAIN, "step": step, "span_id": traffic.new_id()}
        if step % 15:
            traffic.call(ago, "pay", "read", ids=ids)
            if step % 15 > 10 and 1500 < step < 2400:
                traffic.add(events.LogEvent, ago, "pay", level="warning", logger="pay", **_WORDY | ids)
        elif step // 15 % 10 in (0, 3, 6):
            raised = {"level": "error", "logger": "pay", "error_type": "ConnectionError", "error_message": "no gateway"}
            traffic.add(events.LogEvent, ago + 0.01, "pay", tool_name="charge", **raised | ids)
            traffic.call(
                ago, "pay", "charge", "tool_error", 100.0, ids, error_message="Error executing", **failure | who
            )
        else:
            traffic.call(ago, "pay", "charge", ms=100.0, ids=ids, **who)


def _slow_calls(traffic):
    """Three in four wait for an upstream. Another tool blocks the loop, twice."""
    for n in range(12):
        place = {"slow_at": "fx:rate:52", "slow_in": "httpx"} if n % 4 else {"slow_at": "fx:total:9"}
        traffic.call(900 - n, "fx", "convert", ms=6000.0, **place)
    for ago in (800, 700):
        where = {"tool_name": "resize", "slow_at": "images:resize:7", "duration_ms": 1500.0}
        traffic.finding(ago, "fx", "blocked_loop", "warning", **where)


def _an_upgrade(traffic):
    """One error gets a longer group, and another tool's first error comes."""
    for ago, tool, group in ((7200, "same", "0" * 8), (600, "same", "1" * 12), (600, "other", "2" * 12)):
        traffic.call(ago, "upgraded", tool, "invalid_result", cause="bug", blame="server", error_group=group)


def verdicts(now):
    """The gauges of an evaluator that saw `pay` down twice, the second time until now, and the audit's sums."""

    def sample(name, ago, value, **labels):
        return RemoteSample(labelled(__name__=name, **labels), (now - ago) * 1000, value)

    down = {"rule": "server_down", "server": "pay", "summary": "It cannot be reached."}
    yield sample("mcpsight_alert", 3 * DAY + 60, 600, at="1", **down)
    yield sample("mcpsight_alert", 3 * DAY, 0, at="1", **down)
    yield sample("mcpsight_alert", 1, 120, at="2", **down)
    yield sample("mcpsight_alert", 1, 0.3, rule="error_rate", server="fx", tool_name="convert", summary=HOSTILE)
    yield sample("mcpsight_alert", 1, 0, rule="error_rate", server="fx", tool_name="recovered", summary="Over.")
    yield sample("mcpsight_evaluator_judged_timestamp_seconds", 1, now + 120)
    yield sample("mcpsight_trace_url", 1, 1, url=TRACE_URL)
    yield sample("mcpsight_slo", 1, 0.99, server="pay")
    yield sample("mcpsight_slo", 1, 0.9, server="pay", tool_name="charge")
    for calls, tool, blame in _MONTHS_CALLS:
        yield sample("mcp_rollup_calls", 20 * DAY, calls, server="pay", tool_name=tool, blame=blame)


def _requests(traffic):
    def request(ago, method, server="docs", **failure):
        ending = {"outcome": "protocol_error" if failure else "ok", "is_error": bool(failure)}
        traffic.add(
            events.RpcEvent, ago, server, method=method, request_id="1", **{"sender": "client"} | ending | failure
        )

    for n in range(80):
        timeout = {"error_type": "protocol_error", "error_message": "Timed out", "cause": "timeout", "blame": "server"}
        request(600 - 10 * n, "resources/read", **(timeout if n % 2 else {}))
    request(100, "prompts/get", "wiki", error_type="protocol_error", cause="not_found", blame="caller")
    request(4000, "prompts/get")
    request(4000, "prompts/get", error_type="protocol_error")
    request(90, "tools/call", error_type=events.AUTH_REJECTED, cause="denied", blame="server")
    # None of these is a failure of the server's users.
    request(80, "server/discover", error_type="protocol_error", error_code=-32602)
    request(80, "prompts/list", error_type="protocol_error", error_code=-32601)
    request(80, "tools/call", error_type="tool_error", source="replay")
    request(80, "roots/list", error_type="protocol_error", sender="server")


def _heartbeats(traffic):
    for server, last, phase in (
        ("alive", -290, "alive"),
        ("silent", 900, "alive"),
        ("stopped", 900, "stopped"),
        ("failing", 20, "failing"),
    ):
        about = {"instance": server, "interval_s": 30, "tap": "proxy"}
        for ago in range(last + 300, last, -30):
            traffic.add(events.HeartbeatEvent, ago, server, phase="alive", **about)
        traffic.add(events.HeartbeatEvent, last, server, phase=phase, **about)
