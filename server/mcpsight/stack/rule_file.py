"""Turns grafana/thresholds.toml into the rule file that Grafana provisions."""

import math
from pathlib import Path
from typing import Any

import yaml

from mcpsight.settings import Settings, SettingsError, ToolSettings, read_config
from mcpsight.stack.rules import Rule, all_rules

THRESHOLDS = Path("thresholds.toml")
RULES = Path("provisioning/alerting/rules.yaml")
EVALUATION_SECONDS = 30
# Loki refuses a longer query, and with KeepLast the rule would then stay silent.
_MAX_QUERY_BYTES = 128 * 1024
_HEADER = "# Written from grafana/thresholds.toml by `python -m mcpsight.stack rules`. Do not edit.\n"


def read_thresholds(path: Path) -> Settings:
    if not path.is_file():
        raise SettingsError(f"{path} is not a file. Run this in the repository's root, or pass --thresholds.")
    settings = read_config(path)
    if settings.alert_window < 2 * EVALUATION_SECONDS:
        raise SettingsError(f"{path}: alert_window must be 1m or more, or calls would fall between checks.")
    if any(len(rule.query.encode()) >= _MAX_QUERY_BYTES for rule in all_rules(settings)):
        raise SettingsError(f"{path} has too many different limits for one query. Let more tools share one.")
    return settings


def unused_keys(settings: Settings) -> list[str]:
    """Keys that are valid in config.toml, and were changed here, but play no part in a rule."""
    changed = {key for table in settings.overrides.values() for key in table}
    for given, default in ((settings, Settings(settings.home)), (settings.defaults, ToolSettings())):
        changed |= {key for key in given.__struct_fields__ if getattr(given, key) != getattr(default, key)}
    return sorted(key for key in changed - {"defaults", "overrides"} if not key.startswith("alert_"))


def render(settings: Settings) -> str:
    lookback = math.ceil(settings.alert_window)
    rules = [_provisioned(rule, place, lookback) for place, rule in enumerate(all_rules(settings), 1)]
    group = {"name": "mcpsight", "folder": "MCP alerts", "interval": f"{EVALUATION_SECONDS}s", "rules": rules}
    return _HEADER + yaml.safe_dump({"apiVersion": 1, "groups": [group]}, sort_keys=False, width=110)


def _provisioned(rule: Rule, place: int, lookback: int) -> dict[str, Any]:
    instant = {"queryType": "instant"} if rule.source == "loki" else {"instant": True, "range": False}
    threshold = [{"evaluator": {"type": "gt", "params": [rule.above]}}]
    return {
        "uid": rule.uid,
        "title": rule.title,
        "condition": "C",
        "for": rule.pending,
        "noDataState": "OK",
        "execErrState": "Error" if rule.reports_query_errors else "KeepLast",
        "labels": {"severity": rule.severity},
        "annotations": {
            # With no data, or while the query fails, Grafana supplies no value or -1.
            "summary": "{{ with $values.B }}{{ if gt .Value 0.0 }}" + rule.summary + "{{ end }}{{ end }}",
            "dashboard": rule.dashboard,
            "runbook_panel": str(place),
        },
        "data": [
            _step("A", rule.source, expr=rule.query, **instant) | {"relativeTimeRange": {"from": lookback, "to": 0}},
            _step("B", "__expr__", type="reduce", expression="A", reducer="last"),
            _step("C", "__expr__", type="threshold", expression="B", conditions=threshold),
        ],
    }


def _step(name: str, source: str, **model: Any) -> dict[str, Any]:
    return {"refId": name, "datasourceUid": source, "model": {"refId": name, **model}}
