"""Makes an alert of what a rule found: what is wrong, for how many users, at which line, and where to look."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.privacy import printable
from mcpsight.rules import RULES
from mcpsight.rules.alert import Alert, Downtime
from mcpsight.rules.figures import HOUR, ServerFigures
from mcpsight.rules.finding_memory import sighting_of
from mcpsight.rules.liveness import Trouble
from mcpsight.rules.recorders import HOST_SILENT, SERVER_DOWN
from mcpsight.rules.rule import Breach, Rule
from mcpsight.rules.sendable import summary_of
from mcpsight.rules.window import Window
from mcpsight.settings import Settings
from mcpsight.wording import counted, length_of_time, period, shortened, slow_place, trace_link, who_is_hit

_SAFE_IN_A_SHELL = re.compile(r"\w[\w./-]{0,127}", re.ASCII)


def utc(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def alerts_on(server: ServerFigures, settings: Settings, clock: float, window: float | None) -> list[Alert]:
    """Applies every rule that has a test. `window` is the length of the figures' window, if it is the usual one."""
    return [
        _of_breach(rule, server.name, breach, settings, clock, window)
        for rule in RULES
        if rule.test
        for breach in rule.test(server, settings)
    ]


def _of_breach(
    rule: Rule, server: str, breach: Breach, settings: Settings, clock: float, window: float | None
) -> Alert:
    summary = f"In {period(window)}, {breach.summary}" if window and breach.is_of_window else breach.summary
    alert = _alert(rule, server, breach.subject, summary, min((call.time for call in breach.calls), default=clock))
    alert.value, alert.limit, alert.usual, alert.cause = breach.value, breach.limit, breach.usual, breach.cause
    if "anomaly" in rule.labels:
        alert.labels["anomaly"] = str(breach.cause)
    if breach.limit is not None and rule.unit != "number":
        words = f"{breach.limit * 100:g}%" if rule.unit == "share" else f"{breach.limit:.10g} ms"
        alert.labels |= {"limit": words, "above": f"{breach.limit:.10g}", "window": period(settings.alert_window)}
    if breach.calls:
        _add_who(alert, breach, is_short=window is not None)
        example = _add_place(alert, breach.calls, is_slow=rule.unit == "ms")
        _link(alert, example, settings)
    alert.command = _command(alert, clock)
    return alert


def _add_who(alert: Alert, breach: Breach, is_short: bool) -> None:
    """Over a long period, counting all who called takes long and says little, unless only one user is hit."""
    users = {call.user for call in breach.calls}
    alert.users, alert.tenants = len(users - {None}), len({call.tenant for call in breach.calls} - {None})
    seen = breach.users_seen() if alert.users == 1 or (alert.users and is_short) else 0
    if alert.users == len(users) == 1 and seen > 1:
        alert.summary += f" It hits only 1 user, and not the {counted(seen - 1, 'other')} who called, so it may be "
        alert.summary += "that user's own trouble."
    elif hit := who_is_hit(alert.users, alert.tenants):
        among = f", of {seen:,} who called" if seen > alert.users else ", all who called" if seen > 1 else ""
        alert.summary += f" It hits {hit}{among}."


def _add_place(alert: Alert, calls: Sequence[Call], is_slow: bool) -> Call:
    """Returns the best example: the last call at the leading place."""
    places = [(call.slow_at, call.slow_in) if is_slow else (call.raised_at, None) for call in calls]
    if not (known := Counter(place for place in places if place[0])):
        return calls[-1]
    ((leading, times),) = known.most_common(1)
    alert.place, alert.slow_in = (name and printable(shortened(name, 160)) for name in leading)
    alert.place_share = times / len(calls)
    if is_slow:
        alert.summary += f" {slow_place(alert.place_share, alert.slow_in, str(alert.place))}."
    else:
        alert.summary += f" Raised at {alert.place} ({times:,} of {len(calls):,})."
    return next(call for call, place in zip(reversed(calls), reversed(places), strict=True) if place == leading)


