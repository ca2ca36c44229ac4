"""The one decoder of a line. Every reader, indexed or live, gets its events from here."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from mcpsight import events
from mcpsight.events import FORMAT, CallEvent, Event


class UnknownEvent(Event, tag="unknown", kw_only=True):
    """Of a kind that this version does not know, and neither a failure nor a finding."""

    kind: str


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
    | UnknownEvent
)
_decode = msgspec.json.Decoder(_Known).decode
KINDS = {kind.__struct_config__.tag: (kind, msgspec.structs.fields(kind)) for kind in get_args(_Known)}
MAX_DURATION_MS = _MAX_COUNT = 10**15
# An event that lacks a required field still tells of a failure, a finding or a gap. Other text is "unknown".
_STAND_INS: dict[str, object] = {"summary": "", "severity": "warning", "sender": "client", "request_id": ""}
_INDISPENSABLE = ("v", "timestamp", "direction")


class TimedEvent(NamedTuple):
    time: float
    event: Event


def read_line(line: bytes) -> TimedEvent | None:
    """None for a line that is no event."""
    return next(iter(read_lines([line])), None)


def read_lines(lines: list[bytes]) -> list[TimedEvent]:
    """Leaves out the lines that are no event."""
    entries = []
    for line in lines:
        try:
            try:
                event: Event = _decode(line)
            except msgspec.DecodeError:
                event = _mended(json.loads(line.decode("utf-8-sig")))
            moment = datetime.fromisoformat(event.timestamp.removesuffix(" UTC"))
            time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, LookupError, TypeError, RecursionError):
            continue
        if event.v == FORMAT:
            if type(event) is CallEvent and event.direction != "request":
                _complete(event)
            entries.append(tuple.__new__(TimedEvent, (time, event)))  # Three times as fast as TimedEvent(...).
    return entries


def _complete(end: CallEvent) -> None:
    end.is_error = end.direction == "error" or bool(end.is_error)
    end.outcome = end.outcome or ("tool_error" if end.is_error else "ok")
    if end.duration_ms is not None and not 0 <= end.duration_ms <= MAX_DURATION_MS:
        end.duration_ms = None
    if end.content_length is not None and not 0 <= end.content_length <= _MAX_COUNT:
        end.content_length = None


def _mended(fields: Any) -> Event:
    """A hand-written line, a newer version's, or one with fields of the wrong type, each of which costs only itself."""
    given = _as_known_kind({name: value for name, value in {**fields}.items() if value is not None})
    kind, known = KINDS[given["event"]]
    usable: dict[str, Any] = {} if "v" in given else {"v": FORMAT}
    for field in known:
        if field.name in given:
            with suppress(msgspec.ValidationError):
                usable[field.name] = _converted(field, given[field.name])
        if field.required and field.name not in usable and field.name not in _INDISPENSABLE:
            is_text = field.type is str or _has_fixed_values(field.type)
            usable[field.name] = _STAND_INS.get(field.name, "unknown") if is_text else field.type()
    msgspec.json.encode(usable)  # Refuses half a surrogate pair, which no sink could write.
    event: Event = kind(**usable)
    return event


def _as_known_kind(given: dict[str, Any]) -> dict[str, Any]:
    """An event of a kind that is not known is a finding if it has a severity, and a failed request if `is_error`."""
    if "event" not in given and "tool_name" in given:
        return given | {"event": "call"}
    kind = given["event"]
    if kind in KINDS or "v" not in given:
        return given
    if "severity" in given:
        return {"anomaly": kind} | given | {"event": "anomaly"}
    if given.get("is_error") is True:
        return {"method": kind, "outcome": "protocol_error"} | given | {"event": "rpc"}
    return given | {"event": "unknown", "kind": kind}


def _converted(field: msgspec.structs.FieldInfo, value: Any) -> Any:
    if field.type in (str, str | None) and not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    # A newer version may add outcomes, findings and causes. A call has no other directions.
    if isinstance(value, str) and field.name != "direction" and _has_fixed_values(field.type):
        return value
    return msgspec.convert(value, field.type, strict=False)


def _has_fixed_values(annotation: Any) -> bool:
    return any(get_origin(part) is Literal for part in (annotation, *get_args(annotation)))
