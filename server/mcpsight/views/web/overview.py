"""Is anything wrong? The totals, the errors, calls and latency over all tools, and each tool."""

from collections.abc import Sequence

import streamlit as st

from mcpsight.query import series
from mcpsight.query.figures import ToolFigures
from mcpsight.query.groups import FailureGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.report import Report, report
from mcpsight.views.web import charts
from mcpsight.views.web.markup import Html, address, chain_link, put, section, table, tag
from mcpsight.wording import advice_to_set_is_error, counted, duration, local_span, period, raised, share, whose_failure

_MOST_ERRORS = 10
_MOST_TOOLS = 100


def show(recordings: Recordings) -> None:
    found = report(recordings)
    put(_tiles(found), *_caveats(found))
    requests = _errors("Other requests that failed", found.failed_requests)
    if not found.calls:
        put(tag("p", "No ended calls match. Try a longer time, or fewer filters."), requests)
        return
    over_time, latency = st.columns(2, gap="large")
    with over_time:
        step, bars = series.calls_over_time(recordings)
        put(section("Calls", note=f"per {period(step)}, failed ones in red"))
        charts.calls_over_time(step, bars)
    with latency:
        put(section("Latency", note="calls by how long they took"))
        charts.latencies(series.latencies(recordings))
    put(_errors("Errors", found.failures), requests, _tools(found.tools))


def _tiles(found: Report) -> Html:
    warnings = sum(group.count for group in found.findings if group.severity != "info")
    tiles = [
        ("Calls", f"{found.calls:,}", ""),
        ("Failed", f"{found.errors:,}", ".bad" * bool(found.errors)),
        ("Error rate", share(found.errors, found.calls), ".bad" * bool(found.errors)),
        ("Unended", f"{found.unended:,}", ".unsure" * bool(found.unended)),
    ]
    shown = [tag(f"div.tile{tone}", tag("span.quiet", name), tag("b", value)) for name, value, tone in tiles]
    link = tag("a", "Findings above info", href=address("findings"))
    return tag("div.tiles", *shown, tag("div.tile" + ".unsure" * bool(warnings), link, tag("b", f"{warnings:,}")))


def _caveats(found: Report) -> list[Html]:
    caveats = [
        f"Missing {counted(gap.dropped, 'event')} of {gap.server}: {gap.reason}." for gap in found.gaps[:_MOST_ERRORS]
    ]
    if found.skipped_lines:
        caveats.append(f"Skipped {counted(found.skipped_lines, 'line')} that could not be read.")
    return [tag("p.quiet", text) for text in caveats]


def _first_of(rows: Sequence[object], most: int) -> str | None:
    return f"the first {most} of {len(rows):,}; choose a server or tool for the rest" if rows[most:] else None


def _errors(title: str, groups: list[FailureGroup]) -> Html | None:
    rows = [
        [
            tag("span", tag("span.badge.bad", group.error_type), tag("b", " new") if group.is_new else None),
            group.server,
            group.method or group.tool_name,
            f"{group.count:,}",
            share(group.rate) if group.rate else None,
            whose_failure(group.cause, group.blame),
            _reason(group),
            local_span(group.first, group.last),
            chain_link(group.samples[0].chain_id, group.samples[0].step),
        ]
        for group in sorted(groups, key=lambda group: not group.is_new)[:_MOST_ERRORS]
    ]
    headings = ["Error", "Server", "Tool", ">Count", ">Of its calls", "Cause", "Latest reason", "When", "Call"]
    return section(title, table(headings, rows), note=_first_of(groups, _MOST_ERRORS)) if rows else None


def _reason(group: FailureGroup) -> Html:
    latest = group.samples[0]
    lines = [
        *([f"{each.name}: {each.rule} ({counted(each.count, 'call')})" for each in group.arguments] or [latest.reason]),
        raised(latest.logged_exception, latest.raised_at),
        group.unflagged and advice_to_set_is_error(group.unflagged),
    ]
    return tag("div", *(tag("div", line) for line in lines if line))


def _tools(tools: list[ToolFigures]) -> Html:
    most = max(row.calls for row in tools)

    def bar(row: ToolFigures) -> Html:
        parts = [("span.bar", row.calls), ("span.bar.bad", row.errors)]
        return tag("div.track", *(tag(kind, style=f"width:{count / most:.2%}") for kind, count in parts if count))

    rows = [
        [
            row.server,
            tag("a", row.tool_name or "(none)", href=address("chains", server=row.server, tool=row.tool_name)),
            bar(row),
            f"{row.calls:,}",
            share(row.errors, row.calls),
            f"{row.empty:,}",
            *map(duration, (row.p50_ms, row.p95_ms, row.p99_ms, row.max_ms)),
            chain_link(row.slowest_chain_id),
        ]
        for row in tools[:_MOST_TOOLS]
    ]
    headings = ["Server", "Tool", "", ">Calls", ">Error rate", ">Empty", ">p50", ">p95", ">p99", ">Max", "Slowest"]
    return section("Calls by tool", table(headings, rows), note=_first_of(tools, _MOST_TOOLS))
