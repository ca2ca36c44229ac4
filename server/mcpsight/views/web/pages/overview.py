"""Is anything wrong?"""

import shlex
import time
from pathlib import Path

from mcpsight.model.calls import Call
from mcpsight.query import figures
from mcpsight.query.browsing import calls, series
from mcpsight.query.browsing.findings import ended_hangs, finding_groups
from mcpsight.query.browsing.paging import Paging, page_of
from mcpsight.query.groups import FindingGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around
from mcpsight.settings import Settings
from mcpsight.views.web import charts
from mcpsight.views.web.pages.errors import error_groups
from mcpsight.views.web.pages.view import View, Visit

_OPEN_SHOWN = 5


def show(visit: Visit) -> View:
    return summary(visit, "overview", "Overview")


def welcome(settings: Settings) -> View:
    """For a home with nothing in it. Its commands record to that very home."""
    is_usual = settings.home == Path("~/.mcpsight").expanduser()
    home_flag = "" if is_usual else f" --home {shlex.quote(str(settings.home))}"
    return View("welcome", "Welcome", logs=str(settings.logs), home_flag=home_flag)


def summary(visit: Visit, template: str, title: str, **more: object) -> View:
    """Of all that is selected, be that everything or one tool."""
    here, recordings = visit.here, visit.recordings
    findings = _each_kind_first(finding_groups(recordings))
    return View(
        template,
        title,
        covers=None,
        totals=figures.totals(recordings),
        tools=figures.by_tool(recordings),
        mistakes=series.callers_mistakes(recordings),
        errors=error_groups(recordings),
        findings=findings,
        ended=ended_hangs(recordings, (sample for group in findings for sample in group.samples)),
        open_now=page_of(_open_now(recordings), Paging(size=_OPEN_SHOWN)),
        charts=[
            charts.over_time("Calls", *series.calls_over_time(recordings), here, here.view),
            charts.by_latency(series.latencies(recordings)),
        ],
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


def _open_now(recordings: Recordings) -> list[Call]:
    """The oldest first, even if they began before the selected time: they have hung the longest."""
    now = time.time()
    if recordings.selection.span[1] < now:
        return []
    since = period_around(now - charts.OPEN_SECONDS, now).since
    lately = recordings.narrowed(recordings.selection._replace(since=since))
    return list(lately.each_call(f"FROM (FROM {calls.unended(lately)} ORDER BY time LIMIT {_OPEN_SHOWN + 1})"))
