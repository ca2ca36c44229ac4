"""What the evaluator has decided, from its gauges in Prometheus."""

from grafana_foundation_sdk.builders import dashboard

from mcpsight.rules import RULES
from mcpsight.stack import promql
from mcpsight.stack.logql import any_of, labelled

from . import colours, columns, tables
from .columns import Column
from .panels import AnyPanel, tile
from .queries import PROMETHEUS, SERVER, metric_now

_STATES = {rule.name: rule for rule in RULES if not rule.tells_of_event}
"""A finding is over when it is told, and has a dashboard of its own."""
DOWN = 'rule="server_down"'
# An alert about a whole server or a host names no tool or no server, and passes those filters.
_CHOSEN = f"rule=~{any_of(_STATES)}", "server=~`${server:regex}|`", "tool_name=~`${tool:regex}|`"
NOT_KNOWN = colours.worded(-1, "Not known", colours.DOUBTFUL)


def marks(of_tools: bool = True) -> dashboard.AnnotationQuery:
    """Grafana draws each run of samples as a band, from the alert's start to its end."""
    chosen = _CHOSEN if of_tools else (*_CHOSEN[:2], 'tool_name=""')
    held = f"max by (rule, server, tool_name) (max_over_time({promql.verdicts(*chosen)}[$__interval])) > 0"
    return (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(PROMETHEUS)
        .enable(True)
        .icon_color(colours.BAD)
        .expr(held)
        .step("15s")
        .title_format("Alert")
        .tag_keys("rule,server,tool_name")  # An annotation's text is HTML, so names appear only as tags.
    )


def servers_down() -> AnyPanel:
    down = f"count(count by (server) ({promql.firing(DOWN, SERVER)}))"
    return tile(
        "Servers down",
        "Servers that clients cannot use at the end of the time range. Not known: the evaluator is not judging.",
        "locale",
        metric_now(f"{down} or max({promql.JUDGING}) * 0 or vector(-1)"),
        levels=[(1, colours.BAD)],
        words=[NOT_KNOWN],
        width=3,
    ).height(7)


def firing() -> AnyPanel:
    alerts = promql.firing(*_CHOSEN, keep_rule=True)
    # The value puts an outage first.
    ranked = f"({alerts} and on (rule) {labelled('vector(1)', 'rule', 'server_down')}) * 0 + 1 or ({alerts}) * 0"
    titles = [colours.worded(name, rule.title, colours.SEVERITY[rule.severity]) for name, rule in _STATES.items()]
    shown = [
        Column("rule", "Alert", 140, words=titles),
        columns.SERVER._replace(width=115),
        columns.TOOL._replace(width=140),
    ]
    shown += [Column("summary", "Message at its start"), Column("Value", "Outage", 0, "none")]
    description = "The alerts that hold at the end of the time range, silenced ones too."
    return tables.totals("Alerts", description, shown, metric_now(ranked), sort="-Outage").span(21).height(7)
