"""The one decoder of a line. Every reader, indexed or live, gets its events from here."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from mcpsight import events
from mcpsight.events import FORMAT, CallEvent, Cause, Event, RpcEvent


class UnknownEvent(Event, tag="unknown", kw_only=True):
    """Of a kind that this version does not know, and neither a failure nor a finding."""

    kind: str


_Known = (
    CallEvent
    | RpcEvent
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
CALLERS_MISTAKES: dict[str, Cause] = {"invalid_arguments": "bad_request", "unknown_tool": "not_found"}
"""The error types that are always the caller's fault, each with its cause."""
MAX_DURATION_MS = 1e15
_MAX_BYTES = 10**15
_EPOCH = datetime.fromtimestamp(0, UTC)
# An event that lacks a required field may still report a failure, so the field gets a default: these, or "unknown".
_DEFAULTS: dict[str, object] = {"summary": "", "severity": "warning", "sender": "client", "request_id": ""}
_NO_DEFAULT = ("v", "timestamp", "direction")


class TimedEvent(NamedTuple):
    time: float
    event: Event


_timed_event = partial(tuple.__new__, TimedEvent)  # Three times as fast as calling the class.


def read_line(line: bytes) -> TimedEvent | None:
    """None for a line that is no event."""
    try:
        try:
            event: Event = _decode(line)
        except msgspec.DecodeError:
            event = _repaired(json.loads(line.decode("utf-8-sig")))
        moment = datetime.fromisoformat(event.timestamp.removesuffix(" UTC"))
        time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return TimedEvent(time, event) if _normalize([event]) else None


def read_lines(lines: list[bytes]) -> list[TimedEvent]:
    """Like `read_line` for each line, with a fast path for a batch in which every line is well-formed."""
    with suppress(ValueError, TypeError, RecursionError):
        found: list[Event] = list(map(_decode, lines))
        # A time with no zone cannot be subtracted, and raises TypeError.
        times = [(datetime.fromisoformat(event.timestamp) - _EPOCH).total_seconds() for event in found]
        if _normalize(found):
            return list(map(_timed_event, zip(times, found, strict=True)))
    return list(filter(None, map(read_line, lines)))


def _normalize(some: list[Event]) -> bool:
    """Fills in what the end of a call implies, and drops absurd figures. False if any is of another format."""
    for event in some:
        if event.v != FORMAT:
            return False
        if type(event) is CallEvent and event.direction != "request":
            event.is_error = event.direction == "error" or event.is_error is True
            event.outcome = event.outcome or ("tool_error" if event.is_error else "ok")
            if event.duration_ms is not None and not 0.0 <= event.duration_ms <= MAX_DURATION_MS:
                event.duration_ms = None
            if event.content_length is not None and not 0 <= event.content_length <= _MAX_BYTES:
                event.content_length = None
            if event.is_error:
                _explain(event)
        elif type(event) is RpcEvent and event.is_error:
            _explain(event)
    return True


def _explain(failure: CallEvent | RpcEvent) -> None:
    """Gives a cause and a blame to a failure that was recorded before those fields existed."""
    mistake = CALLERS_MISTAKES.get(failure.error_type or "")
    failure.blame = "caller" if failure.blame == "caller" or (mistake and not failure.blame) else "server"
    failure.cause = failure.cause or mistake or "unknown"


def _repaired(fields: Any) -> Event:
    """Reads a hand-written line, a newer version's, or one with a field of the wrong type, which is then dropped."""
    given = _as_known_kind({name: value for name, value in {**fields}.items() if value is not None})
    kind, known = KINDS[given["event"]]
    usable: dict[str, Any] = {} if "v" in given else {"v": FORMAT}
    for field in known:
        if field.name in given:
            with suppress(msgspec.ValidationError):
                usable[field.name] = _converted(field, given[field.name])
        if field.required and field.name not in usable and field.name not in _NO_DEFAULT:
            is_text = field.type is str or _has_fixed_values(field.type)
            usable[field.name] = _DEFAULTS.get(field.name, "unknown") if is_text else field.type()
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
