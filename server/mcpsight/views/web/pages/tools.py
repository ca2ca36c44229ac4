"""All tools, one tool, and what to change in them."""

from collections.abc import Callable

from mcpsight.query import figures
from mcpsight.query.advice.ranking import advise
from mcpsight.query.browsing.findings import finding_groups, redefined_tools
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.browsing.series import latencies
from mcpsight.query.figures import ToolFigures
from mcpsight.views.web.charts import by_latency
from mcpsight.views.web.pages.overview import summary
from mcpsight.views.web.pages.view import MovedError, View, Visit

_ORDERS: dict[str, Callable[[ToolFigures], float | None]] = {
    "calls": lambda tool: tool.calls,
    "errors": lambda tool: tool.server_errors,
    "rate": lambda tool: tool.server_errors / tool.calls,
    "mistakes": lambda tool: tool.caller_errors,
    "empty": lambda tool: tool.empty,
    "p50": lambda tool: tool.p50_ms,
    "p95": lambda tool: tool.p95_ms,
    "p99": lambda tool: tool.p99_ms,
    "slowest": lambda tool: tool.max_ms,
    "replies": lambda tool: tool.reply_bytes,
}


def show_list(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    order = _ORDERS.get(here.get("sort") or "", _ORDERS["errors"])
    tools = sorted(figures.by_tool(recordings), key=lambda tool: -(order(tool) or 0))
    called = {(tool.server, tool.tool_name) for tool in tools}
    unused = [(*name, size) for name, size in figures.definition_sizes(recordings).items() if name not in called]
    unused.sort(key=lambda tool: -tool[-1])
    return View(
        "tools",
        "Tools",
        page=page_of(tools, here.paging()),
        unused=page_of(unused, here.paging(20, "list_")),
    )


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    if not (name := here.get("tool")):
        raise MovedError(here.to("tools"))
    return summary(
        visit,
        "tool",
        name,
        advice=advise(recordings),
        definitions=figures.definition_sizes(recordings),
        was_redefined=bool(redefined_tools(recordings)),
        spread=by_latency(latencies(recordings)),
    )


def show_advice(visit: Visit) -> View:
    recordings = visit.recordings
    page = page_of(advise(recordings), visit.here.paging(25))
    if page.total:
        return View("advice", "Advice", page=page)
    return View("advice", "Advice", page=page, totals=figures.totals(recordings), findings=finding_groups(recordings))
