"""Tables. Every column has a width, except those of prose, which share the rest and wrap."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, table
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import TableSortByFieldState

from . import colours, steps
from .panels import fill
from .queries import Target


class Column(NamedTuple):
    field: str
    heading: str
    width: int | None = None
    """None for prose, and 0 for a column that only links read."""
    unit: str | None = None
    """None for text."""
    link: str | None = None
    """It names other columns by their headings."""
    words: Sequence[model.ValueMapping] = ()
    levels: Sequence[tuple[float, str]] = ()
    marks_row: bool = False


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
