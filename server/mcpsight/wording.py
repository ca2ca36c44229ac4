"""How counts, shares, times and sizes are written for people, the same in every view."""

import math
import re
from datetime import datetime
from urllib.parse import quote

CUT_TO_FIT = "Its event was too long to record whole, so some fields are shortened."
WAIT_IS_UNSEEN = (
    "Requests that arrived meanwhile waited before we saw them, so clients felt more latency than is recorded."
)
_SDK_PREAMBLE = re.compile(r"^Error (?:executing|calling) tool \S+: (?=\S+ \S)")
_WORDS = {
    "unended": "no reply yet",
    "unflagged_error": "error without isError",
    "transport_error": "connection lost or failed",
    "auth_rejected": "sign-in rejected",
    "upstream": "upstream failure",
    "hung_call_resolved": "hung call ended",
    "blocked_loop": "blocked event loop",
    "drift": "tool drift",
    "violation": "protocol violation",
}


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def in_words(value: str) -> str:
    """An outcome, an error type, a cause or a kind of finding, in lower case. An exception's name stays as it is."""
    return _WORDS.get(value) or (value.replace("_", " ") if value.islower() else value)


def label(value: str) -> str:
    """The same, to start a line or fill a cell."""
    words = in_words(value)
    return words[:1].upper() + words[1:] if value.islower() else words


def error_title(reason: str | None, error_type: str) -> str:
    """An error's own sentence, if it has one. The SDK's preamble goes where a sentence follows it."""
    return _SDK_PREAMBLE.sub("", reason) if reason else label(error_type)


def whose_failure(cause: str | None, blame: str | None) -> str:
    whose = "caller's mistake" if blame == "caller" else "server's fault"
    return (
        f"Cause unknown (counted as the {whose})" if cause in (None, "unknown") else f"{label(cause or '')} ({whose})"
    )


def raised(exception: str | None, place: str | None) -> str | None:
    """What the server's log says was raised, and where."""
    return " ".join(filter(None, ["Raised", exception, place and f"at {place}"])) if exception or place else None


def _package(name: str) -> str:
    return "time.sleep" if name == "time" else name  # "Wait in time" would read as an idiom.


def slow_place(part: float, slow_in: str | None, slow_at: str) -> str:
    """`part` is the share of a tool's slow calls that spent their time there."""
    return f"{part:.0%} of slow calls {f'wait in {_package(slow_in)},' if slow_in else 'spend their time'} at {slow_at}"


def slow_line(slow_in: str | None, slow_at: str) -> str:
    """The same, for one call."""
    return f"Waited in {_package(slow_in)}, at {slow_at}" if slow_in else f"Spent its time at {slow_at}"


def waited_for_the_loop(blocked_ms: float) -> str:
    return f"Waited {duration(blocked_ms)} while other code blocked the event loop, so this tool is not to blame."


def who_is_hit(users: int, tenants: int) -> str:
    """Counts only, so it may be sent anywhere. Empty where the calls do not say who made them."""
    return " in ".join(counted(count, noun) for count, noun in ((users, "user"), (tenants, "tenant")) if count)


def error_rate(calls: int, server_errors: int, caller_errors: int) -> str:
    """The server's error rate, with the callers' mistakes beside it."""
    mistakes = f", {caller_errors:,} by callers' mistakes" if caller_errors else ""
    return f"{server_errors:,} failed by the server's fault ({share(server_errors, calls)}){mistakes}"


def availability(part: float) -> str:
    """Rounded down, so that a single failure never shows as 100%."""
    return f"{math.floor(round(part * 1e5, 6)) / 1e3:g}%"


def budget(left: float) -> str:
    return f"{left:.0%} of the error budget left" if left >= 0 else f"error budget overspent by {-left:.0%}"


def trace_link(trace_url: str | None, trace_id: str | None) -> str | None:
    """`trace_url` is the setting. The id comes from a stranger, so it is quoted."""
    return trace_url.replace("{trace_id}", quote(trace_id, safe="")) if trace_url and trace_id else None


def advice_to_set_is_error(count: int) -> str:
    return (
        f"In {counted(count, 'call')} the result was an error without isError, which clients take for a success. "
        "The server should set isError: true."
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share(part: float, whole: float = 1) -> str:
    shown = f"{part / whole:.1%}" if whole else "0.0%"
    return "<0.1%" if part and shown == "0.0%" else shown


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.1f}s"
    return f"{milliseconds:.1f}ms" if milliseconds < 10 else f"{milliseconds:.0f}ms"


def length_of_time(seconds: float) -> str:
    """Such as 45s, 4m 10s or 2d 3h."""
    rest = round(seconds)
    parts: list[str] = []
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, length)
        parts += [f"{count}{unit}"] if count or parts else []
    return " ".join(part for part in parts[:2] if part[0] != "0") or "0s"


def period(seconds: float) -> str:
    """As a setting would be typed."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length and seconds % length == 0:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"


def size(byte_count: float | None) -> str:
    if byte_count is None:
        return "-"
    for unit, length in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= length:
            return f"{byte_count / length:,.1f} {unit}"
    return f"{byte_count:.0f} B"


def local_time(timestamp: str) -> str:
    """With the date, unless that is today."""
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except (ValueError, OverflowError):
        return timestamp
    today = moment.date() == datetime.now(moment.tzinfo).date()
    return f"{moment:%H:%M:%S}" if today else f"{moment:%Y-%m-%d %H:%M:%S}"


def zoned_time(timestamp: str) -> str:
    """For a reader in another place, or on another day."""
    try:
        return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"
    except (ValueError, OverflowError):
        return timestamp


def local_span(first: str, last: str) -> str:
    return " to ".join(dict.fromkeys([local_time(first), local_time(last)]))
