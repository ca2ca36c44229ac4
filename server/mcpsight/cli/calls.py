"""`mcpsight calls`: single calls, by who made them, when, how they ended, or what their error says."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from mcpsight.cli import reading
from mcpsight.cli.options import load_settings, setting_options
from mcpsight.events import Outcome
from mcpsight.settings import Settings
from mcpsight.wording import counted

if TYPE_CHECKING:
    from mcpsight.model.calls import Call

_SHOWN = 50


@click.command()
@click.argument("text", required=False)
@click.option("--failed", is_flag=True, help="Only the calls that failed.")
@click.option(
    "--outcome",
    type=click.Choice([*get_args(Outcome), "unended"], case_sensitive=False),
    metavar="OUTCOME",
    help="Only the calls with this outcome, such as ok or cancelled; or with `unended`, those that have no reply.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help=f"Default: {_SHOWN}, or with --json all.")
@click.option("--json", "as_json", is_flag=True, help="Print their end events, as a JSON list.")
@reading.from_paths
@reading.filters
@setting_options()
def calls(
    text: str | None,
    failed: bool,
    outcome: str | None,
    limit: int | None,
    as_json: bool,
    paths: tuple[Path, ...],
    **options: Any,
) -> None:
    """Find single calls, the newest first.

    With TEXT, those whose error holds it, in any letter case. For example:

    \b
      mcpsight calls "token expired"
      mcpsight calls --user ada --since 14:00 --until 14:10
    """
    from mcpsight.query.calls import matching, newest

    selection, settings = reading.take_selection(options), load_settings(options)
    table, limit = matching(text, outcome, failed), min(limit, 10**12) if limit else None if as_json else _SHOWN
    with reading.opened_index(paths, settings, options, selection) as recordings:
        if as_json:
            _print_events(newest(recordings, table, limit), settings)
            return
        from mcpsight.views.terminal.calls import show_calls
        from mcpsight.views.terminal.text import HOW_TO_RECORD

        found = list(newest(recordings, table, (limit or _SHOWN) + 1))
        reading.show_servers_down(recordings, settings)
    shown = found[:limit]
    with reading.printing():
        show_calls(shown, settings)
    if not found:
        is_empty = not (any(selection) or text or outcome or failed) or not recordings.files
        click.echo(f"No calls are recorded. {HOW_TO_RECORD}" if is_empty else _nothing_matches(text), err=True)
    if len(found) > len(shown):
        more = "For more use --limit, --until or --json."
        click.echo(f"Showing the newest {counted(len(shown), 'call')}. {more}", err=True)
    if call := next((call for call in shown if call.chain_id and call.span_id), None):
        source = reading.source_flags(paths, options)
        reading.suggest("See a call in its chain", "chains", (call.span_id or "")[:12], *source)


def _nothing_matches(text: str | None) -> str:
    masked = " Names and values in errors are masked, so search for the server's own words." if text else ""
    return f"No calls match. Try fewer filters.{masked}"


def _print_events(found: Iterable["Call"], settings: Settings) -> None:
    """One event to a line, as they come, since a month may hold millions."""
    import json

    from mcpsight.model.documents import call_document

    with reading.printing():
        before = "["
        for call in found:
            sys.stdout.write(f"{before}\n  {json.dumps(call_document(call, settings))}")
            before = ","
        sys.stdout.write("[]\n" if before == "[" else "\n]\n")


COMMANDS = [calls]
