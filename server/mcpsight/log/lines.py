"""Reads one line as an event, by the same rules as `database`. A test holds the two together."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

import msgspec

from mcpsight import events
from mcpsight.events import FORMAT, CallEvent, Event

_Known = (
    CallEvent
    | events.RpcEvent
    | events.NotificationEvent
    | events.SessionEvent
    | events.ToolsEvent
    | events.FindingEvent
    | events.DiagnosisEvent
    | events.LogEvent
    | events.GapEvent
    | events.HeartbeatEvent
)
_decode = msgspec.json.Decoder(_Known).decode
KINDS = {kind.__struct_config__.tag: (kind, msgspec.structs.fields(kind)) for kind in get_args(_Known)}
MAX_DURATION_MS = 1e15


class TimedEvent(NamedTuple):
    time: float
    event: Event


def read_line(line: bytes) -> TimedEvent | None:
    """None for a line that is no event."""
    try:
        try:
            event: Event = _decode(line)
        except msgspec.DecodeError:
            event = _mended(json.loads(line.decode("utf-8-sig")))
        moment = datetime.fromisoformat(event.timestamp.removesuffix(" UTC"))
        time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if isinstance(event, CallEvent) and event.direction != "request":
        event.is_error = event.direction == "error" or bool(event.is_error)
        event.outcome = event.outcome or ("tool_error" if event.is_error else "ok")
        if event.duration_ms is not None and not 0 <= event.duration_ms <= MAX_DURATION_MS:
            event.duration_ms = None
    return TimedEvent(time, event) if event.v == FORMAT else None


def _mended(fields: Any) -> Event:
    """A hand-written line, or one with fields of the wrong type, each of which costs only itself."""
    given = {name: value for name, value in {**fields}.items() if value is not None}
    hand_written = "event" not in given and "tool_name" in given
    kind, known = KINDS["call" if hand_written else given["event"]]
    usable: dict[str, Any] = {} if "v" in given else {"v": FORMAT}
    given = {"server": "unknown", "summary": ""} | given
    for field in known:
        if field.name in given:
            value = given[field.name]
            if field.type in (str, str | None) and not isinstance(value, str):
                value = msgspec.json.encode(value).decode()
            with suppress(msgspec.ValidationError):
                usable[field.name] = msgspec.convert(value, field.type, strict=False)
    msgspec.json.encode(usable)  # Refuses half a surrogate pair, which no sink could write.
    event: Event = kind(**usable)
    return event
