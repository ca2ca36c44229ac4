"""A figure as an alert judges it: over a rolling window, beside the limit that the alert's link names."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from mcpsight.settings import Settings, ToolSettings
from mcpsight.stack.logql import SERVERS_FAULT, WITH_CAUSE, count, labelled, number, quantile, span

from . import colours, columns, steps
from .board import text_box
from .panels import graph, tile
from .queries import AUTO, CALLERS_FAULT, WINDOW, Target, answers_of, for_one_tool, in_range, or_else, over_time

WINDOW_BOX = text_box("window", "Window", span(Settings(Path()).alert_window), hidden=True)
ERROR_LIMIT_BOX = text_box("error_limit", "Error limit", number(columns.ERROR_LIMIT))
P95_LIMIT_BOX = text_box("p95_limit", "p95 limit in ms", number(columns.P95_LIMIT_MS))
ERROR_LIMIT, P95_LIMIT = "vector(${error_limit:percentencode})", "vector(${p95_limit:percentencode})"

NO_CALLS = colours.worded(-1, "No calls", colours.QUIET)
_DAY_BEFORE = {"window": "24h", "ago": "30m"}
"""As for the alerts, the baseline ends before an incident begins."""
_P95_ID, _FAILURES_ID = 200, 201
_JUDGED = "judged"
_FEWEST = ToolSettings().alert_min_calls
_WHOSE_LIMIT = "The limit is that of the alert whose link opened this page, and otherwise the default."


def _graph(
    title: str,
    description: str,
    unit: str,
    *,
    latest: str,
    rolling: Target,
    usual: str,
    limit: str,
    series: dict[str, str],
) -> timeseries.Panel:
    """It asks its tile's queries too, A to E, since they share the costly one, A. Grafana puts a range query first."""
    threshold = f"{limit} + 0.000000001"  # To be at the limit is not to be over it.
    targets = [rolling, in_range(or_else(latest, -1)), in_range(for_one_tool(usual)), in_range(limit)]
    targets += [in_range(threshold), over_time(limit, "limit")]
    panel = graph(title, f"{description} {_WHOSE_LIMIT}", unit, *targets, series=series | {"limit": colours.QUIET})
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [8, 8]}, "custom.fillOpacity": 0, "custom.lineWidth": 1}
    panel.override_by_name("limit", [DynamicConfigValue(*each) for each in dashed.items()])
    # Steps are shorter than the window, so that no call falls between two, for ranges of up to a week.
    panel.interval("30s").max_data_points(2500).transformations([steps.of_queries("AF"), steps.drop(_JUDGED)])
    return panel.show_points(options.VisibilityMode.NEVER).fill_opacity(12)


def _tile(title: str, description: str, unit: str, graph_id: int) -> stat.Panel:
    description += f" Usual is the day before, and is left out for several tools. {_WHOSE_LIMIT}"
    panel = tile(title, description, unit, answers_of(graph_id), width=7, words=[NO_CALLS])
    panel.reduce_options(common.ReduceDataOptions().calcs(["max"])).orientation(options.VizOrientation.VERTICAL)
    panel.transformations([steps.of_queries("ABCDE"), steps.drop(*colours.BLAME), steps.red_from("E")])
    for query, name in {"A": f"Worst {WINDOW}", "B": f"Last {WINDOW}", "C": "Usual", "D": "Limit"}.items():
        panel.override_by_query(query, [DynamicConfigValue("displayName", name)])
    return panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)


def _shares(ended: str, failed: str) -> str:
    """Three series from one count of the calls: the share for each blame, and the server's where an alert would judge.

    There were enough calls for that just where the share is at most the failures over that number.
    """
    servers = labelled(count(failed + SERVERS_FAULT, WINDOW), "blame", _JUDGED)

    def for_each_blame(value: int) -> str:
        return " or ".join(labelled(f"vector({value})", "blame", blame) for blame in colours.BLAME)

    callers = count(failed + CALLERS_FAULT, WINDOW, "blame")
    failures = f"{labelled(servers, 'blame', 'server')} or {callers} or {for_each_blame(0)} or {servers}"
    at_most = f"{for_each_blame(1)} or {servers} / {_FEWEST}"
    return f"(({failures}) / on () group_left () {count(ended, WINDOW)}) <= ({at_most})"


def failure_panels(ended: str, failed: str) -> tuple[stat.Panel, timeseries.Panel]:
    def share(window: str, ago: str = "") -> str:
        return f"{or_else(count(failed + SERVERS_FAULT, window, ago=ago))} / {count(ended, window, ago=ago)}"

    over_the_range = _graph(
        "Error rate by blame",
        "The share that failed in the $window before each moment. The blame is the caller's if other arguments "
        "would have worked.",
        "percentunit",
        latest=share(WINDOW),
        rolling=over_time(_shares(ended, failed), "{{blame}}"),
        usual=share(**_DAY_BEFORE),
        limit=ERROR_LIMIT,
        series=colours.BLAME,
    )
    description = (
        "The share that failed for the server's reasons, in the worst window of the time range and in its last. "
        f"As in the alert, a window with fewer than {_FEWEST} calls is not the worst."
    )
    return _tile("Server's failures", description, "percentunit", _FAILURES_ID), over_the_range.id(_FAILURES_ID)


def callers_mistakes(ended: str, failed: str) -> stat.Panel:
    share = f"{or_else(count(failed + CALLERS_FAULT, WINDOW))} / {count(ended, WINDOW)}"
    description = "The share in the last $window for which other arguments would have worked."
    panel = tile("Caller's mistakes", description, "percentunit", in_range(or_else(share, -1)), words=[NO_CALLS])
    return panel.display_name(f"Last {WINDOW}").text_mode(options.BigValueTextMode.VALUE_AND_NAME)


def p95_panels(timed: str) -> tuple[stat.Panel, timeseries.Panel]:
    p95, left_out = quantile(0.95, timed, WINDOW), "Calls that waited for the client are left out."
    over_the_range = _graph(
        "p95 over time",
        f"Of the calls in the $window before each moment. {left_out}",
        "ms",
        latest=p95,
        rolling=over_time(p95, "p95"),
        usual=quantile(0.95, timed, **_DAY_BEFORE),
        limit=P95_LIMIT,
        series={"p95": "purple"},
    )
    description = "95% of calls took at most this long, in the worst window of the time range and in its last."
    return _tile("p95", f"{description} {left_out}", "ms", _P95_ID), over_the_range.id(_P95_ID)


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
        width=3,
        words=colours.in_words(colours.CAUSE | {"none": colours.QUIET}),
    )
    return panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]).fields("/^cause$/"))
