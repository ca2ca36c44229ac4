"""What is firing, what fired earlier, and how much of each error budget is left."""

import time
from typing import NamedTuple

from mcpsight import silences
from mcpsight.query import objectives
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.objectives import Objective
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection, period_around
from mcpsight.rules import BY_NAME
from mcpsight.rules.alert import Alert, Episode, Outage
from mcpsight.rules.recorded import episodes, outages
from mcpsight.rules.recorded.moment import look
from mcpsight.settings import Settings
from mcpsight.views.web.address import Address
from mcpsight.views.web.pages.view import View, Visit
from mcpsight.views.web.times import shown


class Firing(NamedTuple):
    alert: Alert
    silence: silences.Silence | None
    evidence: str
    """The address of the view that shows the most about it."""


class Status(NamedTuple):
    firing: list[Firing]
    doubts: list[str]
    """A sentence for each server that cannot answer, but may only be restarting."""


class Budget(NamedTuple):
    objective: Objective
    seconds_down: float


def show(visit: Visit) -> View:
    earlier = [each for each in reversed(past_alerts(visit)) if each.ended]
    return View(
        "alerts",
        "Alerts",
        status=status(visit),
        budgets=budgets(visit),
        page=page_of([(each, _evidence(visit.here, each.alert, each.ended)) for each in earlier], visit.here.paging()),
        silences=silences.active(visit.settings.home, time.time()),
    )


def down_now(recordings: Recordings, settings: Settings) -> list[tuple[Outage, silences.Silence | None]]:
    """Of every server, whatever is selected."""
    now = time.time()
    active = silences.active(settings.home, now)
    found = outages(recordings.narrowed(Selection(period_around(now, now).since)), settings, now)
    return [(each, silences.covering(active, each.server, None, "server_down")) for each in found if each.until is None]


def status(visit: Visit) -> Status:
    """Of the selected server and tool. An alert is about now and everybody's calls, whatever is selected."""
    now, selection = time.time(), visit.recordings.selection
    alerts, _, doubts = look(visit.recordings.narrowed(Selection(server=selection.server)), visit.settings, now)
    active = silences.active(visit.settings.home, now)
    firing = [
        Firing(each, silences.covering(active, each.server, each.tool_name, each.rule), _evidence(visit.here, each))
        for each in alerts
        if selection.tool is None or each.tool_name in (None, selection.tool)
    ]
    return Status(firing, doubts)


def past_alerts(visit: Visit) -> list[Episode]:
    return episodes(visit.recordings.narrowed(visit.recordings.selection.of_everybody()), visit.settings)


def budgets(visit: Visit) -> list[Budget]:
    recordings = visit.recordings
    found = objectives.objectives(recordings, visit.settings)
    down = outages(recordings.narrowed(objectives.period_of(recordings.selection)), visit.settings) if found else []
    return [Budget(each, sum(outage.seconds for outage in down if outage.server == each.server)) for each in found]


def _evidence(here: Address, alert: Alert, ended: float | None = None) -> str:
    rule = BY_NAME[alert.rule]
    if rule.kinds or rule.tells_of_event or "anomaly" in rule.labels:
        view = "findings"
    elif rule.unit == "ms":
        view = "tool"
    else:
        view = "events" if alert.rule in ("server_down", "recorder_gap") else "errors"
    # From a little earlier, so that the charts show how it began.
    period = {"since": shown(alert.since // 60 * 60 - 600).exact, "until": ended and shown(ended // 1 + 1).exact}
    return here.unfiltered(view, server=alert.server or None, tool=alert.tool_name, **period)
