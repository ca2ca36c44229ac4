"""What the home already holds, so that a call counts once however often it is seen."""

import zlib
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from pathlib import Path

import msgspec

from mcpsight.events import CallEvent, Event, FindingEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.importers.happenings import TimeRange, comparable
from mcpsight.log.files import ReadError, cannot_read, day_of, open_recording, recordings_so_far
from mcpsight.log.lines import read_lines
from mcpsight.privacy import MASK

DAY = 86400
_DAYS_HELD = 8
_BATCH_BYTES = 2**20
SLACK = 2.0
"""How far two clocks' readings of one moment may differ, in seconds."""
_SLACK_BETWEEN_LOGS = 0.5
_SLACK_BETWEEN_COPIES = 0.002

Key = tuple[str | None, ...]


class KnownEvent(msgspec.Struct, eq=False, gc=False):
    """A recorded call, or another recorded event."""

    time: float
    server: str
    source: str | None
    tool: str = ""
    args_hash: str | None = None
    args_shape: int = 0
    may_have_other_key: bool = False
    """Whether `args_hash` may have been made with another key than this import's."""
    client_call_id: str | None = None
    """If the tap saw no id: the id of the first imported call that matched."""
    agent_id: str | None = None
    start: CallEvent | None = None
    """The start event of an imported call that has no end event yet."""
    claimed_by: object = None
    """The last file that matched this event. One event matches one call of a file at most."""


