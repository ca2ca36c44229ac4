"""The commands that answer from the recordings: `report`, `chains`, `check`, `tail`, `mcp` and `ui`."""

import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import ALERTS, Problem, load_settings, require_extra, require_mcp_2, setting_options
from mcpsight.wording import period

_TAIL_LINES = 10
_TAIL_POLL = 0.2


@click.command()
@reading.paths
@reading.as_json
@reading.filters
@setting_options()
def report(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Show findings, errors, latency and context cost by tool.

    It reads the files and folders given, else all that is recorded in the home folder.
    """
    from mcpsight.query.report import report

    selection, settings = reading.take_selection(options), load_settings(options)
    with reading.opened(reading.files_of(paths, settings, options), selection) as database:
        found = report(database)
    if as_json:
        reading.print_json(found)
        return
    from mcpsight.views.terminal.report import show_report

    show_report(found, filtered=any(selection), where=", ".join(map(str, paths)) or str(settings.home))
    samples = [sample for group in (*found["failures"], *found["findings"]) for sample in group["samples"]]
    if chain_id := next(filter(None, (sample["chain_id"] for sample in samples)), None):
        reading.suggest("See a chain step by step", "chains", chain_id[:8], *_source(paths, options))


def _source(paths: tuple[Path, ...], options: dict[str, Any]) -> list[str]:
    if paths:
        return [word for path in paths for word in ("--from", str(path))]
    return ["--home", options["home"]] if options["home"] else []


@click.command()
@click.argument("chain_id", required=False, metavar="[ID]")
@click.option("--from", "paths", multiple=True, type=Path, metavar="PATH", help="A file or folder to read instead.")
@click.option("--failed", is_flag=True, help="List only the chains in which a call failed.")
@reading.as_json
@reading.filters
@setting_options()
def chains(chain_id: str | None, paths: tuple[Path, ...], failed: bool, as_json: bool, **options: Any) -> None:
    """List chains of calls, or show one step by step.

    The first few characters of an id are enough.
    """
    from mcpsight.query.chains import chain, chain_list
    from mcpsight.views.terminal.chains import MOST_CHAINS, show_chain, show_list

    selection, settings = reading.take_selection(options), load_settings(options)
    with reading.opened(reading.files_of(paths, settings, options), selection) as database:
        told = chain(database, chain_id) if chain_id else None
        listed = [] if told else chain_list(database, failed, None if as_json else MOST_CHAINS + 1)
    if as_json:
        reading.print_json(told or listed)
    elif told:
        show_chain(told)
    else:
        show_list(listed, filtered=failed or any(selection))
        for example in sorted(listed[:MOST_CHAINS], key=lambda row: not row["errors"])[:1]:
            reading.suggest("See one step by step", "chains", example["chain_id"][:8], *_source(paths, options))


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
    from mcpsight.rules.check import check
    from mcpsight.views.terminal.report import show_check

    selection, settings = reading.take_selection(options), load_settings(options)
    files = reading.files_of(paths, settings, options)
    over = "over the selected calls"
    if not paths and selection.since is None:
        end = selection.until or datetime.now(UTC)
        selection = selection._replace(since=end - timedelta(seconds=settings.alert_window))
        over = f"over the last {period(settings.alert_window)}"
    with reading.opened(files, selection) as database:
        verdict = check(database, settings)
        is_timed = selection.since or selection.until
        (shown,) = database.rows(f"SELECT count(*) AS events FROM {'lines WHERE readable' if is_timed else 'events'}")
    # An idle home is clean. But a gate that was shown no event at all has checked nothing.
    if not files or (not shown["events"] and (paths or verdict["skipped_lines"])):
        where = ", ".join(map(str, paths)) or settings.home
        filtered = selection.server or selection.tool
        advice = "Check --server and --tool." if filtered else "Name the recordings, or their folder with --home."
        raise Problem(f"there is no event to check in {where}. {advice}")
    if as_json:
        reading.print_json(verdict)
    else:
        show_check(verdict, over)
    raise SystemExit(0 if verdict["ok"] else 1)


@click.command()
@reading.filters
@setting_options()
def tail(**options: Any) -> None:
    """Show calls and findings as they happen.

    It begins with the last ten of the past day, or with all after --since. It ends at --until, or on Ctrl-C.
    """
    from mcpsight.log.follow import Follower
    from mcpsight.record.stderr import warn
    from mcpsight.views.terminal import tail as shown
    from mcpsight.views.terminal.text import terminal

    selection, settings = reading.take_selection(options), load_settings(options)
    reading.files_of([], settings, options)
    start = selection.since or (selection.until or datetime.now(UTC)) - timedelta(days=1)
    follower, console = Follower(settings.logs, {}, start.timestamp()), terminal()
    waiting: deque[Any] = deque(maxlen=None if selection.since else _TAIL_LINES)
    click.echo(f"Following {settings.logs}. Ctrl-C ends it.", err=True)
    with suppress(KeyboardInterrupt):
        while True:
            over = selection.until and selection.until.timestamp() < time.time() - 1
            batch = follower.read()
            waiting.extend(
                entry.event for entry in batch or [] if shown.is_shown(entry.event) and selection.admits(entry)
            )
            if batch is None or waiting.maxlen is None:
                for event in waiting:
                    console.print(shown.line(event), soft_wrap=True)
                waiting = deque()
            if batch is None:
                for problem in follower.problems.values():
                    warn(problem)
                if over:
                    return
                time.sleep(_TAIL_POLL)


@click.command("mcp")
@setting_options()
def mcp_server(**options: Any) -> None:
    """Offer the recordings as read-only MCP tools, on stdio."""
    require_mcp_2("mcp")
    from mcpsight.views.mcp import create

    with suppress(KeyboardInterrupt):
        create(load_settings(options).logs).run()


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 8501, or a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@reading.filters
@setting_options()
def ui(port: int | None, no_browser: bool, **options: Any) -> None:
    """Open the local dashboard."""
    require_extra("ui", "streamlit", "`mcpsight ui`")
    from mcpsight.cli.dashboard import open_dashboard

    view = {name: options[name] for name in ("since", "until", "server", "tool") if options[name]}
    reading.take_selection(options)
    settings = load_settings(options)
    reading.files_of([], settings, options)
    open_dashboard(settings.home, port, view, browser=not no_browser)


COMMANDS = [report, chains, check, tail, mcp_server, ui]
