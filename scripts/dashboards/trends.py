"""Read from the roll-ups in Prometheus, whose samples are increments: an hour's calls, or six hours' durations."""

from grafana_foundation_sdk.builders import dashboard, timeseries
from grafana_foundation_sdk.models.dashboard import Dashboard, FieldColorModeId

from mcpsight.stack import promql

from . import alerts, colours, columns, steps, tables
from .board import a_filter, finish, frame
from .columns import Column
from .limits import NO_CALLS
from .panels import AnyPanel, bars, calls_tile, durations, graph, tile
from .queries import PROMETHEUS, SERVER, TOOL, metric, metric_now, or_else

_RANGE, _MONTH = "[$__range]", "[30d]"
# Each step is stamped with its start. Stamped with its end, today would lie past the graph's edge.
_STEP = "[$__interval] offset -$__interval"
_ROUGHLY = "Percentiles come from buckets, and are within 10% of the true value."
_SERVERS, _CALLERS = 'blame="server"', 'blame="caller"'


def _calls(window: str, by: str = "", *matchers: str) -> str:
    return f"sum by ({by}) (sum_over_time(mcp_rollup_calls{{{', '.join([SERVER, TOOL, *matchers])}}}{window}))"


def _share(window: str, by: str, matcher: str) -> str:
    return f"({_calls(window, by, matcher)} or {_calls(window, by)} * 0) / ({_calls(window, by)} > 0)"


def _p95(window: str, by: str) -> str:
    summed = f"sum by ({by}, le) (sum_over_time(mcp_rollup_duration_ms_bucket{{{SERVER}, {TOOL}}}{window}))"
    return f"histogram_quantile(0.95, {summed}) >= 0"


def _by_day(panel: timeseries.Panel) -> timeseries.Panel:
    return panel.interval("6h").max_data_points(30)


def _tiles() -> list[AnyPanel]:
    def share(title: str, description: str, matcher: str) -> AnyPanel:
        target = metric_now(or_else(_share(_RANGE, "", matcher), -1))
        return tile(title, description, "percentunit", target, width=6, words=[NO_CALLS]).decimals(1)

    return [
        calls_tile(
            "Tool calls that ended in the hours that begin in the time range. The count is exact.",
            metric_now(or_else(_calls(_RANGE))),
            width=6,
        ),
        share("Server's failures", "Calls that failed for the server's reasons.", _SERVERS),
        share("Caller's mistakes", "Calls for which other arguments would have worked.", _CALLERS),
        tile(
            "Last update",
            "Time since these figures were brought up to date from Loki. If it grows, see the audit service's log.",
            "s",
            metric_now(or_else("time() - max(mcp_rollup_timestamp_seconds > 0)", -1)),
            width=6,
            levels=[(600, colours.BAD)],
            words=[colours.worded(-1, "Not running", colours.BAD)],
        )
        .decimals(0)
        .time_from("5m")
        .hide_time_override(True),
    ]


