"""What the home already holds, so that a call counts once however often it is seen."""

import re
import zlib
from bisect import bisect_left, insort
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from mcpsight.events import CallEvent, Event, FindingEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.log.files import ReadError, cannot_read, day_of, open_recording, recordings_so_far
from mcpsight.log.lines import read_lines

_DAY = 86400
_DAYS_HELD = 8
_BATCH_BYTES = 2**20
SLACK = 2.0
"""How far two clocks' readings of one moment may differ, in seconds."""

Key = tuple[str | None, ...]


class Sighting(msgspec.Struct, eq=False, gc=False):
    """A recorded call, or another recorded event."""

    time: float
    server: str
    source: str | None
    client_call_id: str | None = None
    start: CallEvent | None = None
    """Of an imported call whose end is not known yet."""
    agent_id: str | None = None
    claimed_by: object = None
    """The file in which it was found. It stands for only one call there."""


@lru_cache(maxsize=4096)
def comparable(tool_name: str | None) -> str:
    """Clients respell a name to suit their model's API."""
    return re.sub(r"[^A-Za-z0-9]", "_", tool_name or "")


def _keys_of(event: Event) -> list[Key]:
    """The surest first."""
    if isinstance(event, CallEvent):
        by_arguments: Key = ("call", comparable(event.tool_name), event.args_hash)
        return [("id", event.client_call_id), by_arguments] if event.client_call_id else [by_arguments]
    if isinstance(event, FindingEvent):
        return [("finding", event.server, event.anomaly)]
    if isinstance(event, RpcEvent):
        return [("rpc", event.server, event.method)]
    if isinstance(event, ToolsEvent):
        return [("tools", event.server, event.list_hash, str(event.part))]
    return [("session", event.server, event.session_id, event.phase)] if isinstance(event, SessionEvent) else []


def _time(sighting: Sighting) -> float:
    return sighting.time


class Recorded:
    def __init__(self, logs: Path, before_reading: Callable[[], None]) -> None:
        self._logs = logs
        self._before_reading = before_reading
        self._days: OrderedDict[int, defaultdict[Key, list[Sighting]]] = OrderedDict()

    def claim(self, event: Event, earliest: float, latest: float, file: object) -> Sighting | None:
        """The sighting of the same thing between these times, if there is one that `file` has not yet claimed."""
        for key in _keys_of(event):
            for sighting in self._between(key, earliest - SLACK, latest + SLACK):
                if sighting.claimed_by is not file and _may_be(sighting, event):
                    sighting.claimed_by = file
                    return sighting
        return None

    def add(self, time: float, event: Event, file: object) -> Sighting:
        return self._add(self._day(int(time // _DAY)), time, event, file)

    def _between(self, key: Key, earliest: float, latest: float) -> Iterator[Sighting]:
        for day in range(int(earliest // _DAY), int(latest // _DAY) + 1):
            found = self._day(day).get(key, ())
            for place in range(bisect_left(found, earliest, key=_time), len(found)):
                if found[place].time > latest:
                    break
                yield found[place]

    def _add(self, day: defaultdict[Key, list[Sighting]], time: float, event: Event, file: object) -> Sighting:
        sighting = Sighting(time, event.server, event.source, claimed_by=file)
        if isinstance(event, CallEvent):
            sighting.client_call_id, sighting.agent_id = event.client_call_id, event.agent_id
        for key in _keys_of(event):
            insort(day[key], sighting, key=_time)
        return sighting

    def _day(self, number: int) -> defaultdict[Key, list[Sighting]]:
        if number not in self._days:
            self._before_reading()
            self._days[number] = self._read(number)
            if len(self._days) > _DAYS_HELD:
                self._days.popitem(last=False)
        self._days.move_to_end(number)
        return self._days[number]

    def _read(self, number: int) -> defaultdict[Key, list[Sighting]]:
        day: defaultdict[Key, list[Sighting]] = defaultdict(list)
        unended: dict[str | None, Sighting] = {}
        for time, event in self._events_of(number):
            if not isinstance(event, CallEvent) or event.direction == "request":
                sighting = self._add(day, time, event, None)
                if isinstance(event, CallEvent) and event.source:
                    sighting.start, unended[event.span_id] = event, sighting
            elif ended := unended.pop(event.span_id, None):
                ended.start = None
        for _, event in self._events_of(number + 1) if unended else ():
            if isinstance(event, CallEvent) and (ended := unended.pop(event.span_id, None)):
                ended.start = None
        return day

    def _events_of(self, number: int) -> Iterator[tuple[float, Event]]:
        for file in recordings_so_far(self._logs):
            if (day := day_of(file)) and day.timestamp() == number * _DAY:
                try:
                    with open_recording(file) as stream:
                        while lines := stream.readlines(_BATCH_BYTES):
                            yield from read_lines(lines)
                except (OSError, EOFError, zlib.error) as fault:
                    raise ReadError(cannot_read(file, fault)) from None


def _may_be(sighting: Sighting, event: Event) -> bool:
    if not isinstance(event, CallEvent):
        return True
    if sighting.client_call_id and event.client_call_id:
        return sighting.client_call_id == event.client_call_id
    # A tap may know the server by another name than the client does.
    return sighting.source is None or (sighting.source, sighting.server) == (event.source, event.server)
