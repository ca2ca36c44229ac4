"""Whether anything in the selected recordings would notify a person."""

import msgspec

from mcpsight.query import groups
from mcpsight.query.figures import Totals, totals
from mcpsight.query.recordings import Recordings
from mcpsight.rules.alert import Alert
from mcpsight.rules.recorded.moment import look
from mcpsight.rules.recorded.period import look_over
from mcpsight.settings import Settings


class CheckResult(Totals):
    ok: bool
    alerts: list[Alert]
    findings: list[groups.FindingGroup]
    doubts: list[str]
    """A sentence for each server that cannot answer, but may only be restarting."""


def check(
    recordings: Recordings, settings: Settings, now: float | None = None, is_own_home: bool = False
) -> CheckResult:
    """All that is selected is one window. With `now`, that is the alert window which ends then, as in `watch`."""
    alerts, found, doubts = (
        look_over(recordings, settings, is_own_home) if now is None else look(recordings, settings, now)
    )
    notifying = {(each.anomaly, each.severity, each.server, each.tool_name, each.rule) for each in found}
    findings = [
        group
        for group in (groups.findings(recordings) if notifying else ())
        if (group.anomaly, group.severity, group.server, group.tool_name, group.rule) in notifying
    ]
    figures = msgspec.structs.asdict(totals(recordings))
    return CheckResult(**figures, ok=not (alerts or findings), alerts=alerts, findings=findings, doubts=doubts)
