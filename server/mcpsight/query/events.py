"""The selected findings and other events themselves."""

from mcpsight.events import Event, GapEvent, ToolsEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.model.assembly import assemble
from mcpsight.model.findings import Finding
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import summed

# Cached, since every answer reports gaps.
_GAPS = summed("SELECT time, line FROM {events} WHERE event = 'gap'")


def findings(recordings: Recordings) -> list[Finding]:
    """In order of time, each with its diagnosis."""
    return diagnosed(recordings, recordings.events("FROM {events} WHERE event = 'anomaly'"))


def diagnosed(recordings: Recordings, found: list[TimedEvent]) -> list[Finding]:
    diagnoses = recordings.events("FROM {every_event} WHERE event = 'diagnosis'") if found else []
    return assemble(found + diagnoses).findings


def tool_lists(recordings: Recordings, listed: list[tuple[str, float]]) -> list[ToolsEvent]:
    """The tool lists with these servers and times. A long list is several events, which share one time."""
    if not listed:
        return []
    times = [time for _, time in listed]
    found = recordings.events(f"""
        FROM {{every_event}} WHERE event = 'tools' AND {sql.between(min(times), max(times))}
        AND time IN ({", ".join(map(sql.number, times))})
    """)
    return [event for time, event in found if isinstance(event, ToolsEvent) and (event.server, time) in listed]


def of_kind(recordings: Recordings, kind: type[Event]) -> list[TimedEvent]:
    if kind is GapEvent:
        return recordings.events(f"FROM {_GAPS}")
    return recordings.events(f"FROM {{events}} WHERE event = '{kind.__struct_config__.tag}'")
