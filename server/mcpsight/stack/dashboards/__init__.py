"""The stack's dashboards, made fit for a Grafana that has datasources of its own."""

import json
from typing import Any

from mcpsight.stack import bundled

_TRENDS = "mcp-trends"


def portable(trends: bool = False) -> dict[str, str]:
    """Each file's name and text. They need only Loki, except Trends, which needs the roll-ups in a Prometheus."""
    files = {}
    for path in sorted(bundled.FOLDER.glob("grafana/dashboards/*.json")):
        board = json.loads(path.read_bytes())
        if not trends:
            if board["uid"] == _TRENDS:
                continue
            board["links"] = [link for link in board["links"] if link["url"] != f"/d/{_TRENDS}"]
        kind = "prometheus" if board["uid"] == _TRENDS else "loki"
        board["panels"] = [panel for panel in board["panels"] if _works_with(kind, panel)]
        if any("datasource" in panel for panel in board["panels"]):
            board["templating"]["list"].insert(0, _picker(kind))
        board["editable"] = True
        files[path.name] = json.dumps(_picked(kind, board), indent=2) + "\n"
    return files


def _works_with(kind: str, panel: dict[str, Any]) -> bool:
    # The alert list would show every alert of the team's.
    return panel["type"] != "alertlist" and panel.get("datasource", {}).get("type") in (kind, "datasource", None)


def _picker(kind: str) -> dict[str, object]:
    return {"type": "datasource", "name": kind, "label": kind.title(), "query": kind, "refresh": 1}


def _picked(kind: str, value: Any) -> Any:
    """Makes each query ask the chosen datasource, and each link to another dashboard keep that choice."""
    if value == {"type": kind, "uid": kind}:
        return {"type": kind, "uid": f"${{{kind}}}"}
    if isinstance(value, dict):
        return {name: _picked(kind, member) for name, member in value.items()}
    if isinstance(value, list):
        return [_picked(kind, member) for member in value]
    if isinstance(value, str) and value.startswith("/d/") and "?" in value and "__all_variables" not in value:
        return f"{value}&${{{kind}:queryparam}}"
    return value
