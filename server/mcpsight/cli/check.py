"""`check`: the alert rules as an exit status."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import ALERTS, Problem, load_settings, setting_options
from mcpsight.wording import period

if TYPE_CHECKING:
    from mcpsight.rules.check import Verdict

_MOST_ALERTS = 20


@click.command()
@reading.paths
@reading.as_json
@reading.filters
@setting_options(*ALERTS)
def check(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """A gate for CI or cron.

    It covers all of the files given, else the last alert window. Exit 1 if an alert rule holds or a finding is
    above info, 0 if not, and 2 if it could not check.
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
        verdict = check(recordings, settings, now)
        # An idle home is clean. But a gate that was shown no event at all has checked nothing.
        is_blind = not recordings.files or bool(not verdict.events and (paths or verdict.skipped_lines))
        if is_blind and (selection.since or selection.until):
            is_blind = not totals(recordings.narrowed(selection._replace(since=None, until=None))).events
    if is_blind:
        where = ", ".join(map(str, paths)) or settings.home
        filtered = selection.server or selection.tool
        advice = "Check --server and --tool." if filtered else "Name the recordings, or their folder with --home."
        raise Problem(f"there is no event to check in {where}. {advice}")
    if as_json:
        reading.print_json(verdict)
    else:
        with reading.printing():
            _show(verdict, over)
    raise SystemExit(0 if verdict.ok else 1)


def _show(verdict: "Verdict", over: str) -> None:
    from rich.text import Text

    from mcpsight.views.terminal.report import headline, section, show_caveats, show_findings
    from mcpsight.views.terminal.text import details, short_id, subject, terminal

    console = terminal()
    result = Text("OK", "bold green") if verdict.ok else Text("FAILED", "bold red")
    console.print(Text.assemble(result, f" {over}: ", headline(verdict)))
    show_caveats(console, verdict)
    for alert in section(console, "Alerts", verdict.alerts, _MOST_ALERTS):
        chain = Text(f"chain {short_id(alert.chain_id)}" if alert.chain_id else "", "dim")
        console.print(Text("  ").join([Text(alert.rule, "bold red"), subject(alert.server, alert.tool_name), chain]))
        details(console, [alert.summary])
    show_findings(console, verdict.findings)


COMMANDS = [check]
