"""Writes a home of made-up recordings: .venv/bin/python scripts/made_up_month.py HOME [CALLS]

It has much of all that a reader must sort out: releases, tool lists, short sessions, agents that use several servers,
users, tenants, tags, error groups, wrong arguments, retries, logged exceptions, slow places, findings, failed reads,
heartbeats, outages and gaps. It ends now.
"""

import math
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from mcpsight import events
from mcpsight.events import CallEvent, Event, FindingEvent, Moment, ToolEntry

DAY = 86400
SERVERS, TOOLS, ERRORS_OF_A_TOOL, RELEASES = 12, 25, 6, 10
USERS, TENANTS = 10_000, 200
_CLIENTS = ("claude-code", "cursor", "codex", "vscode")
_SLOW_PLACES = (("httpx", "billing:fetch_rate:52"), ("sqlite3", "orders:save:17"))
_USE = list(accumulate(1 / rank for rank in range(1, TOOLS + 1)))
_SHAPES = [{"query": "string"}, {"query": "string", "limit": "integer"}, {"path": "string", "depth": "integer"}]
_CAUSES = ("upstream", "not_found", "bad_request", "bug", "timeout", "denied")
_CALLS_OF_A_SESSION = 26
_ALWAYS_ON_SERVERS = 4


class _Session:
    def __init__(self, chance: random.Random, now: float, release: int, agent: str) -> None:
        self.chance, self.now, self.release, self.agent = chance, now, release, agent
        self.number, self.id = chance.randrange(SERVERS), self._id(16)
        self.version = f"1.{release}.0"
        user = int(USERS * chance.random() ** 2)
        tags = {"env": "staging" if user % 10 == 9 else "prod", "region": ("eu", "us", "ap")[user % 3]}
        self.caller = {"user": f"user_{user}", "tenant": f"tenant_{user % TENANTS}", "tags": tags}
        self.caller["client"] = _CLIENTS[user % len(_CLIENTS)]

    def _id(self, digits: int) -> str:
        return self.chance.randbytes(digits // 2).hex()

    def _event(self, kind: type[Event], **fields: Any) -> tuple[float, Event]:
        return self.now, kind(1, Moment(self.now, 0).timestamp, f"server_{self.number}", self.id, **fields)

    def events(self) -> Iterator[tuple[float, Event]]:
        chance, about = self.chance, {"transport": "stdio", "tap": "wrap", "agent_id": self.agent}
        yield self._event(events.SessionEvent, phase="start", **about)
        # Every third server tells no version, so only its tool lists tell its releases apart.
        self.version = self.version if self.number % 3 else None
        identity = {"client": self.caller["client"], "server_version": self.version}
        yield self._event(events.SessionEvent, phase="identity", **identity, **about)
        if chance.random() < 0.2:
            hashes = [f"{self.release // (1 + n % 4):08x}{n:08x}" for n in range(TOOLS)]
            tools = [ToolEntry(f"tool_{n}", each, each, "0" * 16, 300 + 40 * n) for n, each in enumerate(hashes)]
            yield self._event(events.ToolsEvent, list_hash=hashes[0], tool_count=TOOLS, part=1, parts=1, tools=tools)
        if chance.random() < 0.02:
            yield self._event(FindingEvent, anomaly="drift", severity="warning", summary="1 tool changed")
        for _ in range(chance.randint(1, 7)):
            yield from self._chain()
            self.now += chance.uniform(31, 200)
        if chance.random() < 0.1:
            read = {"method": "resources/read", "sender": "client", "request_id": "0", "error_type": "protocol_error"}
            read |= self.caller
            yield self._event(events.RpcEvent, outcome="protocol_error", is_error=True, cause="not_found", **read)
        if chance.random() < 0.001:
            yield self._event(events.GapEvent, dropped=chance.randint(1, 99), reason="overload")
        yield self._event(events.SessionEvent, phase="end", **about)

    def _chain(self) -> Iterator[tuple[float, Event]]:
        chance, trace, failed = self.chance, self._id(32), None
        for step, tool in enumerate(chance.choices(range(TOOLS), cum_weights=_USE, k=chance.randint(1, 12)), 1):
            is_retry = failed is not None and chance.random() < 0.6
            tool = failed if is_retry else tool
            ids = {"tool_name": f"tool_{tool}", "request_id": str(step), "trace_id": trace, "span_id": self._id(16)}
            ids |= {"chain_id": trace[:16], "step": step, "agent_id": self.agent}
            call = ids | {"args_hash": self._id(32), "args_shape": _SHAPES[(tool + step // 9) % len(_SHAPES)]}
            call |= self.caller
            yield self._event(CallEvent, direction="request", **call)
            if chance.random() < 0.00002:  # Its recorder was killed.
                return
            # The last release makes one tool slow.
            took = round(chance.lognormvariate(2 + tool % 5 + 2 * (tool == 1 and self.release == RELEASES - 1), 0.8), 3)
            self.now += took / 1000
            call |= {"duration_ms": took, "content_length": int(chance.lognormvariate(7, 1.2))}
            call |= {"server_version": self.version, "changed_arguments": ["query"] if is_retry else []}
            if took >= 1000:
                call["slow_in"], call["slow_at"] = _SLOW_PLACES[chance.random() < 0.2]
            failed = tool if chance.random() < 0.03 else None
            if failed is None:
                yield self._event(CallEvent, direction="response", outcome="ok", is_error=False, **call)
            else:
                yield from self._failure(tool, ids, call)
            self.now += chance.uniform(0.3, 3)

    def _failure(self, tool: int, ids: dict[str, Any], call: dict[str, Any]) -> Iterator[tuple[float, Event]]:
        kind = min(self.chance.randrange(ERRORS_OF_A_TOOL) for _ in range(2))
        cause = _CAUSES[kind]
        why = {"error_type": "tool_error", "error_message": f"Request {self._id(8)} failed: {cause}", "cause": cause}
        why |= {"blame": "caller" if kind in (1, 2) else "server", "error_group": f"{self.number:04}{tool:04}{kind:04}"}
        if cause == "bad_request":
            why |= {"error_type": "invalid_arguments", "invalid_fields": {"query": "required, but missing"}}
        if cause == "bug":
            log = {"level": "error", "logger": "shop", "error_type": "KeyError", "error_message": "'warehouse'"}
            why |= {"raised_at": "stock:lookup:41", "stack": [f"tools:tool_{tool}:12", "stock:lookup:41"]}
            yield self._event(events.LogEvent, **log, **ids)
        yield self._event(CallEvent, direction="error", outcome="tool_error", is_error=True, **why, **call)
        if self.chance.random() < 0.1:
            anomaly = self.chance.choice(["loop", "hung_call", "large_reply"])
            about = ids | self.caller
            yield self._event(FindingEvent, anomaly=anomaly, severity="warning", summary=f"A {anomaly}", **about)


def _heartbeats(server: int, first: float, last: float, end: float) -> Iterator[tuple[float, Event]]:
    """Of a server behind a proxy, which is restarted at midnight. It is down for ten minutes once a week."""
    for beat in range(math.ceil(first / 30), math.ceil(last / 30)):
        now, down_for = beat * 30, (beat * 30 - end + (server + 1) * DAY) % (7 * DAY)
        fields = {"instance": f"{server:04}{now // DAY:08}", "interval_s": 30, "tap": "proxy", "phase": "alive"}
        if down_for < 600:
            fields |= {"phase": "failing", "reason": "unreachable", "duration_ms": round(down_for * 1000)}
        yield now, events.HeartbeatEvent(1, Moment(now, 0).timestamp, f"server_{server}", **fields)


def _write_day(logs: Path, end: float, days: float, calls: int, midnight: float) -> None:
    """A session that would cross midnight, or the end, is cut off there, at times in the middle of a call."""
    chance, found = random.Random(f"{calls} {(end - midnight) // DAY}"), []
    first, last = max(midnight, end - days * DAY), min(midnight + DAY, end)
    agents = [chance.randbytes(6).hex() for _ in range(1 + calls // days // 100)]
    for _ in range(round(calls * (last - first) / (days * DAY) / _CALLS_OF_A_SESSION + chance.uniform(-0.5, 0.5))):
        share = chance.random()
        start = first + share * (last - first)
        release = RELEASES - 1 - int((end - start) / (days * DAY) * RELEASES)
        session = _Session(chance, start, release, agents[int(share * len(agents))])
        found += (entry for entry in session.events() if entry[0] < last)
    for server in range(min(_ALWAYS_ON_SERVERS, calls // 500_000)):
        found += _heartbeats(server, first, last, end)
    if found:
        _append(logs, midnight, found)


def _append(logs: Path, day: float, found: list[tuple[float, Event]]) -> None:
    with (logs / time.strftime("tools_%Y%m%d.jsonl", time.gmtime(day))).open("ab") as file:
        file.write(msgspec.json.Encoder().encode_lines([event for _, event in sorted(found, key=itemgetter(0))]))


def add_a_session(home: Path) -> None:
    """It begins now."""
    now = time.time()
    _append(home / "logs", now, list(_Session(random.Random(now), now, RELEASES - 1, "0" * 12).events()))


def write(home: Path, calls: int, days: float = 30, *, newest_files: int | None = None) -> None:
    """About so many calls, over so many days. With `newest_files`, the older daily files are left out."""
    (home / "logs").mkdir(parents=True)
    end = time.time()
    midnights = [(end // DAY - ago) * DAY for ago in range(math.ceil(days) + 1)][:newest_files]
    with ProcessPoolExecutor() as workers:
        list(workers.map(partial(_write_day, home / "logs", end, days, calls), midnights))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3_000_000)
