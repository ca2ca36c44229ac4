"""What all dashboards share: filters, links between them, and annotations."""

from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import (
    Dashboard,
    DashboardCursorSync,
    DashboardLinkType,
    VariableHide,
    VariableModel,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from mcpsight.stack.logql import fields, stream

from .panels import AnyPanel
from .queries import LOKI, SERVER

PAGES = ("Overview", "Tool", "Users", "Chain", "Findings", "Requests", "Trends", "Pipeline")
ALL = VariableOption(selected=True, text=["All"], value=["$__all"])
_LABEL_VALUES = 1  # The Loki datasource's number for this kind of variable query.


def a_filter(name: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(name).label(name.title()).sort(VariableSort.ALPHABETICAL_ASC)
    return (
        variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(ALL)
    )


def _by_label(name: str, label: str, within: str) -> dashboard.QueryVariable:
    return (
        a_filter(name).datasource(LOKI).query({"refId": name, "type": _LABEL_VALUES, "label": label, "stream": within})
    )


BY_SERVER = _by_label("server", "server", stream())
BY_TOOL_NAME = _by_label("tool", "tool_name", stream(SERVER))


def text_box(name: str, label: str, default: str = "", *, hidden: bool = False) -> dashboard.TextBoxVariable:
    box = dashboard.TextBoxVariable(name).label(label).default_value(default)
    box.current(VariableOption(text=default, value=default))
    return box.hide(VariableHide.HIDE_VARIABLE if hidden else VariableHide.DONT_HIDE)


def tool_list_changes() -> dashboard.AnnotationQuery:
    return (
        dashboard.AnnotationQuery()
        .name("Tool list changes")
        .datasource(LOKI)
        .enable(True)
        .icon_color("purple")
        .expr(stream('event="anomaly"', SERVER) + fields("anomaly", "severity") + ' | anomaly="drift"')
        # An annotation's text is HTML, so names appear only as tags.
        .title_format("Tool list changed")
        .text_format("The Findings dashboard has the details.")
        .tag_keys("server,severity")
    )


def frame(page: str, question: str, *variables: Builder[VariableModel]) -> dashboard.Dashboard:
    built = dashboard.Dashboard(f"MCP {page}").uid(f"mcp-{page.lower()}").description(question)
    for other in PAGES:
        if other != page:
            link = dashboard.DashboardLink(other).type(DashboardLinkType.LINK).icon("dashboard")
            # An hour is too short for Trends, and its month too costly for the others.
            built.link(link.url(f"/d/mcp-{other.lower()}").keep_time("Trends" not in (page, other)).include_vars(True))
    for variable in variables:
        built.with_variable(variable)
    return (
        built.tags(["mcpsight"]).readonly().time("now-1h", "now").refresh("1m").tooltip(DashboardCursorSync.CROSSHAIR)
    )


def finish(
    built: dashboard.Dashboard, panels: Sequence[AnyPanel], folded: tuple[str, list[AnyPanel]] | None = None
) -> Dashboard:
    """`folded` is a title and its panels, which ask nothing until somebody opens them."""
    title, hidden = folded or ("", [])
    for place, panel in enumerate([*panels, *hidden], 1):
        panel.build().id_val = panel.build().id_val or place
    for panel in panels:
        built.with_panel(panel)
    if hidden:
        row = dashboard.Row(title).id(len(panels) + len(hidden) + 1)
        for panel in hidden:
            row.with_panel(panel)
        built.with_row(row)
    finished = built.build()
    controls: list[Any] = [*(finished.links or []), *(finished.annotations.list_val or [])]
    for control in controls:
        control.placement = None  # The SDK's only value hides it in a menu.
    return finished
