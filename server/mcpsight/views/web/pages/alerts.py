"""What is firing, what fired earlier, and how much of each error budget is left. None stands for not known yet."""

from typing import NamedTuple

from mcpsight.model.findings import Finding
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.selection import Selection
from mcpsight.rules import BY_NAME
from mcpsight.rules.alert import Alert, Episode
from mcpsight.rules.findings import rule_of
from mcpsight.rules.recorded import episodes
from mcpsight.rules.recorded.moment import look
from mcpsight.views.status import Availability, Downtime, availability, down_at
from mcpsight.views.web.address import Address
from mcpsight.views.web.pages.view import View, Visit
from mcpsight.views.web.times import shown

_PATIENCE_SECONDS = 1
_LEAD_IN_SECONDS = 600


class Firing(NamedTuple):
    alerts: list[tuple[Alert, str]]
    """Each with the address of the view that shows the most about it."""
    doubts: list[str]
    """A sentence for each server that cannot answer, but may only be restarting."""


def show(visit: Visit) -> View:
    here, past = visit.here, past_alerts(visit)
    ended = [(each, _evidence(here, each.alert, each.ended)) for each in reversed(past or []) if each.ended]
    page = None if past is None else page_of(ended, here.paging())
    return View("alerts", "Alerts", firing=firing(visit), objectives=objectives(visit), page=page)


def down_now(visit: Visit) -> list[Downtime] | None:
    """Of every server, whatever is selected."""
    return visit.background.ask(down_at, visit.recordings.narrowed(Selection()), patience=_PATIENCE_SECONDS)


def firing(visit: Visit) -> Firing | None:
    """Of the selected server and tool. An alert is about now and everybody's calls, whatever is selected."""
    selection = visit.recordings.selection
    found = visit.background.ask(look, visit.recordings.narrowed(Selection()), patience=_PATIENCE_SECONDS)
    if found is None:
        return None
    # A finding that would be sent as a message counts as firing for one alert window.
    newest = {(rule_of(each.anomaly, each.severity).name, each.server, each.label): each for each in found.findings}
    alerts = [
        (each, _evidence(visit.here, each))
        for each in (*found.alerts, *map(_as_alert, newest.values()))
        if selection.server in (None, each.server) and (not selection.tool or each.tool_name in (None, selection.tool))
    ]
    return Firing(alerts, found.doubts)


def _as_alert(finding: Finding) -> Alert:
    rule = rule_of(finding.anomaly, finding.severity)
    return Alert(
        rule=rule.name,
        title=rule.title,
        severity=rule.severity,
        server=finding.server,
        tool_name=finding.label,
        summary=f"At {shown(finding.time).clock}: {finding.summary}",
        since=finding.time,
        chain_id=finding.chain_id,
        span_id=finding.span_id,
        trace_id=finding.trace_id,
    )


def past_alerts(visit: Visit) -> list[Episode] | None:
    everybody = visit.recordings.narrowed(visit.recordings.selection.of_everybody())
    return visit.background.ask(episodes, everybody, tuple(visit.here.pairs("since", "until", "server", "tool")))


def objectives(visit: Visit) -> list[Availability] | None:
    return visit.background.ask(availability, visit.recordings, tuple(visit.here.pairs("until", "server", "tool")))


def _evidence(here: Address, alert: Alert, ended: float | None = None) -> str:
    rule = BY_NAME[alert.rule]
    if rule.kinds or rule.tells_of_event or "anomaly" in rule.labels:
        view = "findings"
    elif rule.unit == "ms":
        view = "tool"
    else:
        view = "events" if alert.rule in ("server_down", "recorder_gap") else "errors"
    since, until = shown(alert.since // 60 * 60 - _LEAD_IN_SECONDS).exact, ended and shown(ended // 1 + 1).exact
    return here.unfiltered(view, server=alert.server or None, tool=alert.tool_name, since=since, until=until)
