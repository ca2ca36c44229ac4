"""The stack's dashboards, made fit for a Grafana that has datasources of its own."""

import json
from typing import Any

from mcpsight.stack import bundled

_TRENDS = "mcp-trends"


def portable(loki_uid: str, trace_url: str | None = None) -> dict[str, str]:
    """Each file's name and text. Whatever needs the stack's Prometheus is left out."""
    files = {}
    for path in sorted(bundled.FOLDER.glob("grafana/dashboards/*.json")):
        board = json.loads(path.read_bytes())
        if board["uid"] == _TRENDS:
            continue
        board["links"] = [link for link in board["links"] if link["url"] != f"/d/{_TRENDS}"]
        board["panels"] = list(filter(_needs_only_loki, board["panels"]))
        board["annotations"]["list"] = list(filter(_needs_only_loki, board["annotations"].get("list", [])))
        if any("datasource" in panel for panel in board["panels"]):
            variables = (
                _trace_url(trace_url) if each["name"] == "trace_url" else each for each in board["templating"]["list"]
            )
            board["templating"]["list"] = [_picker(loki_uid), *variables]
        board["editable"] = True
        files[path.name] = json.dumps(_picked(board), indent=2) + "\n"
    return files


def _needs_only_loki(part: dict[str, Any]) -> bool:
    # The alert list would show every alert of the team's.
    return part.get("type") != "alertlist" and part.get("datasource", {}).get("type") in ("loki", "datasource", None)


def _picker(uid: str) -> dict[str, object]:
    # Without `current`, Grafana takes the first Loki, and Grafana Cloud has several.
    current = {"text": uid, "value": uid}
    return {"type": "datasource", "name": "loki", "label": "Loki", "query": "loki", "refresh": 1, "current": current}


def _trace_url(url: str | None) -> dict[str, object]:
    return {"type": "constant", "name": "trace_url", "query": url or "", "hide": 2}


def _picked(value: Any) -> Any:
    """Makes each query ask the chosen datasource, and each link to another dashboard keep that choice."""
    if value == {"type": "loki", "uid": "loki"}:
        return {"type": "loki", "uid": "${loki}"}
    if isinstance(value, dict):
        return {name: _picked(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_picked(member) for member in value]
    if isinstance(value, str) and value.startswith("/d/") and "?" in value and "__all_variables" not in value:
        return value + "&${loki:queryparam}"
    return value
