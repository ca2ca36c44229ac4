"""`check`: the alert rules as an exit status."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from mcpsight.cli import reading
from mcpsight.cli.options import ALERTS, Problem, load_settings, setting_options
from mcpsight.settings import Settings
from mcpsight.silences import Silence, active, covering
from mcpsight.wording import label, period

if TYPE_CHECKING:
    from mcpsight.rules.check import CheckResult

_MOST_ALERTS = 20


@click.command()
@reading.paths
@reading.as_json
@reading.filters
@setting_options(*ALERTS)
def check(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """A gate for CI or cron.

    It covers all of the files given, else the last alert window. Exit 1 if an alert rule holds or a finding would
    notify a person, 0 if not, and 2 if it could not check.
    """
    from mcpsight.query.figures import totals
    from mcpsight.rules.check import check

    selection, settings = reading.take_selection(options), load_settings(options)
    over, now = "over the selected calls", None
    if not paths and selection.since is None:
        end = selection.until or datetime.now(UTC)
        selection = selection._replace(since=end - timedelta(seconds=settings.alert_window))
        over, now = f"over the last {period(settings.alert_window)}", end.timestamp()
    with reading.opened_index(paths, settings, options, selection) as recordings:
        is_own_home = any(path.resolve() in (settings.home.resolve(), settings.logs.resolve()) for path in paths)
        verdict = check(recordings, settings, now, is_own_home)
        # An idle home is clean. But a gate that was shown no event at all has checked nothing.
        is_blind = not recordings.files or bool(not verdict.events and (paths or verdict.skipped_lines))
        if is_blind and (selection.since or selection.until):
            is_blind = not totals(recordings.narrowed(selection._replace(since=None, until=None))).events
    if is_blind and not verdict.alerts:
        where = ", ".join(map(str, paths)) or settings.home
        filtered = selection.server or selection.tool
        advice = "Check --server and --tool." if filtered else "Name the recordings, or their folder with --home."
        raise Problem(f"there is no event to check in {where}. {advice}")
    silenced = _silences(verdict, settings)
    if as_json:
        reading.print_json(_marked(verdict, silenced))
    else:
        with reading.printing():
            _show(verdict, silenced, over)
    raise SystemExit(0 if verdict.ok else 1)


def _silences(verdict: "CheckResult", settings: Settings) -> list[Silence | None]:
    """For each alert, and then each finding."""
    from mcpsight.rules.findings import rule_of

    subjects = [(alert.server, alert.tool_name, alert.rule) for alert in verdict.alerts]
    subjects += [
        (each.server, each.newest.label, rule_of(each.anomaly, each.severity).name) for each in verdict.findings
    ]
    current = active(settings.home, time.time())
    return [covering(current, *subject) for subject in subjects]


def _marked(verdict: "CheckResult", silenced: list[Silence | None]) -> dict[str, Any]:
    document: dict[str, Any] = msgspec.to_builtins(verdict)
    for entry, silence in zip([*document["alerts"], *document["findings"]], silenced, strict=True):
        entry |= {"silenced": silence is not None, "silenced_until": silence and silence.until}
    return document


def _show(verdict: "CheckResult", silenced: list[Silence | None], over: str) -> None:
    from rich.text import Text

    from mcpsight.views.terminal.report import headline, section, show_caveats, show_findings
    from mcpsight.views.terminal.text import details, short_id, subject, terminal

    console = terminal()
    result = Text("OK", "bold green") if verdict.ok else Text("FAILED", "bold red")
    console.print(Text.assemble(result, f" {over}: ", headline(verdict)))
    show_caveats(console, verdict)
    details(console, verdict.doubts, indent=0)
    for alert, silence in section(console, "Alerts", list(zip(verdict.alerts, silenced, strict=False)), _MOST_ALERTS):
        chain = Text(f"chain {short_id(alert.chain_id)}" if alert.chain_id else "", "dim")
        names = [Text(alert.title, "bold red"), subject(alert.server, alert.tool_name), Text(alert.rule, "dim"), chain]
        console.print(Text("  ").join(names))
        trace = alert.trace_link and f"Its trace: {alert.trace_link}"
        details(console, [alert.summary, silence.note if silence else None, f"Look with: {alert.command}", trace])
    show_findings(console, verdict.findings)
    for group, silence in zip(verdict.findings, silenced[len(verdict.alerts) :], strict=True):
        if silence:
            details(console, [f"{label(group.anomaly)} on {group.server} {group.tool_name or ''}: {silence.note}"], 0)


COMMANDS = [check]
