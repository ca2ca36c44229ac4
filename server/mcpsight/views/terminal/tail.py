"""`tail` in the terminal: one line for each call or finding."""

import msgspec
from rich.text import Text

from mcpsight.events import CallEvent, DiagnosisEvent, Event, FindingEvent, GapEvent
from mcpsight.query.database import Row
from mcpsight.query.story import why_it_failed
from mcpsight.views.terminal.text import OUTCOME_STYLES, kind, plain, short_id, subject
from mcpsight.wording import counted, duration, local_time


def is_shown(event: Event) -> bool:
    if isinstance(event, CallEvent):
        return event.direction != "request"
    return isinstance(event, FindingEvent | DiagnosisEvent | GapEvent)


def line(event: Event) -> Text:
    row: Row = {"tool_name": None, "chain_id": None} | msgspec.structs.asdict(event)
    if isinstance(event, CallEvent):
        outcome = plain(event.error_type or event.outcome, OUTCOME_STYLES.get(str(event.outcome), "bold red"))
        parts = [outcome, Text(duration(event.duration_ms)), plain(why_it_failed(row))]
    elif isinstance(event, FindingEvent):
        parts = [kind(row), plain(event.summary)]
    elif isinstance(event, DiagnosisEvent):
        parts = [plain(f"A model's guess ({event.model}): {event.summary}")]
    else:
        parts = [plain(f"{counted(row['dropped'], 'event')} missing: {row['reason']}", "yellow")]
    place = f"chain {short_id(row['chain_id'])} step {row['step']}" if row["chain_id"] else ""
    return Text("  ").join(
        filter(None, [plain(local_time(event.timestamp), "dim"), subject(row), *parts, Text(place, "dim")])
    )
