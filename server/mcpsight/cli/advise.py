"""`advise`."""

from pathlib import Path
from typing import Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import load_settings, setting_options


@click.command()
@reading.paths
@click.option("--limit", type=click.IntRange(1), default=10, metavar="N", help="How many to show. Default: 10.")
@reading.as_json
@reading.filters
@setting_options()
def advise(paths: tuple[Path, ...], limit: int, as_json: bool, **options: Any) -> None:
    """What should I change in my tools?

    It reads what agents got wrong and what they did next, and ranks the changes by the calls that each would have
    saved. It uses no model, and names arguments but never their values.
    """
    from mcpsight.query.advice import ranking
    from mcpsight.views.terminal.advice import show_advice
    from mcpsight.views.terminal.text import HOW_TO_RECORD
    from mcpsight.wording import counted

    selection, settings = reading.take_selection(options), load_settings(options)
    with reading.opened_index(paths, settings, options, selection) as recordings:
        advice = ranking.advise(recordings)
        calls = 0 if advice else recordings.tuples("SELECT count(*) FROM {calls}")[0][0]
    if as_json:
        reading.print_json(advice)
    elif advice:
        with reading.printing():
            show_advice(advice, limit)
        if chain := next((each.span_id or each.chain_id for each in advice if each.chain_id), None):
            reading.suggest("See one step by step", "chains", chain[:8], *reading.source_flags(paths, options))
    elif calls:
        click.echo(f"Nothing to change shows in {counted(calls, 'call')}.")
    else:
        click.echo("No calls match the filters." if any(selection) else f"No calls yet. {HOW_TO_RECORD}", err=True)


COMMANDS = [advise]
