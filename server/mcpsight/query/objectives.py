"""Availability, and the error budget that is left, for each `slo` that is set."""

from datetime import UTC, datetime, timedelta

import msgspec

from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings

PERIOD = timedelta(days=30)


class Objective(msgspec.Struct):
    server: str
    tool_name: str | None
    """None for all the server's tools that have no objective of their own."""
    slo: float
    calls: int = 0
    server_errors: int = 0
    availability: float = 1
    """The share of calls that did not fail by the server's fault."""
    budget_left: float = 1
    """The share of the failures that the objective allows which have not happened. Below zero once overspent."""


def period_of(selection: Selection) -> Selection:
    """The 30 days that end with the selection. An objective covers all its tools and callers."""
    end = min(filter(None, [selection.until, datetime.now(UTC)]))
    return Selection(max(end, datetime.fromtimestamp(0, UTC) + PERIOD) - PERIOD, selection.until, selection.server)


def objectives(recordings: Recordings, settings: Settings) -> list[Objective]:
    """Those with the least budget left come first. One with no calls is left out, since nothing is known of it."""
    if settings.defaults.slo is None and not any("slo" in table for table in settings.overrides.values()):
        return []
    found: dict[tuple[str, str | None], Objective] = {}
    selected = set()
    for server, tool, calls, failures in recordings.narrowed(period_of(recordings.selection)).tuples(
        "SELECT server, tool_name, sum(calls), sum(errors - caller_errors) FROM {tallies} GROUP BY ALL"
    ):
        if (slo := settings.for_tool(server, tool).slo) is None:
            continue
        has_its_own = tool and any("slo" in settings.overrides.get((scope, tool), ()) for scope in (None, server))
        key = server, tool if has_its_own else None
        objective = found.setdefault(key, Objective(*key, slo))
        objective.calls += calls
        objective.server_errors += failures
        if tool == recordings.selection.tool:
            selected.add(key)
    for objective in found.values():
        failing = objective.server_errors / objective.calls
        objective.availability, objective.budget_left = 1 - failing, round(1 - failing / (1 - objective.slo), 9)
    wanted = [each for key, each in found.items() if recordings.selection.tool is None or key in selected]
    return sorted(wanted, key=lambda each: (each.budget_left, each.server, each.tool_name or ""))