def _objectives() -> list[AnyPanel]:
    """Over 30 days, whatever the time range, as the budget alert and `report` count them."""

    objective = f"max by (server, tool_name) (mcpsight_slo{{{SERVER}}})"

    def for_each_objective(*matchers: str) -> str:
        """A tool with an objective of its own counts alone, and the server's other tools together."""
        by_tool = _calls(_MONTH, "server, tool_name", *matchers).replace(f", {TOOL}", "")
        return f"({by_tool} and {objective} or sum by (server) ({by_tool} unless {objective}))"

    # Each mention of the calls reads a month of samples, so the tiles fill in their zeros from elsewhere.
    ratio = f"{for_each_objective(_SERVERS)} / ({for_each_objective()} > 0)"
    failing = f"({ratio} or {for_each_objective()} * 0)"
    left = f"1 - ({ratio} or {objective} * 0) / (1 - {objective})"
    available = f"1 - {or_else(_calls(_MONTH, '', _SERVERS))} / ({_calls(_MONTH)} > 0)"
    # Each outage is a series of its own, whose value is the seconds that it has lasted.
    outages = f"max without (job, instance) (max_over_time({promql.verdicts(alerts.DOWN, SERVER)}{_MONTH}))"
    none_seen = f"max({promql.JUDGING}) * 0"
    spent = [(-1e9, colours.BAD), (1e-9, colours.DOUBTFUL), (0.25, colours.PLAIN)]
    # A budget can be any figure up to 1.
    no_objective = colours.worded(2, "No slo is set", colours.QUIET)
    not_known = colours.worded(3, "Not known", colours.DOUBTFUL)
    about_down = (
        "The outages that the evaluator has seen in 30 days, added up. A call that never arrives counts only here."
    )
    tiles = [
        tile(
            "Availability, 30 days",
            "The share of calls that did not fail for the server's reasons.",
            "percentunit",
            metric_now(or_else(available, -1)),
            width=8,
            words=[NO_CALLS],
        ).decimals(3),
        tile(
            "Budget left, 30 days",
            "The share of the failures that slo allows which is still unspent, for the objective with the least.",
            "percentunit",
            metric_now(f"min({left}) or {none_seen} + 2 or vector(3)"),
            width=8,
            levels=spent,
            words=[no_objective, not_known],
        ).decimals(0),
        tile(
            "Time down, 30 days",
            about_down,
            "s",
            metric_now(f"sum({outages}) or {none_seen} or vector(-1)"),
            width=8,
            levels=[(1, colours.DOUBTFUL)],
            words=[alerts.NOT_KNOWN],
        ),
    ]
    listed = tables.totals(
        "Objectives, 30 days",
        f"Each tool with an slo of its own, and each server's other tools together. Time down: {about_down}",
        [
            columns.SERVER._replace(width=None),
            Column("tool_name", "Tool"),
            Column("Value #A", "Availability", 130, "percentunit", decimals=3),
            Column("Value #B", "Objective", 130, "percentunit", decimals=3),
            Column("Value #C", "Budget left", 130, "percentunit", levels=spent, decimals=0),
            Column("Value #D", "Time down", 130, "s"),
        ],
        # Grafana joins rows by the columns that every answer has, so a server's row needs a tool's name too.
        *(
            metric_now(f'label_replace({query}, "tool_name", "(server)", "tool_name", "")')
            for query in (f"1 - {failing}", objective, left, f"sum by (server) ({outages})")
        ),
        sort="Server,Tool",
    )
    return [*tiles, listed.height(6)]


def _table(title: str, description: str, name: Column, sort: str) -> AnyPanel:
    by = f"server, {name.field}"
    return tables.totals(
        title,
        f"{description} {_ROUGHLY}",
        [
            columns.SERVER,
            name,
            columns.a_count("Value #A", "Calls"),
            columns.a_share("Value #B", "Server's failures", "server", 135),
            columns.a_share("Value #D", "Caller's mistakes", "caller", 140),
            columns.a_duration("Value #C", "p95 ±10%")._replace(width=100),
        ],
        metric_now(_calls(_RANGE, by)),
        metric_now(_share(_RANGE, by, _SERVERS)),
        metric_now(_p95(_RANGE, by)),
        metric_now(_share(_RANGE, by, _CALLERS)),
        sort=sort,
        then=[steps.rows_where("Value #A", "greater", 0)],
    ).height(7)


def build() -> Dashboard:
    filters = [
        a_filter(name).datasource(PROMETHEUS).query(f"label_values(mcp_rollup_calls{within}, {label})")
        for name, label, within in (("server", "server", ""), ("tool", "tool_name", f"{{{SERVER}}}"))
    ]
    page = frame("Trends", "Is it getting better or worse?", *filters).time("now-7d", "now").refresh("15m")
    by_version = metric(_calls(_STEP, "server, server_version") + " > 0", "{{server}} {{server_version}}")
    by_cause = metric(_calls(_STEP, "cause", 'cause!=""') + " > 0", "{{cause}}")
    distinct = dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC)
    graphs = [
        bars(
            "Calls by version", "Calls that ended in each step, by server and its version.", by_version, width=12
        ).color_scheme(distinct),
        bars(
            "Failures by cause",
            "Failed calls in each step, whoever is to blame.",
            by_cause,
            width=12,
            series=colours.CAUSE,
        ),
        graph(
            "Server's failures by server",
            "The share of calls that failed for the server's reasons.",
            "percentunit",
            metric(_share(_STEP, "server", _SERVERS), "{{server}}"),
            width=12,
        ).axis_soft_max(0.01),
        durations("p95 by server (within 10%)", _ROUGHLY, metric(_p95(_STEP, "server"), "{{server}}"), width=12),
    ]
    *objectives, by_objective = _objectives()
    # Each p95 reads a hundred series for every tool, which costs more than all the counts together.
    folded = [
        by_objective,
        _table("Versions", "Each version that served a call.", Column("server_version", "Version"), "Server"),
        _table(
            "Tools",
            "Every tool that was called.",
            columns.TOOL._replace(width=None, link=columns.TOOL_IN_THE_LAST_DAY),
            "-Calls",
        ),
    ]
    return finish(
        page, [*objectives, *_tiles(), *map(_by_day, graphs)], folded=("Objectives, versions and tools", folded)
    )
