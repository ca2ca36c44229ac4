"""A figure as an alert judges it: over a rolling window, beside the limit that the alert's link names."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from mcpsight.rules.figures import DAY_BEFORE
from mcpsight.rules.logql import SERVERS_FAULT, WITH_CAUSE, count, labelled, number, quantile, span
from mcpsight.settings import Settings, ToolSettings

from . import colours, columns, steps
from .board import text_box
from .panels import graph, tile
from .queries import AUTO, EXPLAINED, WINDOW, Target, answers_of, for_one_tool, in_range, or_else, over_time

WINDOW_BOX = text_box("window", "Window", span(Settings(Path()).alert_window), hidden=True)
ERROR_LIMIT_BOX = text_box("error_limit", "Error limit", number(columns.ERROR_LIMIT))
P95_LIMIT_BOX = text_box("p95_limit", "p95 limit in ms", number(columns.P95_LIMIT_MS))
ERROR_LIMIT, P95_LIMIT = "vector(${error_limit:percentencode})", "vector(${p95_limit:percentencode})"

NO_CALLS = colours.worded(-1, "No calls", colours.QUIET)
_P95_GRAPH_ID = 100
_FEWEST = ToolSettings().alert_min_calls
_WHOSE_LIMIT = "The limit is that of the alert whose link opened this page, and otherwise the default."


def _targets(*, latest: str, worst: Target, usual: str, limit: str) -> list[Target]:
    """A tile's queries, A to E. The last is its threshold: to be at the limit is not to be over it."""
    over = f"{limit} + 0.000000001"
    return [in_range(or_else(latest, -1)), worst, in_range(for_one_tool(usual)), in_range(limit), in_range(over)]


def _rolling(panel: stat.Panel | timeseries.Panel) -> None:
    """Steps are shorter than the window, so that no call falls between two, for ranges of up to a week."""
    panel.interval("30s").max_data_points(2500)


def _tile(title: str, description: str, unit: str, *targets: Target) -> stat.Panel:
    description += f" Usual is the day before, and is left out for several tools. {_WHOSE_LIMIT}"
    panel = tile(title, description, unit, *targets, width=8, words=[NO_CALLS])
    panel.reduce_options(common.ReduceDataOptions().calcs(["max"])).orientation(options.VizOrientation.VERTICAL)
    panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)
    panel.transformations([steps.of_queries("ABCDE"), steps.red_from("E")])
    for query, name in {"A": f"Last {WINDOW}", "B": f"Worst {WINDOW}", "C": "Usual", "D": "Limit"}.items():
        panel.override_by_query(query, [DynamicConfigValue("displayName", name)])
    _rolling(panel)
    return panel


def _graph(title: str, description: str, unit: str, *targets: Target, series: dict[str, str]) -> timeseries.Panel:
    panel = graph(title, f"{description} {_WHOSE_LIMIT}", unit, *targets, series=series | {"limit": colours.QUIET})
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [8, 8]}, "custom.fillOpacity": 0, "custom.lineWidth": 1}
    panel.override_by_name("limit", [DynamicConfigValue(*each) for each in dashed.items()])
    _rolling(panel)
    return panel.show_points(options.VisibilityMode.NEVER).fill_opacity(12)


def failure_panels(ended: str, failed: str) -> tuple[stat.Panel, timeseries.Panel]:
    failures, all_ended = or_else(count(failed + SERVERS_FAULT, WINDOW)), count(ended, WINDOW)
    targets = _targets(
        latest=f"{failures} / {all_ended}",
        worst=over_time(f"{failures} / ({all_ended} >= {_FEWEST}) > 0", "worst"),
        usual=f"{or_else(count(failed + SERVERS_FAULT, **DAY_BEFORE))} / {count(ended, **DAY_BEFORE)}",
        limit=ERROR_LIMIT,
    )
    zeros = " or ".join(labelled("vector(0)", "blame", blame) for blame in colours.BLAME)
    shares = f"({count(failed + EXPLAINED, WINDOW, 'blame')} or {zeros}) / on () group_left () {all_ended}"
    return _tile(
        "Server's failures",
        "The share that failed for the server's reasons, in the last window of the time range and in its worst. "
        f"As in the alert, a window with fewer than {_FEWEST} calls is not the worst.",
        "percentunit",
        *targets,
    ), _graph(
        "Error rate by blame",
        "The share that failed in the $window before each moment. The blame is the caller's if other arguments "
        "would have worked.",
        "percentunit",
        over_time(shares, "{{blame}}"),
        over_time(ERROR_LIMIT, "limit"),
        series=colours.BLAME,
    )


def p95_panels(timed: str) -> tuple[stat.Panel, timeseries.Panel]:
    """The graph asks the tile's queries too, since they share the costly one."""
    p95, left_out = quantile(0.95, timed, WINDOW), "Calls that waited for the client are left out."
    usual = quantile(0.95, timed, **DAY_BEFORE)
    targets = _targets(latest=p95, worst=over_time(p95, "p95"), usual=usual, limit=P95_LIMIT)
    return _tile(
        "p95",
        f"95% of calls took at most this long, in the last window of the time range and in its worst. {left_out}",
        "ms",
        answers_of(_P95_GRAPH_ID),
    ), _graph(
        "p95 over time",
        f"Of the calls in the $window before each moment. {left_out}",
        "ms",
        *targets,
        over_time(P95_LIMIT, "limit"),
        series={"p95": "purple"},
    ).id(_P95_GRAPH_ID).with_transformation(steps.of_queries("BF"))


def leading_cause(failed: str) -> stat.Panel:
    servers = failed + SERVERS_FAULT
    choices = [(servers, WINDOW), (servers, AUTO), (failed, AUTO)]
    leading = " or on () ".join(f"topk(1, {count(lines + WITH_CAUSE, window, 'cause')})" for lines, window in choices)
    panel = tile(
        "Leading cause",
        "Of the server's failures in the last $window. If there were none, of those in the time range, "
        "and then of the caller's.",
        "string",
        in_range(f"{leading} or on () {labelled('vector(0)', 'cause', 'none')}"),
        words=[colours.by_value(colours.CAUSE | {"none": colours.QUIET})],
    )
    return panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]).fields("/^cause$/"))
