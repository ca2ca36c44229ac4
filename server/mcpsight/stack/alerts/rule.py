"""The shape of a Grafana alert rule: one query and a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

WHOLE = '{{ printf "%.0f" .Value }}'
SHARE = "{{ humanizePercentage .Value }}"


@dataclass(frozen=True, kw_only=True)
class GrafanaRule:
    id: str
    title: str
    severity: Literal["warning", "critical"] = "warning"
    when: str = ""
    """With `steps`, the runbook, in Markdown."""
    steps: tuple[str, ...] = ()
    source: Literal["loki", "prometheus"]
    query: str
    above: float = 0
    pending_seconds: int = 0
    summary: str
    """A Prometheus template, in which `.Value` is the query's value. The Slack template adds the names, escaped."""
    dashboard: str
    link: Mapping[str, str] = field(default_factory=dict)
    """Further annotations, from which the Slack template makes its links."""
    tells_of_event: bool = False
    """It is about something that happened, so no message says that it has ended."""
    reports_query_errors: bool = False
    """Set on one rule only, or a dead datasource would send one alert for each rule."""
    runbook_of: str | None = None
    """The id of another rule, whose runbook serves for this one."""
