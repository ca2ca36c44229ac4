"""Calls by user, tenant, client or tag. These are read from each line, since as labels they would have no bound."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from mcpsight.stack.logql import SERVERS_FAULT, count, fields, quantile, total

from . import colours, columns, steps, tables
from .board import BY_SERVER, BY_TOOL_NAME, finish, frame, text_box
from .columns import Column
from .panels import AnyPanel, calls_tile, tile
from .queries import (
    AUTO,
    CALLERS_FAULT,
    CALLS,
    ERROR_TEXT,
    FAILURES,
    answers_of,
    formatted,
    in_range,
    newest_lines,
    or_else,
)
from .tables import CALLS_VALUE

_KINDS = ("user", "tenant", "client", "tag")
_TABLE_ID = 100
_UNKNOWN = "(not known)"
_KEPT_BY_A_LINK = "&".join(f"${{{name}:queryparam}}" for name in ("server", "tool", "by", "tag_name"))
_SETS_THE_FILTER = "var-${by:percentencode}=${__value.raw:percentencode}"
_NAME = Column("who", "Name", link=f"/d/mcp-users?${{__url_time_range}}&{_KEPT_BY_A_LINK}&{_SETS_THE_FILTER}")


def _typed(name: str) -> str:
    """Typed text reaches a query only encoded, so that it cannot change the query's shape."""
    return f'"${{{name}:percentencode}}"'


def _chosen(lines: str, *more: str) -> str:
    """The lines that pass the filters, with the label `who`. An empty filter calls no function, so costs little."""
    test = '{{ with TYPED }}{{ if ne (urldecode .) (or $.KIND "' + _UNKNOWN + '") }}yes{{ end }}{{ end }}'
    differs = "".join(test.replace("TYPED", _typed(kind)).replace("KIND", kind) for kind in _KINDS)
    parsed = fields("user", "tenant", "client", f"tag=`tags[{_typed('tag_name')}]`", *more)
    return lines + parsed + formatted(differs=differs) + ' | differs="" | label_format who=${by:percentencode}'


def _named(query: str) -> str:
    return f'label_replace({query}, "who", "{_UNKNOWN}", "who", "")'


def _table() -> AnyPanel:
    return (
        tables.by_blame(
            "Who called",
            "A row for each value of By. A name sets the filter. The row below has reply sizes and single calls.",
            [_NAME],
            [columns.a_duration("Value #D", "p95")],
            in_range(or_else(_named(count(_chosen(CALLS), AUTO, "who")))),
            in_range(or_else(_named(count(_chosen(FAILURES + SERVERS_FAULT), AUTO, "who")))),
            in_range(or_else(_named(count(_chosen(FAILURES + CALLERS_FAULT), AUTO, "who")))),
            in_range(_named(quantile(0.95, _chosen(CALLS), AUTO, "who"))),
            sort="-Calls",
        )
        .id(_TABLE_ID)
        .height(15)
    )


def _tiles() -> list[AnyPanel]:
    hit = count(_chosen(FAILURES + SERVERS_FAULT) + ' | who!=""', AUTO, "who")
    calls = calls_tile("Calls that ended in the time range and pass the filters.", answers_of(_TABLE_ID), 6)
    return [
        calls.transformations([steps.keep(CALLS_VALUE), steps.reduce("sum")]),
        *(each.span(6) for each in tables.shares_of(_TABLE_ID)),
        tile(
            "Affected",
            "How many users, tenants, clients or tag values had a call fail for the server's reasons.",
            "locale",
            in_range(or_else(f"count({hit})")),
            width=6,
            levels=[(1, colours.DOUBTFUL)],
        ),
    ]


def _reply_sizes() -> AnyPanel:
    """Apart from the main table, since each figure about all calls parses all of their lines again."""
    sizes = in_range(_named(total("content_length", _chosen(CALLS, "content_length"), AUTO, "who")))
    description = "The bytes of all replies, for each value of By. Large replies fill the model's context."
    return tables.totals(
        "Reply size", description, [_NAME, Column("Value #A", "In all", 150, "bytes")], sizes, sort="-In all"
    )


def _calls() -> AnyPanel:
    lines = _chosen(CALLS, "step", "outcome", "error_type", "error_message") + formatted(message=ERROR_TEXT)
    shown = [columns.TIME, columns.CHAIN_AT_STEP, columns.STEP, Column("who", "Name", 150), columns.SERVER]
    shown += [columns.TOOL, columns.OUTCOME, columns.a_duration("duration_ms", "Took"), Column("message", "Message")]
    description = "The newest 200 that pass the filters. A chain's id leads to the call among the steps around it."
    return tables.events("Their calls", description, shown, newest_lines(lines, 200)).height(9)


def build() -> Dashboard:
    by = dashboard.CustomVariable("by").label("By").values(",".join(_KINDS))
    by.current(VariableOption(text="user", value="user"))
    filters = [text_box(kind, kind.title()) for kind in _KINDS[:3]]
    filters += [text_box("tag_name", "Tag", "env"), text_box("tag", "Tag's value")]
    page = frame("Users", "Who is affected, and who causes the load?", BY_SERVER, BY_TOOL_NAME, by, *filters)
    return finish(page, [*_tiles(), _table()], folded=("Reply size and single calls", [_reply_sizes(), _calls()]))
