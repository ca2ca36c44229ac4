"""`compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, setting_options

if TYPE_CHECKING:
    from mcpsight.query.recordings import Recordings


@click.command()
@click.argument("sides", nargs=-1, metavar="[BEFORE AFTER]")
@click.option("--at", metavar="WHEN", help="Compare the calls before this time with those after it.")
@click.option("--from", "paths", multiple=True, type=Path, metavar="PATH", help="A file or folder to read instead.")
@reading.as_json
@reading.filters
@setting_options()
def compare(sides: tuple[str, ...], at: str | None, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Did the release make it worse? Exit 1 if so.

    BEFORE and AFTER are two versions (1.4 1.5), two periods (14d..7d 7d..), or two files or folders. Without them,
    it takes each server's last two versions or, where the version stays the same, its last two tool lists.
    """
    from mcpsight.query.compare import verdicts
    from mcpsight.query.compare.sides import Pair, Side, pairs_in

    selection, settings = reading.take_selection(options), load_settings(options)
    if len(sides) == 1 and Path(sides[0]).exists():
        paths = (*paths, Path(sides[0]))
        sides = ()
    if len(sides) not in (0, 2) or (sides and at):
        raise Problem("give two versions, two periods or two folders; or a time with --at; or nothing.")
    with ExitStack() as stack:

        def opened(*named: Path) -> "Recordings":
            return stack.enter_context(reading.opened_index(named, settings, options, selection))

        if sides and all(Path(side).exists() for side in sides):
            pairs = [Pair(Side(opened(Path(sides[0]))), Side(opened(Path(sides[1]))), {None: (sides[0], sides[1])})]
        else:
            pairs = pairs_in(opened(*paths), [f"..{at}", f"{at}.."] if at else sides)
        comparison = verdicts.compare(pairs)
    if as_json:
        reading.print_json(comparison)
    elif comparison.servers:
        from mcpsight.views.terminal.compare import show_comparison

        with reading.printing():
            show_comparison(comparison)
    if not comparison.servers:
        why = "No server has calls on both sides." if sides or at else verdicts.NO_TWO_RELEASES
        click.echo(f"Nothing to compare. {why} To compare before and after a time: mcpsight compare --at 2d", err=True)
    raise SystemExit(1 if comparison.regressions else 0)


COMMANDS = [compare]
