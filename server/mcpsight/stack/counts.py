"""The lines in the recordings, against the lines in Loki."""

import json
import math
import re
import time
from collections import Counter, OrderedDict
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mcpsight.stack.api import Loki, StackError
from mcpsight.stack.logql import quoted, stream

LOCAL_HOST = "local"
HOUR = 3600
# Identical lines have the same timestamp, so they lie close together.
_RECENT_LINES = 2000


class _Line(msgspec.Struct):
    timestamp: str
    event: Any = None
    direction: Any = None


_decode = msgspec.json.Decoder(_Line).decode


def recordings(logs: Path) -> list[Path]:
    """The files that promtail/config.yaml ships."""
    return sorted(path for path in logs.glob("*/tools_*.jsonl") if path.is_file())


def horizon(retention: float | None) -> int:
    """The time after which Loki has certainly deleted nothing."""
    return (int(time.time() - retention) // HOUR + 2) * HOUR if retention else 0


def _parse(line: bytes) -> _Line:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Promtail also takes a byte-order mark, bad UTF-8 and lone surrogates, though not NaN.
        return msgspec.convert(json.loads(line.decode("utf-8-sig", "replace"), parse_constant=int), _Line)


def _time_and_event(line: bytes) -> tuple[int, str] | None:
    try:
        fields = _parse(line)
        moment = datetime.fromisoformat(fields.timestamp)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    event = fields.event or (fields.direction and "call")
    if moment.tzinfo is None or not isinstance(event, str) or not re.fullmatch(r"[a-z_]{1,32}", event):
        return None
    return math.ceil(moment.timestamp()), event


class Tally:
    """One file's events after `since`. It reads each line once, however often it is brought up to date."""

    def __init__(self, path: Path, since: int) -> None:
        self.path, self.since = path, since
        self.events: Counter[str] = Counter()
        # Loki may keep just one of several identical lines, such as two pings in one microsecond.
        self.repeats: Counter[str] = Counter()
        self.first: int | None = None
        self.last = since
        self.offset = 0
        self._too_new: list[tuple[int, str, bool]] = []
        self._recent: OrderedDict[int, None] = OrderedDict()

    def advance(self, until: int) -> None:
        waiting, self._too_new = self._too_new, []
        for second, event, repeat in waiting:
            self._add(second, event, repeat, until)
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                for line in file:
                    if not line.endswith(b"\n"):  # Promtail also waits for the rest.
                        break
                    self.offset += len(line)
                    if found := _time_and_event(line):
                        self._add(*found, self._seen_before(line), until)
        except OSError as error:
            raise StackError(f"{self.path} cannot be read: {error.strerror}. Check its permissions.") from None

    def _seen_before(self, line: bytes) -> bool:
        key = hash(line)
        seen = key in self._recent
        self._recent[key] = None
        if len(self._recent) > _RECENT_LINES:
            self._recent.popitem(last=False)
        return seen

    def _add(self, second: int, event: str, repeat: bool, until: int) -> None:
        if second > until:
            self._too_new.append((second, event, repeat))
        elif second > self.since:
            self.events[event] += 1
            self.repeats[event] += repeat
            self.first = min(self.first or second, second)
            self.last = max(self.last, second)


class Balance(NamedTuple):
    lines: int = 0
    missing: int = 0
    extra: int = 0

    @property
    def exact(self) -> bool:
        return not self.missing and not self.extra


def balance(tally: Tally, loki: Loki) -> Balance:
    if tally.first is None:
        return Balance()
    selector = stream(f'host="{LOCAL_HOST}"', f"filename={quoted(str(tally.path))}", 'event=~".+"')
    rows = loki.count(selector, "event", tally.first - 1, tally.last)
    stored = Counter({labels["event"]: count for labels, count in rows})
    return Balance(
        lines=tally.events.total(),
        missing=(tally.events - tally.repeats - stored).total(),
        extra=(stored - tally.events).total(),
    )


class CallLog:
    """The balance of every file. A file that was exact and has not grown is seldom asked about again."""

    def __init__(self, logs: Path, loki: Loki) -> None:
        self._logs, self._loki = logs, loki
        self._tallies: dict[Path, Tally] = {}
        self._balances: dict[Path, Balance] = {}

    def balances(self, until: int) -> dict[Path, Balance]:
        since = horizon(self._loki.retention())
        self._tallies = {path: tally for path in recordings(self._logs) if (tally := self._tally(path, since))}
        self._balances = {path: known for path, known in self._balances.items() if path in self._tallies}
        # Each round also asks again about the file that has gone longest without.
        overdue = next(iter(self._balances), None)
        for path, tally in self._tallies.items():
            tally.advance(until)
            known = self._balances.get(path)
            if not known or not known.exact or known.lines != tally.events.total() or path == overdue:
                self._balances.pop(path, None)
                self._balances[path] = balance(tally, self._loki)
        return dict(sorted(self._balances.items()))

    def _tally(self, path: Path, since: int) -> Tally | None:
        try:
            status = path.stat()
        except FileNotFoundError:  # Pruned just now.
            return None
        if status.st_mtime < since:
            return None
        tally = self._tallies.get(path)
        if not tally or status.st_size < tally.offset or (tally.first or math.inf) <= since:
            return Tally(path, since)
        return tally
