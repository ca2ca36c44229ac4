"""`demo` and `demo-traffic`."""

import signal
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, require_mcp_2, setting_options
from mcpsight.query.selection import Selection
from mcpsight.setting_values import parse_duration

_LONGEST_HISTORY_DAYS = 90


@click.command()
@click.option("--no-ui", is_flag=True, help="Stay in the terminal.")
@click.option("--home", metavar="FOLDER", envvar="MCPSIGHT_HOME", help="Where to record. Default: a new folder.")
def demo(no_ui: bool, home: str | None) -> None:
    """Watch a scripted agent have every kind of incident."""
    require_mcp_2("demo")
    import anyio

    from mcpsight.query.chain_list import chain_list
    from mcpsight.query.report import report
    from mcpsight.shop.agent import play_story
    from mcpsight.shop.traffic import write_outage
    from mcpsight.views.status import status_of
    from mcpsight.views.terminal.report import show_report

    folder = _writable_home(home or tempfile.mkdtemp(prefix="mcpsight-demo-"))
    settings = load_settings({"home": folder})
    say = partial(click.echo, err=True)
    say("The demo records real servers and agents. Only one thing is made up: a past outage of the server `checkout`.")
    started = datetime.fromtimestamp(write_outage(folder, "checkout", 4 * 60), UTC)
    anyio.run(play_story, folder, say)
    say("\nThis is what mcpsight saw.\n")
    with reading.opened([folder], Selection(since=started)) as database:
        found, chains = report(database), chain_list(database, failed=True)
        status = status_of(database, settings, time.time(), found)
    show_report(found, False, str(folder), status, settings)
    for first in chains[-1:]:
        why = "The recordings are kept. Next, see the order that failed in the middle"
        reading.suggest(why, "chains", first.chain_id[:8], "--home", folder)
    if no_ui or not sys.stdout.isatty():
        return
    from mcpsight.cli.dashboard import open_dashboard

    say("")
    open_dashboard(folder, None, {}, browser=True)


@click.command("demo-traffic")
@click.option("--for", "duration", default="15m", metavar="TIME", help="When to stop. Default: 15m.")
@click.option("--history", default="7d", metavar="TIME", help="How far back the made-up past goes. Default: 7d.")
@setting_options()
def demo_traffic(duration: str, history: str, home: str | None) -> None:
    """Record a made-up team's week, and then calls that set off alerts.

    They go under the server name `demo`, and names that begin with `demo-`. This is what the stack's demo profile runs.
    """
    require_mcp_2("demo-traffic")
    import anyio

    from mcpsight.shop.traffic import make_traffic, write_history

    seconds, past = _seconds("--for", duration), _seconds("--history", history)
    if past > _LONGEST_HISTORY_DAYS * 86400:
        raise Problem(f"--history must be {_LONGEST_HISTORY_DAYS}d or less.")
    folder = _writable_home(home)
    click.echo(f"Recording made-up calls in {folder} for {duration}.", err=True)
    write_history(folder, past)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the shop which it starts is stopped too.
    with suppress(KeyboardInterrupt):
        anyio.run(make_traffic, folder, seconds)


def _seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as expected:
        raise Problem(f"{flag} must be {expected}.") from None


def _writable_home(home: str | None) -> Path:
    from mcpsight.log.home import locked

    folder = load_settings({"home": home}).home
    try:
        with locked(folder, "hash.key"):
            return folder
    except OSError as error:
        raise Problem(f"cannot write to {folder}: {error.strerror}. Name another folder with --home.") from None


COMMANDS = [demo, demo_traffic]
