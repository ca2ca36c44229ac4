"""The alert rules as files: for Grafana to provision, and for Loki's ruler."""

import json
import math
from pathlib import Path
from typing import Any

import yaml

from mcpsight import rules
from mcpsight.rules.rule import Detail, Rule
from mcpsight.rules.scopes import Limit, Scope
from mcpsight.settings import Settings, SettingsError, ToolSettings, read_config
from mcpsight.stack.logql import JOB, labelled, span

THRESHOLDS = Path("thresholds.toml")
RULES = Path("provisioning/alerting/rules.yaml")
EVALUATION_SECONDS = 30
_SELDOM_SECONDS = 120
# Loki refuses a longer query, and with KeepLast the rule would then stay silent.
_MAX_QUERY_BYTES = 128 * 1024
_HEADER = "# Written from grafana/thresholds.toml by `python -m mcpsight.stack rules`. Do not edit.\n"
# Grafana takes a rule for healthy if any of its queries is empty. No alert has this label, so none takes its value.
_NEVER_EMPTY = labelled("vector(0)", "placeholder", "true")


def read_thresholds(path: Path) -> Settings:
    if not path.is_file():
        raise SettingsError(f"{path} is not a file. Run this in the repository's root, or pass --thresholds.")
    settings = read_config(path)
    check_thresholds(settings, path)
    return settings


def check_thresholds(settings: Settings, source: object) -> None:
    if settings.alert_window < 2 * EVALUATION_SECONDS:
        raise SettingsError(f"{source}: alert_window must be 1m or more, or calls would fall between checks.")
    if any(len(rule.query(settings).encode()) >= _MAX_QUERY_BYTES for rule in rules.RULES):
        raise SettingsError(f"{source} has too many different limits for one query. Let more tools share one.")


def unused_keys(settings: Settings) -> list[str]:
    """Keys that are valid in config.toml, and were changed here, but play no part in a rule."""
    # A tool's own hung_after says that its habit excuses no hang.
    changed = {key for table in settings.overrides.values() for key in table} - {"hung_after"}
    for given, default in ((settings, Settings(settings.home)), (settings.defaults, ToolSettings())):
        changed |= {key for key in given.__struct_fields__ if getattr(given, key) != getattr(default, key)}
    return sorted(key for key in changed - {"defaults", "overrides"} if not key.startswith("alert_"))


def render(settings: Settings) -> str:
    return _HEADER + grafana_rules(settings)


def grafana_rules(
    settings: Settings, job: str = JOB, loki_uid: str = "loki", prometheus_uid: str | None = "prometheus"
) -> str:
    """With no Prometheus, the rules about the stack itself are left out."""
    uids = {"loki": loki_uid, "prometheus": prometheus_uid}
    provisioned = {
        rule.id: _provisioned(rule, settings, job, uid) for rule in rules.RULES if (uid := uids[rule.source])
    }
    groups = [{"folder": "MCP alerts"} | group for group in _groups(settings, provisioned)]
    return _as_yaml({"apiVersion": 1, "groups": groups})


def ruler_rules(settings: Settings, job: str = JOB) -> str:
    alerts = {rule.id: _for_ruler(rule, settings, job) for rule in rules.RULES if rule.source == "loki"}
    return _as_yaml({"groups": _groups(settings, alerts)})


def _groups(settings: Settings, rendered: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    # At least twice in each window, and in Grafana's steps of ten seconds.
    seldom = min(_SELDOM_SECONDS, int(settings.alert_window / 20) * 10)
    return [
        {
            "name": name,
            "interval": f"{seconds}s",
            "rules": [rendered[rule.id] for rule in rules.RULES if rule.id in rendered and rule.can_wait == can_wait],
        }
        for name, seconds, can_wait in (("mcpsight", EVALUATION_SECONDS, False), ("mcpsight-seldom", seldom, True))
    ]


def _for_ruler(rule: Rule, settings: Settings, job: str) -> dict[str, Any]:
    return {
        "alert": rule.title,
        "expr": rule.query(settings, job),
        "for": _pending(rule),
        "labels": _labels(rule),
        "annotations": _annotations(rule, settings, [_looked_up(each, rule, settings, job) for each in rule.details]),
    }


def _as_yaml(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, width=110)


def _pending(rule: Rule) -> str:
    return span(rule.pending) if rule.pending else "0s"


def _labels(rule: Rule) -> dict[str, str]:
    return {"severity": rule.severity} | ({"kind": "event"} if rule.tells_of_event else {})


def _annotations(rule: Rule, settings: Settings, sentences: list[str], about_value: str = "%s") -> dict[str, str]:
    """`about_value` puts a template where `.Value` is the query's."""
    window = span(settings.alert_window)
    return {
        "summary": about_value % (rule.summary.replace("WINDOW", window) + "".join(sentences)),
        "dashboard": rule.dashboard,
        "runbook_panel": str(rules.RULES.index(rule) + 1),
        **({"window": window} if rule.link else {}),
        **{variable: about_value % value for variable, value in rule.link.items()},
    }


def _looked_up(detail: Detail, rule: Rule, settings: Settings, job: str) -> str:
    """The ruler runs a template's query only for an alert that holds, and here only over that alert's lines."""
    tools = ("tool_name=%[2]q",) if "tool_name" in rule.by else ()
    scope = Scope(job.replace("%", "%%"), settings.alert_window, Limit(0, 0, False), ("server=%[1]q",), tools)
    query = f"printf {json.dumps(detail.logql(scope))} $labels.server $labels.tool_name"
    sentence = f"{{{{ if eq .Labels.method $labels.method }}}}{detail.sentence}{{{{ end }}}}"
    return f"{{{{ range query ({query}) }}}}{sentence}{{{{ end }}}}"


def _if_measured(step: str, template: str) -> str:
    # With no data, or while the query fails, Grafana supplies no value or -1.
    return f"{{{{ with $values.{step} }}}}{{{{ if gt .Value 0.0 }}}}{template}{{{{ end }}}}{{{{ end }}}}"


def _provisioned(rule: Rule, settings: Settings, job: str, source: str) -> dict[str, Any]:
    instant = {"queryType": "instant"} if rule.source == "loki" else {"instant": True, "range": False}

    def measured(name: str, reduced: str, query: str) -> list[dict[str, Any]]:
        reach = {"relativeTimeRange": {"from": math.ceil(settings.alert_window), "to": 0}}
        return [
            _step(name, source, expr=query, **instant) | reach,
            _step(reduced, "__expr__", type="reduce", expression=name, reducer="last"),
        ]

    steps = measured("A", "B", rule.query(settings, job))
    for detail in rule.details:
        query = rule.over_scopes(detail.logql, settings, job)
        steps += measured(f"{detail.name}_query", detail.name, f"{query}\nor {_NEVER_EMPTY}")
    above_zero = [{"evaluator": {"type": "gt", "params": [0]}}]
    sentences = [_if_measured(detail.name, detail.sentence) for detail in rule.details]
    return {
        "uid": rule.id,
        "title": rule.title,
        "condition": "C",
        "for": _pending(rule),
        "noDataState": "OK",
        "execErrState": "Error" if rule.reports_query_errors else "KeepLast",
        "labels": _labels(rule),
        "annotations": _annotations(rule, settings, sentences, _if_measured("B", "%s")),
        "data": [*steps, _step("C", "__expr__", type="threshold", expression="B", conditions=above_zero)],
    }


def _step(name: str, source: str, **model: Any) -> dict[str, Any]:
    return {"refId": name, "datasourceUid": source, "model": {"refId": name, **model}}
