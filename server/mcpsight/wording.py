"""How counts, shares, times and sizes are written for people, the same in every view."""

from datetime import datetime

CUT_TO_FIT = "Its event was too long to record whole, so some fields are shortened."


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def whose_failure(cause: str | None, blame: str | None) -> str:
    whose = "the caller's" if blame == "caller" else "the server's"
    return f"cause unknown, counted as {whose}" if cause in (None, "unknown") else f"{cause}, {whose}"


def raised(exception: str | None, place: str | None) -> str | None:
    """What the server's log says was raised, and where."""
    return " ".join(filter(None, ["Raised", exception, place and f"at {place}"])) if exception or place else None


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


def local_span(first: str, last: str) -> str:
    return " to ".join(dict.fromkeys([local_time(first), local_time(last)]))
