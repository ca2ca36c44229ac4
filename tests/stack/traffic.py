"""Known traffic, written with the recorder's own event types."""

import json
import random
import time
from datetime import datetime

from mcpsight import events
from mcpsight.events import ERROR_OUTCOMES, Moment

DAY = 86400
ODD_SERVER = 'bü "q" \\ (a|b) <!channel> $x'
CHAIN, TRACE, AGENT = "c0ffee00c0ffee00", "ab" * 16, "a9e47a9e47a9e470"


class Traffic:
    def __init__(self, now=None):
        self.now = now or int(time.time())
        self.events = []
        self._unwritten = []
        self._random = random.Random(1)

    def new_id(self):
        return f"{self._random.getrandbits(64):016x}"

    def add(self, kind, ago, server, **fields):
        # Never on a whole second, where it would lie on the edge of a query's step.
        stamp = Moment(self.now - ago + 0.25 + len(self.events) % 100_000 / 1e6, 0).timestamp
        line = events.to_line(kind(**{"v": 1, "timestamp": stamp, "server": server, "session_id": "5e55"} | fields))
        self.events.append(readable(line))
        self._unwritten.append((stamp[:10].replace("-", ""), line))

    def call(self, ago, server, tool, outcome="ok", ms=20.0, ids=None, **end):
        """A call that ended `ago` seconds before now."""
        ids = {"chain_id": self.new_id(), "step": 1, "span_id": self.new_id(), "request_id": "1"} | (ids or {})
        failed = outcome in ERROR_OUTCOMES
        if failed:
            end = {"error_type": outcome, "error_message": 'no "such" table\n\x1b[31m'} | end
        self.add(events.CallEvent, ago + 1, server, tool_name=tool, direction="request", **ids)
        self.add(
            events.CallEvent,
            ago,
            server,
            tool_name=tool,
            direction="error" if failed else "response",
            outcome=outcome,
            is_error=failed,
            duration_ms=ms,
            content_length=self._random.randrange(50, 5000),
            **ids | end,
        )

    def calls(self, count, server, tool, failures=0, ms=20.0, ago=200, **end):
        for n in range(count):
            outcome = "tool_error" if n < failures else "ok"
            self.call(ago - n % 150, server, tool, outcome, round(ms + self._random.random() * ms / 10, 3), **end)

    def finding(self, ago, server, anomaly, severity, **fields):
        fields = {"anomaly": anomaly, "severity": severity, "summary": f"A {anomaly}."} | fields
        self.add(events.FindingEvent, ago, server, **fields)

    def raw(self, line, ago=0):
        self._unwritten.append((time.strftime("%Y%m%d", time.gmtime(self.now - ago)), line))

    @property
    def lines(self):
        """Those that `write` has not yet written."""
        return [line for _, line in self._unwritten]

    def write(self, folder):
        days = {}
        for day, line in self._unwritten:
            days.setdefault(day, []).append(line)
        for day, lines in days.items():
            with (folder / f"tools_{day}.jsonl").open("ab") as file:
                file.write(b"".join(lines))
        self._unwritten = []
        return self


def readable(line):
    """An event, with its time as a number and the `tool_name` that Loki should give it."""
    event = json.loads(line)
    event["at"] = datetime.fromisoformat(event["timestamp"]).timestamp()
    if "tool_label" in event:
        event["tool_name"] = event["tool_label"]
    return event


