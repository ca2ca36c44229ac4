"""The rules that pass on what the evaluator (`mcpsight watch --loki`) has decided."""

from mcpsight.rules import RULES
from mcpsight.rules.rule import Rule
from mcpsight.stack import promql
from mcpsight.stack.alerts.rule import SHARE, WHOLE, GrafanaRule

_DASHBOARDS = {
    "server_down": "mcp-overview",
    "budget_burn": "mcp-tool",
    "error_rate": "mcp-tool",
    "latency_p95": "mcp-tool",
    "server_error_rate": "mcp-tool",
    "caller_errors": "mcp-tool",
    "read_errors": "mcp-requests",
    "auth_rejected": "mcp-requests",
    "host_silent": "mcp-pipeline",
    "recorder_gap": "mcp-pipeline",
}
"""Every other rule is about findings."""
_LIMIT_BOXES = {
    "latency_p95": "p95_limit",
    **dict.fromkeys(("error_rate", "server_error_rate", "caller_errors", "read_errors"), "error_limit"),
}
"""The dashboard's variable that takes the limit which was passed."""
# The label `summary` dates from the alert's start, since a label that changed would make a new alert.
_LATEST = {"error_rate": f" Now: {SHARE}.", "latency_p95": f" Now: {WHOLE} ms."}


def _label(name: str) -> str:
    """Empty if the alert lacks that label. `$labels.name` would give "[no value]", which would end up in links."""
    return f'{{{{ index $labels "{name}" }}}}'


def _passed_on(rule: Rule) -> GrafanaRule:
    link = {"trace": _label("trace")}
    if box := _LIMIT_BOXES.get(rule.name):
        link |= {"window": _label("window"), box: _label("above")}
    return GrafanaRule(
        id=rule.id,
        title=rule.title,
        severity=rule.severity,
        when=rule.when,
        steps=rule.steps,
        source="prometheus",
        query=promql.firing(f'rule="{rule.name}"'),
        summary="{{ $labels.summary }}" + _LATEST.get(rule.name, ""),
        dashboard=_DASHBOARDS.get(rule.name, "mcp-findings"),
        link=link,
        tells_of_event=rule.tells_of_event,
    )


VERDICTS = tuple(map(_passed_on, RULES))
