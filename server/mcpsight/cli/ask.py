"""The commands that answer from the recordings: `report`, `chains`, `tail`, `mcp` and `ui`."""

import gc
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, require_mcp_2, setting_options
from mcpsight.privacy import printable
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings
from mcpsight.wording import counted

if TYPE_CHECKING:
    from mcpsight.model.calls import Call
    from mcpsight.model.chains import Chain, Task
    from mcpsight.query.breakdown import CallerFigures
    from mcpsight.query.recordings import Recordings
    from mcpsight.query.report import Report
    from mcpsight.views.status import ServiceStatus

_HOW_TO_NAME = {
    "user": "Name users with the user_header setting, or instrument(identify=...).",
    "tenant": "Name tenants with the tenant_header setting, or instrument(identify=...).",
    "client": "A client gives its name when it connects.",
}


@click.command()
@reading.paths
@click.option(
    "--by", metavar="WHAT", help="Figures for each user, tenant or client, or each value of a tag, such as env."
)
@click.option("--markdown", is_flag=True, help="Print a short summary to send to somebody.")
@reading.as_json
@reading.filters
@setting_options("slo")
def report(paths: tuple[Path, ...], by: str | None, markdown: bool, as_json: bool, **options: Any) -> None:
    """Show outages, findings, errors, latency and context cost.

    It reads the files and folders given, else all that is recorded in the home folder.
    """
    from mcpsight.query.report import report
    from mcpsight.views.status import status_of

    selection, settings = reading.take_selection(options), load_settings(options)
    if by is not None and not (by := by.strip()):
        raise Problem("--by needs user, tenant, client or a tag's name.")
    if markdown and (as_json or by):
        raise Problem("--markdown is a summary by tool and by tenant. Leave out --by and --json, or else --markdown.")
    where = ", ".join(map(str, paths)) or str(settings.home)
    with reading.opened_index(paths, settings, options, selection) as recordings:
        if by:
            _show_breakdown(recordings, settings, by, as_json, where)
            return
        found = report(recordings)
        status = status_of(recordings, settings, time.time(), found)
        if markdown:
            _print_summary(recordings, found, status)
            return
        if as_json:
            reading.print_json(msgspec.structs.asdict(status) | msgspec.structs.asdict(found))
            return
    from mcpsight.views.terminal.report import show_report

    with reading.printing():
        show_report(found, any(selection), where, status, settings)
    chain_ids = [sample.chain_id for group in found.failures for sample in group.samples]
    chain_ids += [sample.chain_id for group in found.findings for sample in group.samples]
    if chain_id := next(filter(None, chain_ids), None):
        reading.suggest("See a chain step by step", "chains", chain_id[:8], *reading.source_flags(paths, options))


def _breakdown(recordings: "Recordings", by: str) -> list["CallerFigures"]:
    from mcpsight.query.breakdown import CALLER_FIELDS, breakdown, tag_names

    rows = breakdown(recordings, by)
    if rows and not any(row.name for row in rows):
        choices = ", ".join([*CALLER_FIELDS, *tag_names(recordings)[:20]])
        advice = _HOW_TO_NAME.get(by) or f"--by takes user, tenant, client or a tag's name. Here: {choices}."
        click.echo(
            printable(f"None of these calls has a {by if by in CALLER_FIELDS else f'tag {by}'}. {advice}"), err=True
        )
    return rows


def _show_breakdown(recordings: "Recordings", settings: Settings, by: str, as_json: bool, where: str) -> None:
    from mcpsight.query.figures import totals
    from mcpsight.views.status import ServiceStatus, down_at

    status = ServiceStatus(down_at(recordings, settings, time.time()))
    found, rows = totals(recordings), _breakdown(recordings, by)
    if as_json:
        reading.print_json({"servers_down": status.down, **msgspec.structs.asdict(found), "by": rows})
        return
    from mcpsight.views.terminal.report import show_breakdown

    with reading.printing():
        show_breakdown(found, status, by, rows, any(recordings.selection), where)


def _print_summary(recordings: "Recordings", found: "Report", status: "ServiceStatus") -> None:
    from mcpsight.query.digest import digest
    from mcpsight.views.markdown import summary

    text = summary(found, status, digest(recordings), recordings.selection)
    with reading.printing():
        click.echo(text)