def recorded(folder):
    return [readable(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_bytes().splitlines()]


def ended(event):
    return event.get("direction") in ("response", "error")


def a_month_of_everything(now=None):
    traffic = Traffic(now)
    _backfill(traffic)
    _sessions(traffic)
    _calls_for_the_alerts(traffic)
    _findings(traffic)
    _one_task(traffic)
    return traffic


def _backfill(traffic):
    for day in range(25, 0, -1):
        for n in range(200):
            traffic.call(day * DAY + n + 500, "archive", f"tool_{n}", ms=float(n + day))
            traffic.call(day * DAY + n, "archive", f"tool_{n}", "tool_error", ms=n * 37.5 + day / 100)


def _sessions(traffic):
    for n in range(2000):
        ago, session = 3000 - n, {"session_id": traffic.new_id()}
        identity = {"client": f"client {n % 3}", "protocol": ("2025-06-18", "2025-11-25")[n % 7 == 0]}
        for phase, known in (("start", {}), ("identity", identity), ("end", identity)):
            traffic.add(
                events.SessionEvent, ago, "fleet", phase=phase, transport="stdio", tap="wrap", **session | known
            )
        traffic.call(ago, "fleet", "status", ms=5 + n / 10, ids=session)


def _calls_for_the_alerts(traffic):
    traffic.calls(40, "shop", "query_db", failures=10)
    traffic.raw(b'{"v":1,"timestamp":"2026-01-01T00:00:00.0","event":"call","direction":"error","tool_na\n', 100)
    traffic.calls(40, "shop", "search_docs", failures=1)
    traffic.calls(20, "shop", "at_the_limit", failures=2)
    traffic.calls(9, "shop", "rarely_used", failures=9, ms=9000)
    traffic.calls(30, "shop", "recovered", failures=30, ms=9000, ago=900)
    traffic.calls(12, "shop", "export", ms=7000)
    traffic.calls(12, "shop", "ask_user", ms=400_000, waited=True)
    traffic.calls(10, ODD_SERVER, "query_db", failures=5, ms=6000)
    traffic.calls(3, "shop", "<!channel>", failures=3, ids={"tool_label": "_other"})
    for outcome in ("cancelled", "abandoned", "transport_error"):
        traffic.call(1200, "shop", "query_db", outcome)
    for broken in ({"sql": "required"}, {"sql": "required"}, {"sql": "type", "limit": "maximum"}):
        invalid = {"error_type": "invalid_arguments", "error_code": -32602, "invalid_fields": broken}
        traffic.call(1300, "shop", "query_db", "protocol_error", **invalid)
    # Slow and failed, but no call.
    rpc = {"method": "resources/read", "sender": "client", "request_id": "9", "outcome": "protocol_error"}
    traffic.add(events.RpcEvent, 100, "shop", is_error=True, duration_ms=99_000.0, **rpc)


def _findings(traffic):
    traffic.finding(4000, "shop", "crash", "critical")
    for anomaly in ("loop", "hung_call", "hung_call_resolved", "drift", "violation"):
        traffic.finding(60, "quiet", anomaly, "info", tool_name="poll", duration_ms=16_000.0)
    for _ in range(2):
        traffic.finding(60, "shop", "loop", "warning", tool_name="query_db", count=3)
    traffic.finding(90, "shop", "hung_call", "warning", tool_name="export", span_id="01")
    traffic.finding(50, "shop", "hung_call_resolved", "warning", tool_name="export", span_id="01")
    traffic.finding(50, "shop", "hung_call_resolved", "warning", tool_name="export", span_id="02")
    change = events.ToolChange("query_db", "description", "Reads.", "<img src=x> Reads secrets.")
    traffic.finding(70, "shop", "drift", "warning", added=["a"], removed=["b"], changes=[change])
    traffic.finding(70, ODD_SERVER, "violation", "warning", rule="stdout")
    traffic.finding(40, ODD_SERVER, "crash", "critical", exit_code=3, error_message="KeyError: x")
    traffic.add(events.GapEvent, 30, "shop", dropped=7, reason="queue_full")
    traffic.add(events.GapEvent, 20, "shop", dropped=5, reason="write_failed")
    traffic.add(events.GapEvent, 2000, "fleet", dropped=100, reason="queue_full")


def _one_task(traffic):
    """One agent and trace, across two servers. CHAIN is the part on the first."""
    task = {"agent_id": AGENT, "trace_id": TRACE}
    first, second = (task | {"chain_id": CHAIN, "step": step, "span_id": f"5{step}"} for step in (1, 2))
    traffic.call(2500, "files", "read", ms=12.5, ids=first)
    traffic.call(2490, "git", "diff", ids=task)
    traffic.add(events.LogEvent, 2482, "files", level="ERROR", logger="x", message="disk\nfull", **second)
    traffic.call(2480, "files", "write", "tool_error", ids=second, error_type="OSError", error_message="\x1b[2J")
    traffic.finding(2470, "files", "loop", "warning", tool_name="write", **second)
    guess = {"tool_name": "write", "anomaly": "loop", "summary": "No space.", "model": "small"}
    traffic.add(events.DiagnosisEvent, 2460, "files", **guess | second)
