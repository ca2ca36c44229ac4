"""Tables. Every column has a width, except those of prose, which share the rest and wrap."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import common, dashboard, stat, table
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import TableSortByFieldState

from . import colours, steps
from . import columns as shared
from .columns import Column
from .panels import fill, tile
from .queries import Target, answers_of

CALLS_VALUE, SERVERS_VALUE, CALLERS_VALUE = (f"Value #{query}" for query in "ABC")


def _properties(column: Column) -> dict[str, object]:
    # As "string", an id such as 12e45 is not taken for a number. An empty cell has no text, so no link to click.
    found: dict[str, object] = {"unit": column.unit or "string", "noValue": ""}
    if column.width is None:
        found |= {"custom.wrapText": True, "custom.minWidth": 200}
    elif column.width:
        # A name is worth less than the prose beside it, but must still be whole.
        found |= {"custom.width": column.width, "custom.wrapText": not column.unit}
    else:
        found["custom.hideFrom.viz"] = True
    if column.words or (column.unit or "").startswith("time:"):
        found["custom.align"] = "left"
    if column.link:
        found["links"] = [{"title": column.heading, "url": column.link}]
    elif column.marks_row:
        found["color"] = colours.fixed("transparent")
        found["custom.cellOptions"] = {"type": "color-background", "mode": "basic", "applyToRow": True}
    elif column.words or column.levels:
        found |= {"custom.cellOptions": {"type": "color-text"}, "thresholds": colours.rising(*column.levels).build()}
    if column.decimals is not None:
        found["decimals"] = column.decimals
    if column.words:
        found["mappings"] = list(column.words)
    return found


def _table(
    title: str,
    description: str,
    columns: Sequence[Column],
    targets: Sequence[Target],
    first: Sequence[model.DataTransformerConfig],
    sort: str,
) -> table.Panel:
    """`sort` has headings between commas, each after a minus sign if the largest come first."""
    order: list[Builder[TableSortByFieldState]] = [
        common.TableSortByFieldState().display_name(heading.removeprefix("-")).desc(heading.startswith("-"))
        for heading in sort.split(",")
    ]
    panel = table.Panel().span(24).height(8).sort_by(order)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS)).thresholds(colours.rising())
    fill(panel, title, description, "string", targets)
    headings = {column.field: column.heading for column in columns}
    panel.transformations([*first, steps.keep(*headings), steps.arrange(headings)])
    for column in columns:
        panel.override_by_name(
            column.heading, [model.DynamicConfigValue(*each) for each in _properties(column).items()]
        )
    return panel


def totals(
    title: str,
    description: str,
    columns: Sequence[Column],
    *targets: Target,
    sort: str,
    then: Sequence[model.DataTransformerConfig] = (),
) -> table.Panel:
    """A row for each series of instant queries. Their values arrive as `Value #A`, `Value #B` and so on."""
    return _table(title, description, columns, targets, [steps.MERGE, *then], sort)


def by_blame(
    title: str, description: str, names: Sequence[Column], more: Sequence[Column], *targets: Target, sort: str
) -> table.Panel:
    """The first three targets count the calls, the server's failures and the callers' mistakes."""
    figures = [
        shared.a_count(CALLS_VALUE, "Calls"),
        shared.a_count("failures", "Failures", 95),
        shared.a_share("servers", "Server's failures", "server", 150),
        shared.a_share("callers", "Caller's mistakes", "caller", 150),
    ]
    then = [
        steps.rows_where(CALLS_VALUE, "greater", 0),
        steps.add_up("failures", SERVERS_VALUE, CALLERS_VALUE),
        steps.add_up("by servers", SERVERS_VALUE),
        steps.add_up("by callers", CALLERS_VALUE),
        steps.ratio("servers", "by servers", CALLS_VALUE),
        steps.ratio("callers", "by callers", CALLS_VALUE),
    ]
    return totals(title, description, [*names, *figures, *more], *targets, sort=sort, then=then)


def shares_of(table_id: int) -> list[stat.Panel]:
    """Two tiles that add up the answers of a table `by_blame`, which saves reading every call again."""

    def share(title: str, description: str, part: str, levels: list[tuple[float, str]]) -> stat.Panel:
        words = [colours.if_missing("No calls", colours.QUIET, "nan")]
        panel = tile(title, description, "percentunit", answers_of(table_id), levels=levels, words=words)
        added_up = [steps.keep(CALLS_VALUE, part), steps.reduce("sum"), steps.side_by_side()]
        return panel.decimals(1).transformations(
            [*added_up, steps.ratio("share", part, CALLS_VALUE), steps.keep("share")]
        )

    return [
        share(
            "Server's failures",
            "Calls in the time range that failed for the server's reasons.",
            SERVERS_VALUE,
            shared.OVER_THE_ERROR_LIMIT,
        ),
        share(
            "Caller's mistakes",
            "Calls in the time range for which other arguments would have worked.",
            CALLERS_VALUE,
            [],
        ),
    ]


def _from_lines(columns: Sequence[Column]) -> list[model.DataTransformerConfig]:
    return [steps.LABELS_AS_COLUMNS, steps.as_numbers(*(column.field for column in columns if column.unit))]


def events(title: str, description: str, columns: Sequence[Column], target: Target, sort: str = "-Time") -> table.Panel:
    """A row for each log line, with its labels as columns."""
    return _table(title, description, columns, [target], _from_lines(columns), sort)


def calls(title: str, description: str, columns: Sequence[Column], target: Target, sort: str) -> table.Panel:
    """A row for each call, joined from the lines that have the same label `call`.

    They are put in order by their label `rank`. The last must be the call's own, and gives every column but two:
    `note` is the first line's, and `at` the earliest.
    """
    reducers = {"event": "last"} | {column.field: "last" for column in columns} | {"note": "first", "at": "min"}
    join = [steps.sort("rank"), steps.group("call", reducers), steps.rows_where("event (last)", "equal", "call")]
    joined = [column._replace(field=f"{column.field} ({reducers[column.field]})") for column in columns]
    return _table(title, description, joined, [target], [*_from_lines(columns), *join], sort)
