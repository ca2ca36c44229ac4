"""The figures of a short summary to send: one period, beside the one before it."""

from datetime import UTC, datetime

import msgspec

from mcpsight.query import figures
from mcpsight.query.advice.items import Advice
from mcpsight.query.advice.ranking import advise
from mcpsight.query.breakdown import CallerFigures, breakdown
from mcpsight.query.figures import ToolFigures
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around


class Digest(msgspec.Struct):
    tenants: list[CallerFigures]
    advice: list[Advice]
    tools_before: list[ToolFigures] | None = None
    """In the period of the same length that ends where this one begins. None if the selection has no beginning."""
    tenants_before: list[CallerFigures] = []


def digest(recordings: Recordings) -> Digest:
    found = Digest(breakdown(recordings, "tenant"), advise(recordings))
    selection = recordings.selection
    if selection.since:
        start, end = selection.since.timestamp(), min(selection.span[1], datetime.now(UTC).timestamp())
        earlier = period_around(start - (end - start) + 1, start).since
        before = recordings.narrowed(selection._replace(since=earlier, until=selection.since))
        found.tools_before, found.tenants_before = figures.by_tool(before), breakdown(before, "tenant")
    return found
