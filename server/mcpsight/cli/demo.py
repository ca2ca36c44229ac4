"""`demo` and `demo-traffic`."""

import sys
import tempfile
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from mcpsight import settings
from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, require_mcp_2, setting_options
from mcpsight.log.files import recordings_in
from mcpsight.query.selection import Selection


@click.command()
@click.option("--no-ui", is_flag=True, help="Stay in the terminal.")
@click.option("--home", metavar="FOLDER", envvar="MCPSIGHT_HOME", help="Where to record. Default: a new folder.")
def demo(no_ui: bool, home: str | None) -> None:
    """Watch a scripted agent have every kind of incident."""
    require_mcp_2("demo")
    import anyio

    from mcpsight.query.chains import chain_list
    from mcpsight.query.report import report
    from mcpsight.shop.agent import play_story
    from mcpsight.views.terminal.report import show_report

    folder = _writable_home(home or tempfile.mkdtemp(prefix="mcpsight-demo-"))
    say = partial(click.echo, err=True)
    started = datetime.now(UTC)
    anyio.run(play_story, folder, say)
    say("\nThis is what mcpsight saw.\n")
    with reading.opened(recordings_in([folder]), Selection(since=started)) as database:
        found, chains = report(database), chain_list(database, failed=True)
    show_report(found, filtered=False, where=str(folder))
    for first in chains[-1:]:
        why = "The recordings are kept. Next, see the order that failed in the middle"
        reading.suggest(why, "chains", first["chain_id"][:8], "--home", folder)
    if no_ui or not sys.stdout.isatty():
        return
    if find_spec("streamlit") is None:
        say("\nThere is a dashboard too. For that, in mcpsight's clone run: pip install '.[ui]'")
        return
    from mcpsight.cli.dashboard import open_dashboard

    say("")
    open_dashboard(folder, None, {}, browser=True)


@click.command("demo-traffic")
@click.option("--for", "duration", default="15m", metavar="TIME", help="When to stop. Default: 15m.")
@setting_options()
def demo_traffic(duration: str, home: str | None) -> None:
    """Record made-up calls that set off both alerts.

    They go under the server name `demo`. This is what the stack's demo profile runs.
    """
    require_mcp_2("demo-traffic")
    import anyio

    from mcpsight.shop.agent import make_traffic

    try:
        seconds = settings.parse_duration(duration)
    except ValueError as expected:
        raise Problem(f"--for must be {expected}.") from None
    folder = _writable_home(home)
    click.echo(f"Recording made-up calls in {folder} for {duration}.", err=True)
    anyio.run(make_traffic, folder, seconds)


def _writable_home(home: str | None) -> Path:
    from mcpsight.log.home import locked

    folder = load_settings({"home": home}).home
    try:
        with locked(folder, "hash.key"):
            return folder
    except OSError as error:
        raise Problem(f"cannot write to {folder}: {error.strerror}. Name another folder with --home.") from None


COMMANDS = [demo, demo_traffic]
