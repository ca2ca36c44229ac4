"""Alert rules in the forms that Grafana's provisioning and Loki's ruler read."""

from collections.abc import Iterable
from typing import Any

import yaml

from mcpsight.stack.alerts import STACK_RULES
from mcpsight.stack.alerts.rule import GrafanaRule
from mcpsight.stack.logql import number

FOLDER = "MCP alerts"
LOKI_INTERVAL_SECONDS = 60
"""Each evaluation reads a window of lines again, so the rules on Loki run less often than those on Prometheus."""
_RUNBOOK_PANELS = {rule.id: str(place) for place, rule in enumerate(STACK_RULES, 1)}


def for_the_stack() -> str:
    def of(source: str) -> list[dict[str, Any]]:
        return [for_grafana(rule, source) for rule in STACK_RULES if rule.source == source]

    groups = [group("mcpsight", 10, of("prometheus")), group("mcpsight-backstop", LOKI_INTERVAL_SECONDS, of("loki"))]
    content = {"apiVersion": 1, "groups": groups, "deleteRules": retired(["mcp-server-silent"])}
    header = "# Written by scripts/generate. The limits are in grafana/thresholds.toml, which the evaluator reads.\n"
    return header + yaml.safe_dump(content, sort_keys=False, width=110)


def group(name: str, seconds: int, rules: list[dict[str, Any]]) -> dict[str, Any]:
    return {"name": name, "folder": FOLDER, "interval": f"{seconds}s", "rules": rules}


def retired(uids: Iterable[str]) -> list[dict[str, object]]:
    """Grafana keeps a provisioned rule that has merely left its file."""
    return [{"orgId": 1, "uid": uid} for uid in uids]


def for_grafana(rule: GrafanaRule, datasource: str) -> dict[str, Any]:
    instant = {"queryType": "instant"} if rule.source == "loki" else {"instant": True, "range": False}
    threshold = [{"evaluator": {"type": "gt", "params": [rule.above]}}]
    # With no data, or while the query fails, Grafana supplies no value or -1.
    summary = "{{ with $values.B }}{{ if gt .Value 0.0 }}" + rule.summary + "{{ end }}{{ end }}"
    return {
        "uid": rule.id,
        "title": rule.title,
        "condition": "C",
        "for": f"{rule.pending_seconds}s",
        "noDataState": "OK",
        "execErrState": "Error" if rule.reports_query_errors else "KeepLast",
        "labels": _labels(rule),
        "annotations": _annotations(rule) | {"summary": summary},
        "data": [
            _step("A", datasource, expr=rule.query, **instant) | {"relativeTimeRange": {"from": 300, "to": 0}},
            _step("B", "__expr__", type="reduce", expression="A", reducer="last"),
            _step("C", "__expr__", type="threshold", expression="B", conditions=threshold),
        ],
    }


def for_ruler(rule: GrafanaRule) -> dict[str, Any]:
    return {
        "alert": rule.title,
        "expr": f"({rule.query}) > {number(rule.above)}",
        "for": f"{rule.pending_seconds}s",
        "labels": _labels(rule),
        "annotations": _annotations(rule),
    }


def _labels(rule: GrafanaRule) -> dict[str, str]:
    return {"severity": rule.severity} | ({"kind": "event"} if rule.tells_of_event else {})


def _annotations(rule: GrafanaRule) -> dict[str, str]:
    panel = _RUNBOOK_PANELS[rule.runbook_of or rule.id]
    return {"summary": rule.summary, "dashboard": rule.dashboard, "runbook_panel": panel, **rule.link}


def _step(name: str, source: str, **model: Any) -> dict[str, Any]:
    return {"refId": name, "datasourceUid": source, "model": {"refId": name, **model}}
