"""The commands that answer from the recordings: `report`, `chains`, `tail`, `mcp` and `ui`."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, require_mcp_2, setting_options
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings
from mcpsight.wording import counted

if TYPE_CHECKING:
    from mcpsight.model.calls import Call
    from mcpsight.model.chains import Chain, Task
    from mcpsight.query.recordings import Recordings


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
    with reading.opened_index(paths, settings, options, selection) as recordings:
        found = report(recordings)
    if as_json:
        reading.print_json(found)
        return
    from mcpsight.views.terminal.report import show_report

    with reading.printing():
        show_report(found, filtered=any(selection), where=", ".join(map(str, paths)) or str(settings.home))
    chain_ids = [sample.chain_id for group in found.failures for sample in group.samples]
    chain_ids += [sample.chain_id for group in found.findings for sample in group.samples]
    if chain_id := next(filter(None, chain_ids), None):
        reading.suggest("See a chain step by step", "chains", chain_id[:8], *reading.source_flags(paths, options))


@click.command()
@click.argument("chain_id", required=False, metavar="[ID]")
@click.option("--from", "paths", multiple=True, type=Path, metavar="PATH", help="A file or folder to read instead.")
@click.option("--failed", is_flag=True, help="List only the chains in which a call failed.")
@click.option("--values", is_flag=True, help="Show arguments and results, from the client's transcript if need be.")
@reading.as_json
@reading.filters
@setting_options()
def chains(
    chain_id: str | None, paths: tuple[Path, ...], failed: bool, values: bool, as_json: bool, **options: Any
) -> None:
    """List chains of calls, or show one step by step.

    The first few characters of an id are enough. An agent's id, or a task's, shows its work on all servers.
    """
    selection, settings = reading.take_selection(options), load_settings(options)
    if values and not chain_id:
        raise Problem("--values needs a chain's id. List them with: mcpsight chains")
    with reading.opened_index(paths, settings, options, selection) as recordings:
        if chain_id:
            from mcpsight.query.chains import find

            found = find(recordings, chain_id)
            if values:
                _add_values([step.call for step in found.steps], settings, paths)
            _show_one(found, values, as_json)
        else:
            _show_list(recordings, failed, as_json, reading.source_flags(paths, options))


def _add_values(calls: list["Call"], settings: Settings, paths: tuple[Path, ...]) -> None:
    from mcpsight.importers.values import add_values

    if missing := add_values(calls, settings, paths):
        click.echo(
            f"No values were recorded for {counted(missing, 'call')}, and no transcript on this machine has them. "
            'To record them from now on, put capture = "full" in config.toml.',
            err=True,
        )


def _show_one(found: "Chain | Task", values: bool, as_json: bool) -> None:
    from mcpsight.model.chains import Chain
    from mcpsight.model.documents import chain_document, task_document

    if as_json:
        reading.print_json(chain_document(found) if isinstance(found, Chain) else task_document(found))
        return
    from mcpsight.views.terminal.chains import show_chain, show_task

    with reading.printing():
        show_chain(found, values) if isinstance(found, Chain) else show_task(found, values)


def _show_list(recordings: "Recordings", failed: bool, as_json: bool, source: list[str]) -> None:
    from mcpsight.query.chain_list import chain_list

    if as_json:
        reading.print_json(chain_list(recordings, failed))
        return
    from mcpsight.views.terminal.chains import MOST_CHAINS, show_list

    listed = chain_list(recordings, failed, MOST_CHAINS + 1)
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
    with suppress(KeyboardInterrupt), reading.printing():
        click.echo(f"Following {settings.logs}. Ctrl-C ends it.", err=True)
        follow(settings.logs, selection)


@click.command("mcp")
@setting_options()
def mcp_server(**options: Any) -> None:
    """Offer the recordings as read-only MCP tools, on stdio."""
    require_mcp_2("mcp")
    from mcpsight.views.mcp import create

    gc.freeze()  # Else an answer would now and then wait for a search through all of the SDK's objects.
    with suppress(KeyboardInterrupt):
        create(load_settings(options).home).run()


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
