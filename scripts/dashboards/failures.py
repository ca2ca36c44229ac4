"""Panels about failures that several dashboards show."""

from grafana_foundation_sdk.builders import table, timeseries

from mcpsight.events import AUTH_REJECTED
from mcpsight.stack.logql import OR_DEFAULT_CAUSE, WITH_CAUSE, count, fields, first_time, last_time, stream

from . import colours, columns, tables
from .columns import Column
from .panels import bars
from .queries import (
    AUTO,
    ERROR_TEXT,
    SERVER,
    TOOL,
    count_by_step,
    formatted,
    in_range,
    newest_lines,
    over_time,
)


def real_failures(lines: str, *more: str) -> str:
    """Of calls' ends and requests. A replay is no traffic, and neither is a client's probe for a feature."""
    return (
        lines
        + ' != `"is_error":false`'
        + fields("cause", "method", "sender", "source", "error_code", "error_type", *more)
        + OR_DEFAULT_CAUSE
        + ' | sender!="server" | source!="replay"'
        + f' | event="call" or error_type="{AUTH_REJECTED}" or (error_code!="-32601" and method!="server/discover")'
    )


def by_cause(failed: str) -> timeseries.Panel:
    return bars(
        "Failures by cause",
        "Blue and purple causes are mostly the caller's, and the warm ones mostly the server's.",
        over_time(count_by_step(failed + WITH_CAUSE, "cause"), "{{cause}}"),
        series=colours.CAUSE,
    )


def _new(failed: str, by: str) -> str:
    """0.3's groups have 12 characters, and say nothing about those of an older recorder."""

    def by_form(if_long: str, otherwise: str) -> str:
        return failed + formatted(
            form=f"{{{{ if eq (len .error_group) 12 }}}}{if_long}{{{{ else }}}}{otherwise}{{{{ end }}}}"
        )

    now, of_tool = count(by_form("long", "short"), AUTO, f"{by}, form"), "server, tool_name, form"
    before, of_the_other_form = count(failed, "24h", by, AUTO), count(by_form("short", "long"), "24h", of_tool, AUTO)
    return f"sum by ({by}) (({now} unless on ({by}) {before}) unless on ({of_tool}) {of_the_other_form}) > bool 0"


def groups() -> table.Panel:
    lines = stream('event=~"call|rpc"', 'direction!~"request|response"', SERVER, TOOL)
    grouped = formatted(error_group="{{ or .error_group .error_type }}", tool_name="{{ or .tool_name .method }}")

    def with_fields(*more: str) -> str:
        """Parsing is most of the cost, so each line is parsed once."""
        return real_failures(lines, "error_group", *more) + grouped

    failed, by = with_fields(), "server, tool_name, error_group, cause, blame"
    worded = with_fields("error_message") + formatted(
        message=ERROR_TEXT,
        page="{{ if .method }}mcp-requests{{ else }}mcp-tool{{ end }}",
        filter="{{ if .method }}method{{ else }}tool{{ end }}",
    )

    def hit(kind: str) -> str:
        named = with_fields(kind) + f' | {kind}!=""'
        return f"count by ({by}) ({count(named, AUTO, f'{by}, {kind}')})"

    return tables.totals(
        "Error groups",
        "Failed calls and requests whose messages differ only in their values, with the commonest message. "
        "The server's come first. Users and Tenants say how many had it. "
        "A group is new if it did not occur in the 24 hours before the time range.",
        [
            columns.a_count("Value #A", "Failures", 95),
            Column(
                "Value #E",
                "New",
                60,
                "none",
                words=[colours.worded(1, "new", colours.DOUBTFUL), colours.worded(0, " ")],
            ),
            columns.a_count("Value #F", "Users", 70),
            columns.a_count("Value #G", "Tenants", 80),
            columns.SERVER._replace(width=115),
            columns.TOOL_OR_METHOD._replace(width=150),
            columns.CAUSE,
            columns.BLAME,
            Column("message", "Message"),
            columns.a_time("Value #C", "First"),
            columns.a_time("Value #D", "Last"),
            Column("page", "page", 0),
            Column("filter", "filter", 0),
        ],
        in_range(count(failed, AUTO, by)),
        in_range(f"topk by ({by}) (1, {count(worded, AUTO, f'{by}, message, page, filter')})"),
        in_range(first_time(failed, AUTO, by)),
        in_range(last_time(failed, AUTO, by)),
        in_range(_new(failed, by)),
        in_range(hit("user")),
        in_range(hit("tenant")),
        sort="-Blame,-Failures",
    )


def newest() -> table.Panel:
    # An SDK may tell the client only that the tool failed, and log the exception.
    lines = stream('event=~"call|log"', 'direction!~"request|response"', SERVER, TOOL)
    lines += fields("cause", "error_type", "error_message", "raised_at", "step") + OR_DEFAULT_CAUSE
    lines += ' | event="call" or error_type!=""'
    lines += formatted(
        call="{{ or .span_id (__timestamp__ | unixEpochNanos) }}",
        rank='{{ if eq .event "log" }}1{{ else }}2{{ end }}',
        message=ERROR_TEXT,
        note='{{ if eq .event "log" }}{{ .message }}{{ else }}{{ .raised_at }}{{ end }}',
    )
    return tables.calls(
        "Failed calls",
        "Up to the newest 200. A chain's id leads to the call among the steps around it. "
        "Raised is the exception that the server logged, or the line that raised it.",
        [
            columns.TIME,
            columns.CHAIN_AT_STEP,
            columns.STEP,
            columns.SERVER,
            columns.TOOL,
            columns.CAUSE,
            columns.BLAME,
            Column("message", "Message"),
            Column("note", "Raised", 240),
        ],
        newest_lines(lines + ' | drop note=""', 200),
        "-Time",
    )
