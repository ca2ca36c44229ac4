"""Is anything wrong? The totals, the errors, calls and latency over all tools, and each tool."""

import streamlit as st

from mcpsight.query import series
from mcpsight.query.database import Database, Row
from mcpsight.query.report import report
from mcpsight.query.story import why_it_failed
from mcpsight.views.web import charts
from mcpsight.views.web.markup import Html, address, chain_link, put, section, table, tag
from mcpsight.wording import counted, duration, local_time, period, share

_MOST_ERRORS = 10
_MOST_TOOLS = 100


def show(database: Database) -> None:
    found = report(database)
    put(_tiles(found), *_caveats(found))
    if not found["calls"]:
        put(tag("p", "No ended calls match. Try a longer time, or fewer filters."))
        return
    over_time, latency = st.columns(2, gap="large")
    with over_time:
        step, bars = series.calls_over_time(database)
        put(section("Calls", note=f"per {period(step)}, failed ones in red"))
        charts.calls_over_time(step, bars)
    with latency:
        put(section("Latency", note="calls by how long they took"))
        charts.latencies(series.latencies(database))
    put(_errors(found["failures"]), _tools(found["tools"]))


def _tiles(found: Row) -> Html:
    warnings = sum(group["count"] for group in found["findings"] if group["severity"] != "info")
    tiles = [
        ("Calls", f"{found['calls']:,}", ""),
        ("Failed", f"{found['errors']:,}", ".bad" * bool(found["errors"])),
        ("Error rate", share(found["errors"], found["calls"]), ".bad" * bool(found["errors"])),
        ("Unended", f"{found['unended']:,}", ".unsure" * bool(found["unended"])),
    ]
    shown = [tag(f"div.tile{tone}", tag("span.quiet", name), tag("b", value)) for name, value, tone in tiles]
    link = tag("a", "Findings above info", href=address("findings"))
    return tag("div.tiles", *shown, tag("div.tile" + ".unsure" * bool(warnings), link, tag("b", f"{warnings:,}")))


def _caveats(found: Row) -> list[Html]:
    caveats = {
        "skipped_lines": f"Skipped {counted(found['skipped_lines'], 'line')} that could not be read.",
        "dropped_events": f"Missing {counted(found['dropped_events'], 'event')}: the gap events in the log say why.",
    }
    return [tag("p.quiet", text) for figure, text in caveats.items() if found[figure]]


def _first_of(rows: list[Row], most: int) -> str | None:
    return f"the first {most} of {len(rows):,}; choose a server or tool for the rest" if rows[most:] else None


def _errors(groups: list[Row]) -> Html | None:
    rows = [
        [
            tag("span.badge.bad", group["error_type"]),
            group["server"],
            group["tool_name"],
            f"{group['count']:,}",
            share(group["rate"] or 0),
            why_it_failed(latest),
            local_time(group["last"]),
            chain_link(latest["chain_id"], latest["step"]),
        ]
        for group in groups[:_MOST_ERRORS]
        for latest in group["samples"][:1]
    ]
    headings = ["Error", "Server", "Tool", ">Count", ">Of its calls", "Latest reason", ">Last", "Call"]
    return section("Errors", table(headings, rows), note=_first_of(groups, _MOST_ERRORS)) if rows else None


def _tools(tools: list[Row]) -> Html:
    most = max(row["calls"] for row in tools)

    def bar(row: Row) -> Html:
        parts = [("span.bar", row["calls"]), ("span.bar.bad", row["errors"])]
        return tag("div.track", *(tag(kind, style=f"width:{count / most:.2%}") for kind, count in parts if count))

    rows = [
        [
            row["server"],
            tag("a", row["tool_name"] or "(none)", href=address("chains", server=row["server"], tool=row["tool_name"])),
            bar(row),
            f"{row['calls']:,}",
            share(row["errors"], row["calls"]),
            *(duration(row[f"{figure}_ms"]) for figure in ("p50", "p95", "p99", "max")),
            chain_link(row["slowest_chain_id"]),
        ]
        for row in tools[:_MOST_TOOLS]
    ]
    headings = ["Server", "Tool", "", ">Calls", ">Error rate", ">p50", ">p95", ">p99", ">Max", "Slowest"]
    return section("Calls by tool", table(headings, rows), note=_first_of(tools, _MOST_TOOLS))