def recordings_by_day(logs: Path) -> dict[int, list[Path]]:
    found: defaultdict[int, list[Path]] = defaultdict(list)
    for file in recordings_so_far(logs):
        if day := day_of(file):
            found[int(day.timestamp() // DAY)].append(file)
    return found


def time_of(event: Event) -> float:
    return datetime.fromisoformat(event.timestamp).timestamp()


def _id_of(call: CallEvent) -> str | None:
    """Different ids may be equal once they are masked."""
    return None if MASK in (call.client_call_id or MASK) else call.client_call_id


def _shape_of(call: CallEvent) -> int:
    return hash(frozenset((call.args_shape or {}).items()))


def _key_of(event: Event) -> Key:
    if isinstance(event, CallEvent):
        return ("id", call_id) if (call_id := _id_of(event)) else ("call", comparable(event.tool_name))
    if isinstance(event, FindingEvent):
        return "finding", comparable(event.server), event.anomaly
    if isinstance(event, RpcEvent):
        return "rpc", event.method
    if isinstance(event, ToolsEvent):
        return "tools", event.server, event.list_hash, str(event.part)
    return ("session", event.server, event.session_id, event.phase) if isinstance(event, SessionEvent) else ()


_time = attrgetter("time")


class KnownEvents:
    def __init__(
        self, logs: Path, others: Sequence[Path], key_since: float, before_reading: Callable[[], None]
    ) -> None:
        """`others` are recordings from elsewhere. The home's hash key has been the same from `key_since` on."""
        self._logs, self._others, self._key_since = logs, others, key_since
        self._before_reading = before_reading
        self._days: OrderedDict[int, defaultdict[Key, list[KnownEvent]]] = OrderedDict()

    def claim(self, event: Event, span: TimeRange, file: object) -> KnownEvent | None:
        """The recorded copy of the event, if there is one that `file` has not matched yet."""
        for known in self._between(_key_of(event), span):
            if known.claimed_by is not file and (
                known.source is None or comparable(known.server) == comparable(event.server)
            ):
                known.claimed_by = file
                return known
        return None

    def claim_call(self, start: CallEvent, span: TimeRange, file: object) -> KnownEvent | None:
        call_id, tool = _id_of(start), comparable(start.tool_name)
        keys: list[Key] = [("id", call_id), ("call", tool)] if call_id else [("call", tool)]
        if span.dispatcher:
            keys.append(("call", comparable(span.dispatcher)))
        for key in keys:
            nearby = self._between(key, span)
            for known in sorted(nearby, key=lambda each: each.args_hash != start.args_hash):
                if known.claimed_by is not file and _is_the_same(known, start, span, key[0] == "id"):
                    known.claimed_by, known.client_call_id = file, known.client_call_id or call_id
                    return known
        return None

    def add(self, time: float, event: Event, file: object) -> KnownEvent:
        return self._add(self._day(int(time // DAY)), time, event, file)

    def _between(self, key: Key, span: TimeRange) -> Sequence[KnownEvent]:
        earliest, latest = span.earliest - SLACK, span.latest + SLACK
        within: list[KnownEvent] = []
        for day in range(int(earliest // DAY), int(latest // DAY) + 1):
            if found := self._day(day).get(key):
                within += found[bisect_left(found, earliest, key=_time) : bisect_right(found, latest, key=_time)]
        return within

    def _add(self, day: defaultdict[Key, list[KnownEvent]], time: float, event: Event, file: object) -> KnownEvent:
        known = KnownEvent(time, event.server, event.source, claimed_by=file)
        if isinstance(event, CallEvent):
            known.tool, known.args_hash = comparable(event.tool_name), event.args_hash
            known.client_call_id, known.agent_id = _id_of(event), event.agent_id
            known.args_shape = _shape_of(event)
        insort(day[_key_of(event)], known, key=_time)
        return known

    def _day(self, number: int) -> defaultdict[Key, list[KnownEvent]]:
        if number not in self._days:
            self._before_reading()
            self._days[number] = self._read(number)
            if len(self._days) > _DAYS_HELD:
                self._days.popitem(last=False)
        self._days.move_to_end(number)
        return self._days[number]

    def _read(self, number: int) -> defaultdict[Key, list[KnownEvent]]:
        day: defaultdict[Key, list[KnownEvent]] = defaultdict(list)
        unended: dict[str | None, KnownEvent] = {}
        for time, event, is_from_elsewhere in self._events_of(number):
            if not isinstance(event, CallEvent) or event.direction == "request":
                known = self._add(day, time, event, None)
                known.may_have_other_key = is_from_elsewhere or time < self._key_since
                if isinstance(event, CallEvent) and event.source:
                    known.start, unended[event.span_id] = event, known
            elif ended := unended.pop(event.span_id, None):
                ended.start = None
        for _, event, _ in self._events_of(number + 1) if unended else ():
            if isinstance(event, CallEvent) and (ended := unended.pop(event.span_id, None)):
                ended.start = None
        return day

    def _events_of(self, number: int) -> Iterator[tuple[float, Event, bool]]:
        others = [file for file in self._others if (day := day_of(file)) is None or day.timestamp() // DAY == number]
        for file in (*recordings_by_day(self._logs).get(number, ()), *others):
            is_other = file in others
            try:
                with open_recording(file) as stream:
                    while lines := stream.readlines(_BATCH_BYTES):
                        found = read_lines(lines)
                        yield from (
                            (time, event, is_other) for time, event in found if not is_other or time // DAY == number
                        )
            except (OSError, EOFError, zlib.error) as fault:
                raise ReadError(cannot_read(file, fault)) from None


def _is_the_same(known: KnownEvent, start: CallEvent, span: TimeRange, has_its_id: bool) -> bool:
    is_same_tool = known.tool == comparable(start.tool_name)
    # Arguments that were too long for a log have no hash.
    has_its_arguments = known.args_hash == start.args_hash or None in (known.args_hash, start.args_hash)
    if known.may_have_other_key and not has_its_arguments:
        # Two imports of one log agree on the time, which tells more than the names and types of the arguments.
        is_same_moment = not known.source or abs(known.time - time_of(start)) <= _SLACK_BETWEEN_COPIES
        is_same_agent = not (known.source and has_its_id) or known.agent_id == start.agent_id
        has_its_arguments = is_same_moment and is_same_agent and known.args_shape == _shape_of(start)
    if known.source:
        slack = _SLACK_BETWEEN_COPIES if has_its_id else _SLACK_BETWEEN_LOGS
        if known.source != start.source or not span.earliest - slack <= known.time <= span.latest + slack:
            return False
        if has_its_id:
            return is_same_tool and (has_its_arguments or known.agent_id == start.agent_id)
        return is_same_tool and has_its_arguments and comparable(known.server) == comparable(start.server)
    # A tap may know the server by another name. A client may shorten a tool's name, and a hook change the arguments.
    if has_its_id:
        return is_same_tool or has_its_arguments
    is_anothers = known.client_call_id and _id_of(start) not in (None, known.client_call_id)
    # Earlier recordings have a dispatched call under the dispatcher's name, with the hash of its arguments.
    return not (span.was_never_sent or is_anothers) and (has_its_arguments or not is_same_tool)
