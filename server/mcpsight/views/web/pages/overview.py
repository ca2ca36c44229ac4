"""The overview: is anything wrong?"""

import math
import shlex
import time
from pathlib import Path

from msgspec.structs import astuple

from mcpsight.query import figures
from mcpsight.query.browsing import series
from mcpsight.query.browsing.findings import ended_hangs, finding_groups, latest_block
from mcpsight.query.browsing.paging import Paging, page_of
from mcpsight.query.groups import FindingGroup
from mcpsight.settings import Settings
from mcpsight.views.web.charts import Mark, TimeCharts
from mcpsight.views.web.pages import alerts
from mcpsight.views.web.pages.errors import error_groups
from mcpsight.views.web.pages.view import View, Visit

_OPEN_SHOWN = 10


def show(visit: Visit) -> View:
    return summary(visit, "overview", "Overview")


def welcome(settings: Settings) -> View:
    """The page for an empty home. The commands that it shows record to that home."""
    is_usual = settings.home == Path("~/.mcpsight").expanduser()
    home_flag = "" if is_usual else f" --home {shlex.quote(str(settings.home))}"
    return View("welcome", "Welcome", logs=str(settings.logs), home_flag=home_flag)


def summary(visit: Visit, template: str, title: str, **more: object) -> View:
    """What the overview and a tool's page share."""
    here, recordings = visit.here, visit.recordings
    tools = figures.by_tool(recordings)
    findings = _each_kind_first(finding_groups(recordings))
    marks = [
        Mark(" ".join(filter(None, [f"{alert.title}:", alert.server, alert.tool_name])), began, ended)
        for alert, began, ended in map(astuple, alerts.past_alerts(visit) or [])
    ]
    # In an outage there are no calls, so the charts go on for as long as an alert did.
    reach = max((mark.ended or time.time() for mark in marks), default=-math.inf)
    over_time = series.calls_over_time(recordings, reach=reach)
    charts, latencies = TimeCharts(over_time, here, marks), series.latency_over_time(recordings, over_time.step)
    is_past = recordings.selection.span[1] < time.time()
    return View(
        template,
        title,
        covers=None,
        totals=figures.totals(recordings),
        firing=alerts.Firing([], []) if is_past else alerts.firing(visit),
        objectives=alerts.objectives(visit),
        tools=tools,
        blocker=latest_block(recordings, {tool.server for tool in tools}),
        errors=error_groups(recordings),
        findings=findings,
        ended=ended_hangs(recordings, (sample for group in findings for sample in group.samples)),
        open_now=page_of([] if is_past else [each.call for each in visit.open_calls], Paging(size=_OPEN_SHOWN)),
        charts=[charts.calls("Calls"), charts.error_rate(), charts.latency(latencies)],
        **more,
    )


def _each_kind_first(groups: list[FindingGroup]) -> list[FindingGroup]:
    """So that many warnings of one kind do not crowd out another kind."""
    firsts = {(group.severity, group.anomaly): group for group in reversed(groups)}
    severities = list(dict.fromkeys(group.severity for group in groups))
    return sorted(
        groups,
        key=lambda group: (severities.index(group.severity), firsts[group.severity, group.anomaly] is not group),
    )
