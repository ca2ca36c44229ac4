"""`silence`: holds back `watch`'s messages for a while."""

import os
import time
from pathlib import Path
from typing import Any

import click

from mcpsight.cli.options import Problem, load_settings, setting_options
from mcpsight.setting_values import parse_duration

_LONGEST_REASON = 200


@click.command()
@click.option("--for", "length", metavar="TIME", help="How long, such as 30m, 2h or 3d.")
@click.option("--server", metavar="NAME", help="Only this server's alerts.")
@click.option("--tool", metavar="NAME", help="Only this tool's alerts. It need not have been called yet.")
@click.option("--rule", metavar="NAME", help="Only this rule, by the name that `check` prints, such as error_rate.")
@click.option("--reason", metavar="TEXT", help="Shown wherever the silence is.")
@click.option("--list", "listing", is_flag=True, help="Show the silences that are in force.")
@click.option("--end", metavar="ID", help="End a silence now.")
@setting_options()
def silence(length: str | None, listing: bool, end: str | None, home: str | None, **about: Any) -> None:
    """Hold back watch's messages, for maintenance or a known fault.

    A running watch obeys at once, and tells what still holds when the silence ends. Verdicts do not change.
    """
    if (length is not None) + listing + (end is not None) != 1:
        raise Problem("give one of --for, --list and --end. For example: mcpsight silence --server shop --for 2h")
    if length is None and any(value is not None for value in about.values()):
        raise Problem("--server, --tool, --rule and --reason go with --for. Leave them out with --list or --end.")
    folder = load_settings({"home": home}).home
    try:
        if length is not None:
            _begin(folder, _seconds(length), **about)
        elif end is not None:
            _end(folder, end.strip())
        else:
            _list(folder)
    except OSError as error:
        raise Problem(f"cannot write to {folder}: {error.strerror}. Name watch's home folder with --home.") from None


def _seconds(length: str) -> float:
    from mcpsight.silences import LONGEST

    try:
        seconds = parse_duration(length)
    except ValueError:
        raise Problem("--for must be a duration above zero, such as 30m, 2h or 3d.") from None
    if seconds > LONGEST:
        raise Problem("a silence lasts 365d at most. To accept a fault for good, raise its limit in config.toml.")
    return seconds


def _rule_name(typed: str) -> str:
    """Takes a rule's name, its uid in Grafana, or the kind of finding that it tells of."""
    from mcpsight.rules import RULES
    from mcpsight.watch.channels.dispatch import BLIND_RULE

    name = typed.strip().lower().removeprefix("mcp-").replace("-", "_")
    for rule in RULES:
        if name == rule.name or name in rule.kinds:
            return rule.name
    if name == BLIND_RULE:
        return name
    raise Problem(f"there is no rule {typed}. Use one of: {', '.join(sorted(rule.name for rule in RULES))}.")


def _begin(
    home: Path, seconds: float, server: str | None, tool: str | None, rule: str | None, reason: str | None
) -> None:
    from mcpsight.privacy import printable
    from mcpsight.silences import Silence, editing
    from mcpsight.wording import local_time, shortened

    # An empty shell variable must not widen a silence to everything.
    if any(name is not None and not name.strip() for name in (server, tool, rule)):
        raise Problem("--server, --tool and --rule cannot be empty. Give a name, or leave the option out.")
    if not all(name.isprintable() for name in (server, tool) if name):
        raise Problem("--server and --tool must be printable text. Copy the name from `mcpsight report`.")
    now = time.time()
    said = shortened(printable(reason.encode(errors="replace").decode()), _LONGEST_REASON) if reason else None
    new = Silence(os.urandom(4).hex(), now, now + seconds, server, tool, rule and _rule_name(rule), said)
    with editing(home, now) as silences:
        silences.append(new)
    click.echo(new.id)
    click.echo(
        f"Silenced {new.scope} until {local_time(new.until)}. To end it sooner: mcpsight silence --end {new.id}",
        err=True,
    )


def _end(home: Path, wanted: str) -> None:
    from mcpsight.silences import editing

    with editing(home, time.time()) as silences:
        found = next((each for each in silences if each.id == wanted), None)
        if found is None:
            raise Problem(f"no silence with the id {wanted} is in force. See: mcpsight silence --list")
        silences.remove(found)
    click.echo(f"Ended the silence of {found.scope}.", err=True)


def _list(home: Path) -> None:
    from mcpsight.silences import active

    silences = active(home, time.time())
    for each in silences:
        click.echo(f"{each.id}  {each.scope}  {each.note}")
    if not silences:
        click.echo("No silence is in force.", err=True)


COMMANDS = [silence]