@click.command()
@click.argument("chain_id", required=False, metavar="[ID]")
@reading.from_paths
@click.option("--failed", is_flag=True, help="List only the chains in which a call failed.")
@click.option("--values", is_flag=True, help="Show arguments and results, from the client's transcript if need be.")
@reading.as_json
@reading.filters
@setting_options()
def chains(
    chain_id: str | None, paths: tuple[Path, ...], failed: bool, values: bool, as_json: bool, **options: Any
) -> None:
    """List chains of calls, or show one step by step.

    ID is a chain's, a call's or a trace's; or an agent's or task's, which shows its work on all servers. Its first
    few characters are enough.
    """
    selection, settings = reading.take_selection(options), load_settings(options)
    if values and not chain_id:
        raise Problem("--values needs a chain's id. List them with: mcpsight chains")
    with reading.opened_index(paths, settings, options, selection) as recordings:
        if chain_id:
            from mcpsight.query import ids
            from mcpsight.query.chains import work_of

            named = ids.resolve(recordings, chain_id)
            found = work_of(recordings, named)
            if values:
                _add_values([step.call for step in found.steps], settings, paths)
            if as_json:
                _print_work(found, settings)
            else:
                _show_work(recordings, found, settings, values, named.span_id)
        else:
            _show_list(recordings, settings, failed, as_json, reading.source_flags(paths, options))


def _add_values(calls: list["Call"], settings: Settings, paths: tuple[Path, ...]) -> None:
    from mcpsight.importers.values import add_values

    if missing := add_values(calls, settings, paths):
        click.echo(
            f"No values were recorded for {counted(missing, 'call')}, and no transcript on this machine has them. "
            'To record them from now on, put capture = "full" in config.toml.',
            err=True,
        )


def _print_work(found: "Chain | Task", settings: Settings) -> None:
    from mcpsight.model.chains import Chain
    from mcpsight.model.documents import chain_document, task_document

    reading.print_json(
        chain_document(found, settings=settings) if isinstance(found, Chain) else task_document(found, settings)
    )


def _show_work(
    recordings: "Recordings", found: "Chain | Task", settings: Settings, values: bool, span_id: str | None
) -> None:
    from mcpsight.model.calls import UNENDED
    from mcpsight.model.chains import Chain
    from mcpsight.query.browsing.open_calls import open_calls
    from mcpsight.views.terminal.chains import Showing, show_chain, show_task

    steps = found.timeline if isinstance(found, Chain) else found.steps
    has_unended = any(step.call.outcome == UNENDED for step in steps)
    running = open_calls(recordings.narrowed(Selection()), settings, time.time()) if has_unended else []
    showing = Showing(settings, values, span_id, {each.call.span_id for each in running})
    with reading.printing():
        show_chain(found, showing) if isinstance(found, Chain) else show_task(found, showing)


def _show_list(recordings: "Recordings", settings: Settings, failed: bool, as_json: bool, source: list[str]) -> None:
    from mcpsight.query.chain_list import chain_list

    if as_json:
        reading.print_json(chain_list(recordings, failed))
        return
    from mcpsight.views.terminal.chains import MOST_CHAINS, show_list

    listed = chain_list(recordings, failed, MOST_CHAINS + 1)
    reading.show_servers_down(recordings, settings)
    with reading.printing():
        show_list(listed, filtered=failed or any(recordings.selection))
    for example in sorted(listed[:MOST_CHAINS], key=lambda row: not row.errors)[:1]:
        reading.suggest("See one step by step", "chains", example.chain_id[:8], *source)


@click.command()
@reading.filters
@setting_options()
def tail(**options: Any) -> None:
    """Show calls and findings as they happen.

    It begins with the last ten of the past day, or with all after --since. It ends at --until, or on Ctrl-C.
    """
    from mcpsight.views.terminal.tail import follow

    selection, settings = reading.take_selection(options), load_settings(options)
    reading.files_of([], settings, options)
    with suppress(KeyboardInterrupt), reading.tidy_on_term(), reading.printing():
        click.echo(f"Following {settings.logs}. Ctrl-C ends it.", err=True)
        follow(settings, selection)


@click.command("mcp")
@setting_options()
def mcp_server(**options: Any) -> None:
    """Offer the recordings as read-only MCP tools, on stdio."""
    require_mcp_2("mcp")
    from mcpsight.views.mcp import create

    gc.freeze()  # Else an answer would now and then wait for a search through all of the SDK's objects.
    with suppress(KeyboardInterrupt):
        create(load_settings(options)).run()


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 8501, or a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@reading.filters
@setting_options()
def ui(port: int | None, no_browser: bool, **options: Any) -> None:
    """Open the local dashboard."""
    from mcpsight.cli.dashboard import open_dashboard

    view = {name: options[name] for name in Selection._fields if options[name]}
    reading.take_selection(options)
    settings = load_settings(options)
    reading.files_of([], settings, options)
    open_dashboard(settings.home, port, view, browser=not no_browser)


COMMANDS = [report, chains, tail, mcp_server, ui]
