"""The events that are no calls, as they were recorded."""

from mcpsight.log.lines import TimedEvent
from mcpsight.query import sql
from mcpsight.query.browsing.paging import Page, Paging
from mcpsight.query.recordings import Recordings


def kinds(recordings: Recordings) -> dict[str, int]:
    return dict(recordings.tuples("SELECT event, count(*) FROM {events} GROUP BY event ORDER BY event"))


def event_page(recordings: Recordings, kind: str | None, paging: Paging) -> Page[TimedEvent]:
    """The newest first."""
    rows = f"FROM {{events}} WHERE {paging.time_condition}" + (f" AND event = {sql.text(kind)}" if kind else "")
    ((total, last),) = recordings.tuples(f"SELECT count(*), max(time) {rows}")
    found = recordings.events(f"FROM ({rows} ORDER BY time DESC, line LIMIT {paging.size} OFFSET {paging.skipped})")
    return Page(found[::-1], paging.from_newest(last), total > paging.skipped + paging.size, total)


def versions(recordings: Recordings) -> list[str]:
    """The versions that the selected servers have reported, the newest first."""
    rows = recordings.narrowed(recordings.selection.of_everybody()._replace(tool=None)).tuples("""
        SELECT server_version AS version FROM {events} WHERE event = 'session' AND version <> ''
        GROUP BY version ORDER BY min(time) DESC
    """)
    return [version for (version,) in rows]