def of_finding(rule: Rule, finding: Finding, window: Window, settings: Settings, clock: float) -> Alert:
    alert = _alert(rule, finding.server, finding.label, summary_of(finding), finding.time)
    alert.labels["at"], alert.cause = f"{finding.time:.0f}", finding.anomaly
    if finding.slow_at:
        alert.place, alert.slow_in = printable(shortened(finding.slow_at, 160)), finding.slow_in
        alert.summary += "" if alert.place in alert.summary else f" It waits at {alert.place}."
    if finding.anomaly == "blocked_loop":
        # The finding names only the caller of the tool that blocked, and everybody waits.
        alert.users, alert.tenants = window.callers_since(finding.time - (finding.duration_ms or 0) / 1000)
        hit = who_is_hit(alert.users, alert.tenants)
        alert.summary += f" Calling at the time: {hit}." if hit else ""
    else:
        alike = window.memory.findings.like(finding) or [sighting_of(finding)]
        alert.users = len({each.victim for each in alike if each.is_user})
        alert.tenants, agents = len({each.tenant for each in alike} - {""}), len({each.victim for each in alike})
        hit = who_is_hit(alert.users, alert.tenants) or (counted(agents, "agent") if agents > 1 else "")
        alert.summary += f" It has hit {hit}." if hit else ""
    _link(alert, finding, settings)
    alert.command = _command(alert, clock)
    return alert


def of_outage(window: Window, trouble: Trouble, settings: Settings, clock: float) -> Alert:
    summary = f"Down since {utc(trouble.since)}. {trouble.summary}"
    alert = _alert(SERVER_DOWN, window.name, None, summary, trouble.since)
    alert.labels["at"] = f"{trouble.since:.0f}"
    alert.value, alert.cause, alert.place = max(1, clock - trouble.since), trouble.kind, trouble.place
    uptime = window.availability.uptime
    streak = max(filter(None, [uptime.streak, *uptime.steps.values()]), key=lambda each: each.tries, default=None)
    if streak and streak.last >= trouble.since and (streak.users or streak.tenants):
        alert.users, alert.tenants = len(streak.users), len(streak.tenants)
        alert.summary += f" It has hit {who_is_hit(alert.users, alert.tenants)} so far."
    # A server that is down records nobody, so those who called just before stand for them.
    elif clock - trouble.since < settings.alert_window:
        alert.users, alert.tenants = window.callers_since(trouble.since - settings.alert_window)
        hit = who_is_hit(alert.users, alert.tenants)
        alert.summary += f" In the {period(settings.alert_window)} before, it served {hit}." if hit else ""
    alert.command = _command(alert, clock)
    return alert


def of_past_outages(outages: Sequence[Downtime], clock: float) -> list[Alert]:
    """One alert for each server, about its last outage."""
    alerts = []
    for server in sorted({outage.server for outage in outages}):
        *earlier, last = [outage for outage in outages if outage.server == server]
        lasted = "" if last.until is None else f", for {length_of_time(last.until - last.since)}"
        summary = f"Down {'from' if lasted else 'since'} {utc(last.since)}{lasted}. {last.summary}"
        summary += f" It had {counted(len(earlier), 'earlier outage')} too." if earlier else ""
        alert = _alert(SERVER_DOWN, server, None, summary, last.since)
        alert.value, alert.cause, alert.command = max(1, last.seconds), last.kind, _command(alert, clock)
        alerts.append(alert)
    return alerts


def doubt(server: str, trouble: Trouble, clock: float) -> str:
    return (
        f"{printable(shortened(server, 128))} may be restarting. {trouble.summary} "
        f"That counts as down in {length_of_time(trouble.outage_at - clock)}."
    )


def of_silent_host(host: str, since: float, clock: float) -> Alert:
    summary = f"Nothing has come from it since {utc(since)}. Its servers may be down, and alerts about them are blind."
    alert = _alert(HOST_SILENT, "", None, summary, since)
    alert.labels, alert.value = {"host": host}, max(1, clock - since)
    return alert


def _alert(rule: Rule, server: str, subject: str | None, summary: str, since: float) -> Alert:
    labels = {"server": server} | {name: subject for name in rule.labels if subject and name in ("tool_name", "method")}
    return Alert(
        rule=rule.name,
        title=rule.title,
        severity=rule.severity,
        server=server,
        tool_name=subject,
        summary=summary,
        since=since,
        labels=labels,
    )


def _link(alert: Alert, example: Call | Finding, settings: Settings) -> None:
    alert.chain_id, alert.span_id, alert.trace_id = example.chain_id, example.span_id, example.trace_id
    alert.trace_link = trace_link(settings.for_server(alert.server).trace_url, example.trace_id)


def _command(alert: Alert, clock: float) -> str:
    """Only with names that are safe to paste into a shell."""
    names = (("--server", alert.server), ("--tool", alert.labels.get("tool_name")))
    filters = "".join(f" {option} {name}" for option, name in names if name and _SAFE_IN_A_SHELL.fullmatch(name))
    return f"mcpsight report{filters} --since {int(max(0, clock - alert.since) / HOUR + 1.5)}h"
