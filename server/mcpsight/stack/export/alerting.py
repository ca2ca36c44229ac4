"""Short rules and the stack's Slack messages, made to sit beside a team's own. No file holds a notification policy."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
import yaml

from mcpsight.settings import Settings
from mcpsight.stack.alerts import files
from mcpsight.stack.alerts.plain import with_fixed_limits
from mcpsight.stack.export.sources import of_stack

_OURS = {"service": "mcpsight"}
# Never empty, even if the variable is not set: an empty URL would keep the team's Grafana from starting.
_WEBHOOK = "https://hooks.slack.com/services/$MCPSIGHT_SLACK_WEBHOOK_PATH"
_WEBHOOK_FILE = "/etc/alertmanager/mcpsight-slack-webhook"
_GRAFANAS_GROUPS = ["grafana_folder", "alertname"]
"""A rule that names its own contact point must group by these."""
_LEFT_TO_WATCH = [
    f"mcp-{name}"
    for name in (
        *("server-error-rate", "caller-errors", "read-errors", "auth-rejected", "server-silent", "host-silent"),
        *("loop", "hang", "large-reply", "drift", "violation", "finding-spread", "other-finding", "critical-finding"),
    )
]
"""The rules that 0.2 exported, and that only `watch --loki` has now."""
_MARKED_PANELS = {"mcp-error-rate": "201", "mcp-latency-p95": "200"}
"""Grafana marks on these panels of the Tool dashboard when the rule's alerts began and ended."""


class _Route(msgspec.Struct):
    receiver: str
    group_wait: str
    group_interval: str
    repeat_interval: str
    group_by: list[str] = []
    object_matchers: list[tuple[str, str, str]] = []
    routes: list["_Route"] = []

    def timing(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ("group_wait", "group_interval", "repeat_interval")}


class _Receiver(msgspec.Struct, rename="camel"):
    settings: dict[str, str]
    disable_resolve_message: bool = False


class _ContactPoint(msgspec.Struct):
    name: str
    receivers: tuple[_Receiver]


class _Slack(msgspec.Struct, rename="camel"):
    """grafana/provisioning/alerting/slack.yaml"""

    contact_points: list[_ContactPoint]
    policies: tuple[_Route]
    templates: tuple[dict[str, str]]

    def receivers(self) -> dict[str, _Receiver]:
        return {self.name_for(point.name): point.receivers[0] for point in self.contact_points}

    def name_for(self, stacks_name: str) -> str:
        """There is one channel here, so contact points differ only in whether they say "Resolved"."""
        (receiver,) = next(point.receivers for point in self.contact_points if point.name == stacks_name)
        return "mcpsight-findings" if receiver.disable_resolve_message else "mcpsight"

    def route_for(self, labels: Mapping[str, str]) -> _Route:
        (root,) = self.policies
        fitting = (each for each in root.routes if all(labels.get(name) == to for name, _, to in each.object_matchers))
        return next(fitting, root)


@cache
def _slack() -> _Slack:
    return msgspec.yaml.decode(of_stack("grafana/provisioning/alerting/slack.yaml"), type=_Slack)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # People copy parts of these files.

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _as_yaml(about: str, content: object) -> str:
    comment = "".join(f"# {line}\n" for line in about.splitlines())
    return comment + yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=110, allow_unicode=True)


def _as_ours(rule: dict[str, Any], loki_uid: str) -> dict[str, Any]:
    """With the label that a team routes by, and the datasource that the message's link must choose."""
    return rule | {"labels": rule["labels"] | _OURS, "annotations": rule["annotations"] | {"loki": loki_uid}}


def _rules_for_grafana(settings: Settings, loki_uid: str) -> list[dict[str, Any]]:
    slack = _slack()
    rules = [_as_ours(files.for_grafana(rule, loki_uid), loki_uid) for rule in with_fixed_limits(settings)]
    for rule in rules:
        route = slack.route_for(rule["labels"])
        group_by = dict.fromkeys([*_GRAFANAS_GROUPS, *(route.group_by or slack.policies[0].group_by)])
        rule["notification_settings"] = {
            "receiver": slack.name_for(route.receiver),
            "group_by": list(group_by),
            **route.timing(),
        }
        if panel := _MARKED_PANELS.get(rule["uid"]):
            rule["annotations"] |= {"__dashboardUid__": "mcp-tool", "__panelId__": panel}
    return rules


