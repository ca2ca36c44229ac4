"""Grafana's files, and the substitutions that Grafana makes in a query before sending it."""

import json
import re
from urllib.parse import quote

import yaml

from mcpsight.stack.export import alerting
from stack.local import ROOT

GRAFANA = ROOT / "grafana"
DASHBOARDS = {
    (board := json.loads(path.read_text()))["uid"]: board for path in sorted(GRAFANA.glob("dashboards/*.json"))
}
TEXT_BOXES = {
    variable["name"]: variable["current"]["value"]
    for board in DASHBOARDS.values()
    for variable in board["templating"].get("list", [])
    if variable["type"] == "textbox" or variable["name"] == "by"
} | {"trace_url": ""}
PROVISIONING = {path.name: yaml.safe_load(path.read_text()) for path in sorted(GRAFANA.glob("provisioning/*/*.yaml"))}


def rules_in(rule_file):
    return {rule["uid"]: rule for group in rule_file["groups"] for rule in group["rules"]}


RULES = rules_in(PROVISIONING["rules.yaml"])


def query_of(rule):
    return rule["data"][0]["model"]["expr"]


def firing(rule, values):
    """The series that pass the rule's threshold step."""
    (limit,) = rule["data"][-1]["model"]["conditions"][0]["evaluator"]["params"]
    return {labels: value for labels, value in values.items() if value > limit}


def alerts(stack, rule, at=None):
    """The rule's alerts, by its query on a real Loki or Prometheus."""
    query = query_of(rule)
    on_loki = "queryType" in rule["data"][0]["model"]
    return firing(rule, stack.logql(query, at) if on_loki else stack.promql(query, time=at))


def with_limits(settings):
    """The rules that `export grafana` writes for these settings."""
    return rules_in(yaml.safe_load(alerting.grafana_rules(settings, "loki")))


def panels_of(board):
    """Those in a folded row too."""
    return [panel for top in board["panels"] for panel in top.get("panels", [top])]


def targets(datasource):
    """Every panel's queries of one datasource, as "dashboard/panel/letter"."""
    return {
        f"{uid.removeprefix('mcp-')}/{panel['title']}/{target['refId']}": target
        for uid, board in DASHBOARDS.items()
        for panel in panels_of(board)
        for target in panel.get("targets", [])
        if target["datasource"]["uid"] == datasource
    }


def interpolate(query, seconds, **variables):
    """A variable that is not given is All, or its text box's default."""
    variables = TEXT_BOXES | variables

    def formatted(found):
        name, form = found.groups()
        if form == "percentencode":
            return quote(variables[name], safe="")
        if form == "raw":
            return ",".join(variables.get(name, [".*"]))
        assert form == "regex"
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in variables.get(name, [])]
        return f"({'|'.join(escaped)})" if escaped[1:] else "".join(escaped) or ".*"

    query = re.sub(r"\$__(auto|rate_interval|interval|range)", f"{seconds}s", query)
    return re.sub(r"\$\{(\w+):(\w+)\}", formatted, query)
