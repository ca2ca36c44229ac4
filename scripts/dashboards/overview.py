from grafana_foundation_sdk.models.dashboard import Dashboard, DynamicConfigValue

from mcpsight.stack.logql import BY_TOOL, SERVERS_FAULT, TIMED, count, fields, quantile, stream

from . import alerts, colours, columns, failures, steps, tables
from .board import BY_SERVER, BY_TOOL_NAME, finish, frame, tool_list_changes
from .columns import Column
from .limits import NO_CALLS, WINDOW_BOX
from .panels import NOTHING, AnyPanel, bars, calls_tile, durations, graph, named, tile
from .pipeline import dropped_events
from .queries import (
    AUTO,
    CALLERS_FAULT,
    CALLS,
    FAILURES,
    FINDINGS,
    SERVER,
    WINDOW,
    Target,
    answers_of,
    count_by_step,
    in_range,
    or_else,
    over_time,
    quantile_by_step,
)

_SESSIONS = stream('event="session"', SERVER)
# The tiles add up this table's answers, which saves reading every call once for each of them.
_TOOLS_ID = 100
_HOW_TO_GET_CALLS = f"{NOTHING}. If Calls says None, record a server with: mcpsight wrap -- COMMAND"
_TO_FINDINGS = {"title": "Findings", "url": "/d/mcp-findings?${__url_time_range}&${__all_variables}"}


def _tools() -> AnyPanel:
    return (
        tables.by_blame(
            "Tools",
            "Every tool called in the time range. Its name leads to the Tool dashboard. "
            "_other stands for unknown and malformed names.",
            [columns.SERVER, columns.TOOL._replace(width=None)],
            [columns.a_duration("Value #D", "p95")],
            in_range(or_else(count(CALLS, AUTO, BY_TOOL))),
            in_range(or_else(count(FAILURES + SERVERS_FAULT, AUTO, BY_TOOL))),
            in_range(or_else(count(FAILURES + CALLERS_FAULT, AUTO, BY_TOOL))),
            in_range(quantile(0.95, CALLS, AUTO, BY_TOOL)),
            sort="-Failures",
        )
        .id(_TOOLS_ID)
        .span(16)
        .height(10)
    )


def _tiles() -> list[AnyPanel]:
    def by_name(query: str) -> Target:
        # A value with no name at all would be headed by its query's letter.
        found = or_else(f"max by (tool_name) ({query})", -1)
        return in_range(f'label_replace({found}, "tool_name", "any tool", "tool_name", "")')

    failed, ended = count(FAILURES + SERVERS_FAULT, WINDOW, BY_TOOL), count(CALLS, WINDOW, BY_TOOL)
    failing = f"({failed} / {ended} and topk(1, {failed})) or on () {count(CALLS, WINDOW)} * 0"
    slowest = f"topk(1, {quantile(0.95, CALLS + TIMED, WINDOW, BY_TOOL)})"
    return [
        named(
            tile(
                "Failing now",
                "The tool with the most failures of the server's own in the last $window, and its error rate.",
                "percentunit",
                by_name(failing),
                levels=columns.OVER_THE_ERROR_LIMIT,
                words=[NO_CALLS, colours.worded(0, "None")],
            )
        ),
        named(
            tile(
                "Slowest now",
                "The highest p95 of any tool in the last $window. Calls that waited for the client are left out.",
                "ms",
                by_name(slowest),
                width=3,
                levels=[(columns.P95_LIMIT_MS, colours.DOUBTFUL)],
                words=[NO_CALLS],
            )
        ),
        tile(
            "Findings",
            "Warnings and critical findings in the time range: loops, hangs, crashes and more.",
            "locale",
            in_range(or_else(count(FINDINGS + ' | severity!="info"', AUTO))),
            width=3,
            levels=[(1, colours.DOUBTFUL)],
        ).override_by_field_type("number", [DynamicConfigValue("links", [_TO_FINDINGS])]),
        calls_tile(
            "Tool calls that ended in the time range. If a server is recorded and this stays at None, "
            "see the Pipeline dashboard.",
            answers_of(_TOOLS_ID),
            width=3,
        ).transformations([steps.keep(tables.CALLS_VALUE), steps.reduce("sum")]),
        *tables.shares_of(_TOOLS_ID),
        dropped_events(width=3),
    ]


def _clients() -> AnyPanel:
    by = "client, protocol"
    identified = count(_SESSIONS + fields("phase", "client", "protocol") + ' | phase="identity"', AUTO, by)
    return (
        tables.totals(
            "Clients",
            "Sessions that said who they are in the time range, by client and protocol version.",
            [
                Column("client", "Client"),
                Column("protocol", "Protocol", 110),
                columns.a_count("Value #A", "Sessions", 100),
            ],
            in_range(identified),
            sort="-Sessions",
        )
        .span(8)
        .height(10)
    )


def _load() -> list[AnyPanel]:
    started = count_by_step(_SESSIONS + fields("phase") + ' | phase="start"', "server")
    busy = f'sum by (server) (rate({CALLS} | unwrap duration_ms | __error__="" [{AUTO}] offset -{AUTO})) / 1000'
    return [
        durations(
            "p95 by server",
            "95% of the calls that ended in each step took at most this long.",
            over_time(quantile_by_step(0.95, CALLS, "server"), "{{server}}"),
        ),
        graph(
            "Calls in flight",
            "How many calls ran at once, on average. A call counts in the step in which it ended.",
            "short",
            over_time(busy, "{{server}}"),
        ),
        bars("Sessions started", "For every recorded server.", over_time(started, "{{server}}")),
    ]


def build() -> Dashboard:
    page = frame("Overview", "Is anything wrong?", BY_SERVER, BY_TOOL_NAME, WINDOW_BOX)
    page.annotation(tool_list_changes()).annotation(alerts.marks())
    calls = over_time(count_by_step(CALLS, "server"), "{{server}}")
    panels = [
        alerts.servers_down(),
        alerts.firing(),
        *_tiles(),
        bars("Calls by server", "Calls that ended in each step.", calls, width=12).no_value(_HOW_TO_GET_CALLS),
        failures.by_cause(FAILURES).span(12),
        failures.groups().height(10),
        _tools(),
        _clients(),
    ]
    return finish(page, panels, folded=("Latency, load and failed calls", [*_load(), failures.newest()]))