def grafana_rules(settings: Settings, loki_uid: str) -> str:
    group = files.group("mcpsight", files.LOKI_INTERVAL_SECONDS, _rules_for_grafana(settings, loki_uid))
    about = (
        "For Grafana's provisioning/alerting folder, together with mcpsight-slack.yaml.\n"
        "Each rule names its contact point. Without its notification_settings, it follows your own policies."
    )
    return _as_yaml(about, {"apiVersion": 1, "groups": [group], "deleteRules": files.retired(_LEFT_TO_WATCH)})


def _receivers_for_grafana() -> dict[str, dict[str, object]]:
    return {
        name: {
            "uid": name,
            "type": "slack",
            "disableResolveMessage": receiver.disable_resolve_message,
            "settings": receiver.settings | {"url": _WEBHOOK},
        }
        for name, receiver in _slack().receivers().items()
    }


def _template_for_grafana() -> str:
    return _slack().templates[0]["template"].replace("cannot query Prometheus", "cannot query Loki")


def contact_points() -> str:
    points = [{"name": name, "receivers": [receiver]} for name, receiver in _receivers_for_grafana().items()]
    templates = [{"name": "mcpsight", "template": _template_for_grafana()}]
    about = (
        "For Grafana's provisioning/alerting folder. In Grafana's environment, set MCPSIGHT_SLACK_WEBHOOK_PATH to the\n"
        "end of the webhook's URL, such as T000/B000/XXXX."
    )
    return _as_yaml(about, {"apiVersion": 1, "contactPoints": points, "templates": templates})


def api_requests(settings: Settings, loki_uid: str) -> dict[str, str]:
    """The bodies that create.sh sends, by file name. Unlike provisioned rules, these can be edited in Grafana."""
    place = {"orgID": 1, "folderUID": "mcpsight-alerts", "ruleGroup": "mcpsight"}
    bodies = {
        "folder": {"uid": place["folderUID"], "title": files.FOLDER},
        "template": {"template": _template_for_grafana()},
        **{f"contact-{name}": {"name": name} | receiver for name, receiver in _receivers_for_grafana().items()},
        **{f"rule-{rule['uid']}": rule | place for rule in _rules_for_grafana(settings, loki_uid)},
    }
    return {f"{name}.json": json.dumps(body, indent=2) + "\n" for name, body in bodies.items()}


def ruler_rules(settings: Settings, loki_uid: str) -> str:
    rules = [_as_ours(files.for_ruler(rule), loki_uid) for rule in with_fixed_limits(settings)]
    group = {"name": "mcpsight", "interval": f"{files.LOKI_INTERVAL_SECONDS}s", "rules": rules}
    return _as_yaml("For Loki's ruler. Use these or the rules for Grafana, not both.", {"groups": [group]})


def alertmanager() -> str:
    slack = _slack()

    def as_route(route: _Route, matchers: list[tuple[str, str, str]]) -> dict[str, object]:
        return {
            "matchers": [f'{name}{relation}"{value}"' for name, relation, value in matchers],
            "receiver": slack.name_for(route.receiver),
            **({"group_by": route.group_by} if route.group_by else {}),
            **route.timing(),
            **({"routes": [as_route(each, each.object_matchers) for each in route.routes]} if route.routes else {}),
        }

    def as_slack(receiver: _Receiver) -> dict[str, object]:
        title, text = receiver.settings["title"], receiver.settings["text"]
        # The default fallback would hold labels unescaped.
        shown = {"title": title, "text": text, "fallback": title}
        return {"api_url_file": _WEBHOOK_FILE, "send_resolved": not receiver.disable_resolve_message, **shown}

    ours = as_route(slack.policies[0], [(name, "=", value) for name, value in _OURS.items()])
    receivers = [{"name": name, "slack_configs": [as_slack(each)]} for name, each in slack.receivers().items()]
    about = (
        "It runs as it is. To join your own Alertmanager, add the template, the receivers, and the one entry of\n"
        f"route.routes, which takes only mcpsight's alerts. {_WEBHOOK_FILE} holds the webhook's URL."
    )
    route = {"receiver": "mcpsight", "routes": [ours]}
    return _as_yaml(about, {"templates": ["mcpsight.tmpl"], "route": route, "receivers": receivers})


def alertmanager_template(grafana_url: str) -> str:
    """There, .ExternalURL would be Alertmanager's own address."""
    return _slack().templates[0]["template"].replace(".ExternalURL", json.dumps(grafana_url))
