"""A strict reading of Grafana's provisioning files. Grafana itself passes over a misspelt key in silence.

The keys are the subset that we use of those in Grafana's pkg/services/provisioning, the Slack receiver of
grafana/alerting, and the Loki datasource's types.ts. Read a new key there before adding it here.
"""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

Uid = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Duration = Annotated[str, Meta(pattern=r"^\d+[smh]$")]


class Strict(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    pass


class DerivedField(Strict):
    name: str
    matcher_type: Literal["label", "regex"]
    matcher_regex: str
    url: str
    url_display_label: str


class LokiOptions(Strict):
    timeout: int
    manage_alerts: bool
    derived_fields: list[DerivedField]


class PrometheusOptions(Strict):
    time_interval: Duration
    manage_alerts: bool


class Datasource(Strict, tag_field="type"):
    name: str
    uid: Uid
    access: Literal["proxy"]
    url: str


class Loki(Datasource, tag="loki"):
    is_default: bool = False
    json_data: LokiOptions | None = None


class Prometheus(Datasource, tag="prometheus"):
    json_data: PrometheusOptions


class Provider(Strict):
    name: str
    type: Literal["file"]
    folder: str
    allow_ui_updates: bool
    update_interval_seconds: int
    options: dict[Literal["path"], str]


class Receiver(Strict):
    uid: Uid
    type: Literal["slack"]
    settings: dict[Literal["url", "title", "text"], str]
    disable_resolve_message: bool = False


class ContactPoint(Strict):
    name: str
    receivers: list[Receiver]


class Route(Strict, rename=None):
    receiver: str
    group_wait: Duration
    group_interval: Duration
    repeat_interval: Duration
    group_by: list[str] = []
    object_matchers: list[tuple[str, Literal["=", "!=", "=~", "!~"], str]] = []
    routes: list["Route"] = []


class Template(Strict):
    name: str
    template: str


class LokiQuery(Strict):
    ref_id: str
    expr: str
    query_type: Literal["instant"]


class PrometheusQuery(Strict):
    ref_id: str
    expr: str
    instant: bool
    range: bool


class Expression(Strict, tag_field="type"):
    ref_id: str
    expression: str


class Reduce(Expression, tag="reduce"):
    reducer: Literal["last"]


class Evaluator(Strict):
    type: Literal["gt"]
    params: tuple[float]


class Threshold(Expression, tag="threshold"):
    conditions: tuple[dict[Literal["evaluator"], Evaluator]]


class TimeRange(Strict):
    start: Annotated[int, Meta(gt=0)] = field(name="from")
    to: Literal[0]


class Step(Strict):
    ref_id: str
    datasource_uid: str
    model: dict
    relative_time_range: TimeRange | None = None


class NotificationSettings(Strict, rename=None):
    receiver: str
    group_by: list[str]
    group_wait: Duration
    group_interval: Duration
    repeat_interval: Duration


class Rule(Strict):
    uid: Uid
    title: Annotated[str, Meta(max_length=190)]
    condition: str
    pending: Duration = field(name="for")
    no_data_state: Literal["OK", "NoData", "Alerting", "KeepLast"]
    exec_err_state: Literal["OK", "Error", "Alerting", "KeepLast"]
    labels: dict[str, str]
    annotations: dict[str, str]
    data: list[Step]
    notification_settings: NotificationSettings | None = field(default=None, name="notification_settings")


class Group(Strict):
    name: str
    folder: str
    interval: Annotated[str, Meta(pattern=r"^(\d+0s|\d+m)$")]
    rules: list[Rule]


class DeletedRule(Strict):
    org_id: int
    uid: Uid


class File(Strict):
    api_version: Literal[1]
    datasources: list[Loki | Prometheus] = []
    providers: list[Provider] = []
    contact_points: list[ContactPoint] = []
    policies: list[Route] = []
    templates: list[Template] = []
    groups: list[Group] = []
    delete_rules: list[DeletedRule] = []


class InvalidError(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise InvalidError(problem)


def strings(value, path=()):
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(member, (*path, name))


def check(files, dashboards, environment):
    """Raises InvalidError at the first problem."""
    try:
        parsed = [msgspec.convert(content, File) for content in files.values()]
        merged = {
            name: [item for file in parsed for item in getattr(file, name)] for name in File.__struct_fields__[1:]
        }
        whole = File(1, **merged)
        _check_rules(whole, dashboards)
    except msgspec.ValidationError as error:
        raise InvalidError(str(error)) from None
    _check_notifications(whole)
    _check_references(whole, files, dashboards)
    for path, text in strings(files):
        _check_dollars(path, text, environment)


def _check_rules(whole, dashboards):
    models = {source.uid: LokiQuery if isinstance(source, Loki) else PrometheusQuery for source in whole.datasources}
    rules = [rule for group in whole.groups for rule in group.rules]
    require(len({rule.uid for rule in rules}) == len({rule.title for rule in rules}) == len(rules), "repeated rule")
    require(not {rule.uid for rule in rules} & {rule.uid for rule in whole.delete_rules}, "deleted rule")
    require(not {group.folder for group in whole.groups} & {each.folder for each in whole.providers}, "shared folder")
    for rule in rules:
        require(rule.annotations["dashboard"] in dashboards, f"{rule.uid}: unknown dashboard")
        earlier = []
        for step in rule.data:
            if step.datasource_uid == "__expr__":
                model = msgspec.convert(step.model, Reduce | Threshold)
                require(model.expression in earlier, f"{rule.uid}: unknown step")
            else:
                require(step.datasource_uid in models, f"{rule.uid}: unknown datasource")
                require(step.relative_time_range, f"{rule.uid}: no time range")
                model = msgspec.convert(step.model, models[step.datasource_uid])
                require(isinstance(model, LokiQuery) or (model.instant and not model.range), "range query")
            require(model.ref_id == step.ref_id, f"{rule.uid}: two names for a step")
            earlier.append(step.ref_id)
        require(rule.condition == earlier[-1], f"{rule.uid}: unknown step")


def _check_notifications(whole):
    own = [rule.notification_settings for group in whole.groups for rule in group.rules if rule.notification_settings]
    require(all({"alertname", "grafana_folder"} <= set(each.group_by) for each in own), "too few labels in group_by")
    for route in [*own, *whole.policies, *(route for tree in whole.policies for route in tree.routes)]:
        require(route.receiver in [point.name for point in whole.contact_points], "unknown receiver")
    texts = [template.template for template in whole.templates]
    texts += [text for point in whole.contact_points for each in point.receivers for text in each.settings.values()]
    used, defined = (set(re.findall(rf'{word} "(.*?)"', "".join(texts))) for word in ("template", "define"))
    require(used <= defined, "unknown template")


_NOT_PROVISIONED = {"-- Dashboard --", "-- Grafana --", "-- Mixed --", "${loki}", "${prometheus}"}


def _check_references(whole, files, dashboards):
    uids = {source.uid: type(source).__name__.lower() for source in whole.datasources}
    for path, text in strings([files, dashboards]):
        require(
            path[-2:] != ("datasource", "uid") or text in uids or text in _NOT_PROVISIONED,
            f"{path}: unknown datasource",
        )
        require(set(re.findall(r"/d/([\w-]+)", text)) <= set(dashboards), f"{path}: unknown dashboard")


def _check_dollars(path, text, environment):
    if {"annotations", "model", "templates"} & set(path):
        require("$$" not in text, f"{path}: not expanded, so $$ stays doubled")
        return
    for name in re.findall(r"\$(\{.*?\}|\w*)", text.replace("$$", "")):
        require(name.strip("{}") in environment, f"{path}: ${name} would expand to nothing")
