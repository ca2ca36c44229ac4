"""Checks a running Grafana against the files in grafana/. A check returns what it found, or raises."""

import json
from pathlib import Path
from typing import Any

import yaml
from requests.auth import HTTPBasicAuth

from mcpsight.backends.api import LoginError, Service, ServiceError, summarize
from mcpsight.stack.alerts import STACK_RULES
from mcpsight.stack.verify import listed

_RECEIVERS = "/apis/notifications.alerting.grafana.app/v1beta1/namespaces/default/receivers"
_RESTART = "docker compose restart grafana"


def connect(url: str, password: str, password_file: Path) -> Service:
    """Grafana holds the password of its first start, unless somebody has changed it since."""
    candidates = [password] if password else []
    if password_file.is_file():
        candidates.append(password_file.read_text(encoding="utf-8").rstrip("\n"))
    for candidate in candidates:
        grafana = Service("grafana", url, HTTPBasicAuth(b"admin", candidate.encode()))
        try:
            grafana.request("/api/org")
        except LoginError:
            continue
        return grafana
    raise LoginError("Grafana refused the login. Set GRAFANA_ADMIN_PASSWORD in .env to admin's password.")


def _provisioned(folder: Path, name: str) -> Any:
    path = folder / "provisioning" / name
    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise ServiceError(f"{path} cannot be read: {summarize(str(error))}") from None


def datasources(grafana: Service, folder: Path) -> str:
    uids = [source["uid"] for source in _provisioned(folder, "datasources/datasources.yaml")["datasources"]]
    for uid in uids:
        health = grafana.json(f"/api/datasources/uid/{uid}/health")
        if health["status"] != "OK":
            raise ServiceError(f"Grafana cannot query {uid}: {summarize(health['message'])}")
    return " and ".join(uids) + " answer"


def dashboards(grafana: Service, folder: Path) -> str:
    loaded = {found["uid"] for found in grafana.json("/api/search", type="dash-db")}
    paths = sorted((folder / "dashboards").glob("*.json"))
    if absent := [path.name for path in paths if _uid_in(path) not in loaded]:
        raise ServiceError(f"Grafana has not loaded:{listed(absent)}See: docker compose logs grafana")
    return f"{len(paths)} loaded"


def _uid_in(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())["uid"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def rules(grafana: Service) -> str:
    loaded = {rule["uid"]: rule for rule in grafana.json("/api/v1/provisioning/alert-rules")}
    stale = [rule.id for rule in STACK_RULES if rule.query not in _queries(loaded.get(rule.id))]
    if stale:
        raise ServiceError(f"Grafana lacks these rules, or has older ones:{listed(stale)}Run: {_RESTART}")
    groups = grafana.json("/api/prometheus/grafana/api/v1/rules")["data"]["groups"]
    states = {state["name"]: state for group in groups for state in group["rules"]}
    problems = [f"{rule.id}: {why}" for rule in STACK_RULES if (why := _why_broken(states.get(rule.title, {})))]
    if problems:
        raise ServiceError(f"These rules cannot alert:{listed(problems)}See: docker compose logs grafana")
    firing = sum(states[rule.title]["state"] == "firing" for rule in STACK_RULES)
    return f"{len(STACK_RULES)} evaluated, {firing} firing"


def _queries(rule: Any) -> list[object]:
    return [step["model"].get("expr") for step in rule["data"]] if rule else []


def _why_broken(state: dict[str, Any]) -> str:
    # A rule that keeps its last state through a failing query says so only in its alerts' states.
    failing = any("Error" in alert["state"] for alert in state.get("alerts") or [])
    if failing or state.get("health") == "error":
        return summarize(state.get("lastError", "")) or "its query fails"
    return "not evaluated yet" if state.get("lastEvaluation", "0001").startswith("0001") else ""


def slack(grafana: Service, folder: Path) -> str:
    """Has Grafana send a message to each channel, with the URL and template that alerts use."""
    receivers = {item["spec"]["title"]: item for item in grafana.json(_RECEIVERS)["items"]}
    by_url: dict[str, str] = {}
    for point in _provisioned(folder, "alerting/slack.yaml")["contactPoints"]:
        by_url.setdefault(point["receivers"][0]["settings"]["url"], point["name"])
    names = list(by_url.values())
    for name in names:
        if name not in receivers:
            raise ServiceError(f"Grafana lacks the contact point {name}. Run: {_RESTART}")
        alert = {
            "labels": {"alertname": "Test message"},
            "annotations": {"summary": f"scripts/verify reached the contact point {name}."},
        }
        body = {"integration": receivers[name]["spec"]["integrations"][0], "alert": alert}
        result = grafana.json(f"{_RECEIVERS}/{receivers[name]['metadata']['name']}/test", body=body)
        if result["status"] != "success":
            said = summarize(result.get("error", ""))
            raise ServiceError(f"{name} failed: {said}. Check the webhook's URL in .env.")
    return f"a test message went through {' and '.join(names)}"
