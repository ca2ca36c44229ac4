"""Queries under the dashboards' filters, and the targets that carry them.

Loki's cost is in the calls that a query lets through: all of a day's are one "scan", and its failures are a
twentieth of that. scripts/bench-dashboards holds Overview and Tool to six scans.
"""

from grafana_foundation_sdk.builders import datasource, loki, prometheus
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from mcpsight.stack.logql import ENDED, FAILED, count, fields, quantile, stream

LOKI = DataSourceRef(type_val="loki", uid="loki")
PROMETHEUS = DataSourceRef(type_val="prometheus", uid="prometheus")
_ANOTHER_PANEL = DataSourceRef(type_val="datasource", uid="-- Dashboard --")

Target = loki.Dataquery | prometheus.Dataquery | datasource.Dataquery

# The step of a graph, and the whole time range of an instant query.
AUTO = "$__auto"
# The time that an alert looks back over. Typed text is encoded, so that it cannot change a query's shape.
WINDOW = "${window:percentencode}"

# Grafana's default format leaves quotes unescaped. No label holds a backtick (promtail/config.yaml).
SERVER = "server=~`${server:regex}`"
TOOL = "tool_name=~`${tool:regex}`"

CALLS = stream(ENDED, SERVER, TOOL)
FAILURES = stream(FAILED, SERVER, TOOL)
CALLERS_FAULT = ' | blame="caller"'

# An error as a sentence. Its type is left out where that says only that the call failed, or is said already.
ERROR_TEXT = (
    '{{ if not (or (hasPrefix .error_type .error_message) (and .error_message (eq .error_type "ToolError" '
    '"tool_error" "unflagged_error" "invalid_result" "protocol_error"))) }}'
    "{{ .error_type }}{{ if .error_message }}: {{ end }}{{ end }}"
    '{{ trimPrefix (print "Error executing tool " .tool_name ": ") .error_message }}'
)


def about(events: str) -> str:
    """A crash or a changed tool list concerns every tool, so events that name none always pass the filter."""
    return stream(f'event=~"{events}"', SERVER, "tool_name=~`${tool:regex}|`")


FINDINGS = about("anomaly") + fields("anomaly", "severity")


def for_one_tool(query: str) -> str:
    """For what costs too much for all tools. Several names, or All, equal no tool's name."""
    return query.replace(TOOL, "tool_name=`${tool:raw}`")


def formatted(**templates: str) -> str:
    """Stages that make labels from templates, each of which can use those before it."""
    return "".join(f" | label_format {name}=`{template}`" for name, template in templates.items())


def or_else(query: str, value: int = 0) -> str:
    """Tells "nothing happened" from "Loki did not answer", since only the second is then empty."""
    constant = f"vector({value})" if value >= 0 else f"(vector(0) - {-value})"  # LogQL's vector() takes no sign.
    return f"({query} or on () {constant})"


def count_by_step(lines: str, by: str) -> str:
    """Each step is stamped with its start. Stamped with its end, the newest would lie past the graph's edge."""
    return count(lines, AUTO, by, ago=f"-{AUTO}")


def quantile_by_step(share: float, lines: str, by: str = "", of: str = "duration_ms") -> str:
    return quantile(share, lines, AUTO, by, of, ago=f"-{AUTO}")


def over_time(query: str, legend: str) -> loki.Dataquery:
    return loki.Dataquery().datasource(LOKI).expr(query).query_type("range").legend_format(legend)


def in_range(query: str) -> loki.Dataquery:
    return loki.Dataquery().datasource(LOKI).expr(query).query_type("instant")


def newest_lines(query: str, limit: int) -> loki.Dataquery:
    """Each has its time in the label `at`, since Grafana's own name for that column depends on a feature toggle."""
    timed = query + formatted(at="{{ __timestamp__ | unixEpochMillis }}")
    return loki.Dataquery().datasource(LOKI).expr(timed).query_type("range").max_lines(limit)


def answers_of(panel_id: int) -> datasource.Dataquery:
    """Another panel's answers, at no further cost."""
    return datasource.Dataquery().datasource(_ANOTHER_PANEL).panel_id(panel_id)


def metric(query: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(PROMETHEUS).expr(query).range().legend_format(legend)


def metric_now(query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(PROMETHEUS).expr(query).instant().format(PromQueryFormat.TABLE)
