"""Findings one by one. A change to a server's tools counts for each tool that it names."""

from collections.abc import Iterable
from typing import NamedTuple

from mcpsight.model.assembly import assemble
from mcpsight.model.findings import Finding
from mcpsight.query import events, groups, sql
from mcpsight.query.browsing.paging import Page, Paging
from mcpsight.query.groups import FindingGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around
from mcpsight.query.tables import TOOL, summed

_IS_FINDING = "event = 'anomaly'"
_BLOCKS = summed(f"""
    SELECT {TOOL}, max(time) AS time, arg_max(line, time) AS line FROM {{events}}
    WHERE anomaly = 'blocked_loop' GROUP BY ALL
""")
_SAMPLES = Paging(size=3)
_NAMED_TOOLS = " || ".join(f"coalesce((line->'{key}')::VARCHAR[], [])" for key in ("changed", "added", "removed"))


class FindingFilter(NamedTuple):
    """A field that is None matches any finding."""

    anomaly: str | None = None
    severity: str | None = None
    rule: str | None = None
    server: str | None = None


def finding_page(recordings: Recordings, wanted: FindingFilter, paging: Paging) -> Page[Finding]:
    """The newest first."""
    every_tool, rows = _rows(recordings, wanted)
    rows += f" AND {paging.time_condition}"
    ((total, last),) = every_tool.tuples(f"SELECT count(*), max(time) {rows}")
    found = every_tool.events(f"FROM ({rows} ORDER BY time DESC, line LIMIT {paging.size} OFFSET {paging.skipped})")
    has_more = total > paging.skipped + paging.size
    return Page(events.diagnosed(every_tool, found)[::-1], paging.from_newest(last), has_more, total)


def finding_groups(recordings: Recordings) -> list[FindingGroup]:
    """The worst first."""
    found = groups.findings(recordings)
    if not recordings.selection.tool:
        return found
    every_tool, rows = _rows(recordings, FindingFilter("drift"))
    query = f"SELECT severity, server, count(*), min(line->>'timestamp') {rows} AND tool_name IS NULL GROUP BY ALL"
    for severity, server, count, first in every_tool.tuples(query):
        samples = list(finding_page(recordings, FindingFilter("drift", severity, None, server), _SAMPLES).rows)
        found.append(FindingGroup("drift", severity, server, None, None, count, first, samples[0].timestamp, samples))
    return sorted(found, key=lambda group: (group.severity != "critical", group.severity == "info"))


def _rows(recordings: Recordings, wanted: FindingFilter) -> tuple[Recordings, str]:
    tests = [f"{column} = {sql.text(value)}" for column, value in wanted._asdict().items() if value]
    if tool := recordings.selection.tool:
        tests.append(
            f"({sql.text(tool)} IN (tool_name, tool_label) OR list_contains({_NAMED_TOOLS}, {sql.text(tool)}))"
        )
    rows = f"FROM {{events}} WHERE {' AND '.join([_IS_FINDING, *tests])}"
    return recordings.narrowed(recordings.selection._replace(tool=None)), rows


def latest_block(recordings: Recordings, servers: Iterable[str]) -> Finding | None:
    """The newest `blocked_loop` of those servers. It held up every tool and caller, whichever are selected."""
    everybody = recordings.narrowed(recordings.selection.of_everybody()._replace(tool=None))
    newest = f"FROM {_BLOCKS} WHERE server IN {sql.texts(servers)} ORDER BY time DESC LIMIT 1"
    return next(iter(assemble(everybody.events(f"FROM ({newest})")).findings), None)


def redefined_tools(recordings: Recordings) -> set[tuple[str, str]]:
    """Each server and tool that a `drift` finding names."""
    every_tool, rows = _rows(recordings, FindingFilter("drift"))
    return set(every_tool.tuples(f"SELECT DISTINCT server, unnest({_NAMED_TOOLS}) {rows}"))


def ended_hangs(recordings: Recordings, findings: Iterable[Finding]) -> set[str]:
    """The spans of the hung calls that have ended since, in the selection or after it."""
    hangs = [each for each in findings if each.anomaly == "hung_call" and each.span_id]
    if not hangs:
        return set()
    later = recordings.narrowed(period_around(min(each.time for each in hangs), float("inf")))
    spans = sql.texts(each.span_id or "" for each in hangs)
    query = (
        f"SELECT span_id FROM {{events}} WHERE {_IS_FINDING} AND anomaly = 'hung_call_resolved' AND span_id IN {spans}"
    )
    return {span for (span,) in later.tuples(query)}
