"""The selected findings and other events themselves."""

from mcpsight.events import Event
from mcpsight.log.lines import TimedEvent
from mcpsight.model.assembly import assemble
from mcpsight.model.findings import Finding
from mcpsight.query.recordings import Recordings


def findings(recordings: Recordings) -> list[Finding]:
    """In order of time, each with its diagnosis."""
    return diagnosed(recordings, recordings.events("FROM {events} WHERE event = 'anomaly'"))


def diagnosed(recordings: Recordings, found: list[TimedEvent]) -> list[Finding]:
    diagnoses = recordings.events("FROM {every_event} WHERE event = 'diagnosis'") if found else []
    return assemble(found + diagnoses).findings


def of_kind(recordings: Recordings, kind: type[Event]) -> list[TimedEvent]:
    return recordings.events(f"FROM {{events}} WHERE event = '{kind.__struct_config__.tag}'")
