"""Traffic that gives every panel something to count."""

import time

from mcpsight import events
from stack.traffic import a_month_of_everything

LONG_CHAIN = "10c910c910c910c9"
HOSTILE = '<img src=x onerror="document.title=1"> [a](https://example.org) ${__from}'
_WORDY = {"error_type": "DeprecationWarning", "error_message": "A long text,\nof many lines. " * 15}


def an_incident():
    """It goes on for a while past `traffic.now`, so that a slow browser sees the same figures."""
    traffic = a_month_of_everything(int(time.time()) - 300)
    _a_tool_fails_in_a_long_chain(traffic)
    _requests(traffic)
    _heartbeats(traffic)
    traffic.finding(500, "shop", "large_reply", "warning", tool_name="query_db")
    traffic.calls(8, "shop", "query_db", failures=1, ago=9000)
    traffic.calls(3, "post", "ship", failures=3, cause="upstream", blame="server")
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
        ago, ids = 330 - step / 5, {"chain_id": LONG_CHAIN, "step": step, "span_id": traffic.new_id()}
        if step % 15:
            traffic.call(ago, "pay", "read", ids=ids)
            if step % 15 > 10 and 1500 < step < 2400:
                traffic.add(events.LogEvent, ago, "pay", level="warning", logger="pay", **_WORDY | ids)
        elif step // 15 % 10 in (0, 3, 6):
            raised = {"level": "error", "logger": "pay", "error_type": "ConnectionError", "error_message": "no gateway"}
            traffic.add(events.LogEvent, ago + 0.01, "pay", tool_name="charge", **raised | ids)
            traffic.call(ago, "pay", "charge", "tool_error", 100.0, ids, error_message="Error executing", **failure)
        else:
            traffic.call(ago, "pay", "charge", ms=100.0, ids=ids)


def _requests(traffic):
    def request(ago, method, **failure):
        ending = {"outcome": "protocol_error" if failure else "ok", "is_error": bool(failure)}
        traffic.add(
            events.RpcEvent, ago, "docs", method=method, request_id="1", **{"sender": "client"} | ending | failure
        )

    for n in range(80):
        timeout = {"error_type": "protocol_error", "error_message": "Timed out", "cause": "timeout", "blame": "server"}
        request(600 - 10 * n, "resources/read", **(timeout if n % 2 else {}))
    request(4000, "prompts/get")
    request(4000, "prompts/get", error_type="protocol_error")
    request(90, "tools/call", error_type=events.AUTH_REJECTED, cause="denied", blame="server")
    # None of these is a failure of the server's users.
    request(80, "server/discover", error_type="protocol_error", error_code=-32602)
    request(80, "prompts/list", error_type="protocol_error", error_code=-32601)
    request(80, "tools/call", error_type="tool_error", source="replay")
    request(80, "roots/list", error_type="protocol_error", sender="server")


def _heartbeats(traffic):
    for server, last, phase in (("alive", -290, "alive"), ("silent", 900, "alive"), ("stopped", 900, "stopped")):
        about = {"instance": server, "interval_s": 30, "tap": "proxy"}
        for ago in range(last + 300, last, -30):
            traffic.add(events.HeartbeatEvent, ago, server, phase="alive", **about)
        traffic.add(events.HeartbeatEvent, last, server, phase=phase, **about)
