"""`install`, `uninstall` and `status`. Names and paths come from config files, and all pass through `_say`."""

import json
import os
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli.options import Command, Problem, load_settings, setting_options
from mcpsight.privacy import printable
from mcpsight.wording import counted, size

if TYPE_CHECKING:
    from mcpsight.client_configs.config import ConfigSource
    from mcpsight.client_configs.plans import Plan, Step
    from mcpsight.client_configs.status import ServerStatus
    from mcpsight.log.usage import DiskUse

CLIENTS = ("claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini")
_ABOUT_CLIENTS = f"CLIENT is one of {', '.join(CLIENTS)}. Default: all that have a config, here or in your home."
_WIDEST_COLUMN = 40
_NO_SERVERS = "No MCP servers were found. Run this in the project's folder, or name a file with --config."


def _which_files(command: Command) -> Command:
    command = setting_options()(command)
    about_config = "A config file, of any client, in any place."
    command = click.option("--config", "files", multiple=True, type=Path, metavar="FILE", help=about_config)(command)
    choice = click.Choice(CLIENTS, case_sensitive=False)
    return click.argument("clients", nargs=-1, type=choice, metavar="[CLIENT]...")(command)


def _which_changes(command: Command) -> Command:
    command = _which_files(command)
    command = click.option("--server", "servers", multiple=True, metavar="NAME", help="Only this server.")(command)
    command = click.option("--dry-run", is_flag=True, help="Show the change, and stop.")(command)
    return click.option("-y", "--yes", is_flag=True, help="Do not ask.")(command)


@click.command(epilog=_ABOUT_CLIENTS)
@_which_changes
@click.option("--shared", is_flag=True, help="Also change project files that git tracks.")
def install(yes: bool, dry_run: bool, servers: tuple[str, ...], shared: bool, **where: Any) -> None:
    """Record the stdio servers of your MCP clients.

    It puts `mcpsight wrap` in front of each server's command. It shows the change and asks first.
    """
    from mcpsight.client_configs import launcher, plans

    home, sources = _sources(**where)
    command = launcher.lasting_launcher()
    if not command:
        raise Problem(
            "this mcpsight runs from a temporary environment, so the servers would stop working once that is gone. "
            "Install it with `uv tool install` or `pipx install`, and run it from there."
        )
    program = command[0]
    if not (program + str(home)).isprintable():
        raise Problem(f"a config cannot hold the paths {program} and {home}. Use folders with plainer names.")
    step = plans.Install(command, str(home), moves_home=bool(where["home"]))
    drafts = _drafts(sources, step, servers)
    for plan in drafts:
        plans.mind_sharing(plan, shared)
        _show(plan)
    if any(entry.is_remote for plan in drafts for entry in plan.entries):
        _explain_remote()
        _say("")
    if any(plan.changes for plan in drafts):
        _say("Each server's own arguments (…) and env stay as they are.")
        if launcher.is_in_temp_folder(program):
            _say("Warning: this mcpsight is in the temporary folder. The servers will not start without it.", "yellow")
    _finish(drafts, step, home, yes, dry_run, then="Then `mcpsight status` shows when each server was last seen.")


@click.command(epilog=_ABOUT_CLIENTS)
@_which_changes
def uninstall(yes: bool, dry_run: bool, servers: tuple[str, ...], **where: Any) -> None:
    """Undo `install`. Your own edits and the recordings stay."""
    from mcpsight.client_configs import plans

    home, sources = _sources(**where)
    drafts = _drafts(sources, plans.uninstall, servers)
    for plan in drafts:
        _show(plan)
    _finish(drafts, plans.uninstall, home, yes, dry_run, then="The recordings are kept.")


@click.command(epilog=_ABOUT_CLIENTS)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_which_files
def status(as_json: bool, **where: Any) -> None:
    """Show which of your clients' servers are recorded, and what is misconfigured."""
    import msgspec

    from mcpsight.client_configs.status import status_of
    from mcpsight.log.usage import disk_use

    home, sources = _sources(**where)
    configs = status_of(sources, home)
    disk = disk_use(home)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins({"configs": configs, "disk_bytes": disk}), indent=2))
        return
    for config in (config for config in configs if config.servers or config.problems):
        _say(f"{config.client}  {_short(config.path)}", bold=True)
        for problem in config.problems:
            _say(f"  ! {problem}", "yellow")
        labels = _aligned([_label(server.name, server.project) for server in config.servers])
        for label, server in zip(labels, config.servers, strict=True):
            _say(f"  {label}  {server.state:12}  {_sighting(server, home)}".rstrip())
            for problem in server.problems:
                _say(f"    ! {problem}", "yellow")
        if config.client_logs:
            _say(f"  Its own logs: {_short(config.client_logs)}", dim=True)
        _say("")
    servers = [server for config in configs for server in config.servers]
    recorded = sum(server.state == "recorded" for server in servers)
    if servers or not any(config.problems for config in configs):
        _say(f"Recorded: {recorded} of {counted(len(servers), 'server')}." if servers else _NO_SERVERS)
    if any(server.state == "not recorded" and not server.problems for server in servers):
        _say("`mcpsight install` adds stdio servers.")
    if any(server.state == "remote" for server in servers):
        _explain_remote()
    _say(_disk_line(home, disk))


def _explain_remote() -> None:
    _say("To record a remote server:")
    _say("  mcpsight import                         reads the client's own transcripts, and changes no config")
    _say("  mcpsight proxy URL                      stands in front of a server with a fixed token, or none")
    _say("  mcpsight wrap -- npx -y mcp-remote URL  is a stdio command for the client, and can log in with OAuth")


def _disk_line(home: Path, disk: "DiskUse") -> str:
    if not disk.total:
        return f"Nothing is stored in {_short(home)} yet."
    parts = f"recordings {size(disk.recordings)}, chain files {size(disk.chain_files)}, index {size(disk.index)}"
    return f"{_short(home)} holds {size(disk.total)}: {parts}. `mcpsight prune`, or the setting `keep`, bounds that."


def _sources(clients: Sequence[str], files: Sequence[Path], home: str | None) -> "tuple[Path, list[ConfigSource]]":
    from mcpsight.client_configs import discovery

    # Only the home is needed here, and a bad setting must not stand in the way of `uninstall`.
    folder = load_settings({"home": home}, complain=lambda problem: _say(problem, "yellow", err=True)).home
    for file in files:
        if not os.path.lexists(file):
            raise Problem(f"{file} does not exist. Check the path given to --config.")
    return folder, discovery.find(folder, clients, files)


def _drafts(sources: "Sequence[ConfigSource]", step: "Step", servers: Sequence[str]) -> "list[Plan]":
    from mcpsight.client_configs import plans

    drafts = [plans.draft(source, step, servers) for source in sources]
    unknown = set(servers) - {entry.name for plan in drafts for entry in plan.entries}
    if unknown and not any(plan.failure for plan in drafts):
        raise Problem(f"no config has a server named {min(unknown)}. `mcpsight status` lists the names.")
    return drafts


def _show(plan: "Plan") -> None:
    """A diff would show the lines around the change, and those hold tokens."""
    from rich.cells import cell_len

    from mcpsight.client_configs.display import outline, shown_name

    entries = [entry for entry in plan.entries if entry.keys in plan.changes or entry.keys in plan.reasons]
    if not (entries or plan.failure or plan.warnings):
        return
    _say(f"{plan.source.client.title}  {_short(plan.source.path)}", bold=True)
    if plan.failure:
        _say(f"  Left alone. {plan.failure}", "red")
    for warning in plan.warnings:
        _say(f"  Warning: {warning}", "yellow")
    labels = _aligned([_label(shown_name(entry), entry.project) for entry in entries])
    for label, entry in zip(labels, entries, strict=True):
        if change := plan.changes.get(entry.keys):
            _say(f"  {label}  - {_short(outline(entry.words))}", "red")
            _say(f"  {' ' * cell_len(label)}  + {_short(outline(change.words))}", "green")
        else:
            _say(f"  {label}  Unchanged. {plan.reasons[entry.keys]}")
    _say("")


def _finish(drafts: "Sequence[Plan]", step: "Step", home: Path, yes: bool, dry_run: bool, then: str) -> None:
    from mcpsight.client_configs import plans
    from mcpsight.client_configs.document import ConfigError

    pending = [plan for plan in drafts if plan.changes]
    failed = any(plan.failure for plan in drafts)
    extent = f"{counted(sum(len(plan.changes) for plan in pending), 'server')} in {counted(len(pending), 'file')}"
    if not pending:
        _say("Nothing was changed." if failed or any(plan.entries for plan in drafts) else _NO_SERVERS)
    elif dry_run:
        _say(f"This would change {extent}. Nothing was changed.")
    elif not (yes or _agrees(f"Change {extent}?")):
        _say("Nothing was changed.")
        failed = True
    else:
        changed = []
        for plan in pending:
            try:
                backup = plans.carry_out(plan, step, home)
            except ConfigError as error:
                _say(f"Left {_short(plan.source.path)} alone. {error}", "red", err=True)
                failed = True
            else:
                _say(f"Changed {_short(plan.source.path)}. Backup: {_short(backup)}")
                changed.append(plan.source.client.title if plan.source.client.logs else "the client")
        if changed:
            _say(f"Restart {', '.join(dict.fromkeys(changed))}. {then}")
    if failed:
        raise click.exceptions.Exit(1)


def _agrees(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)
        raise Problem("there was no answer, so nothing was changed. To go ahead unasked, add --yes.") from None


def _sighting(server: "ServerStatus", home: Path) -> str:
    notes = []
    if server.last_seen:
        notes.append(f"last seen {_local(server.last_seen)}")
    elif server.state == "recorded" and not server.problems:
        notes.append("not seen yet: restart the client")
    if server.recorded_as not in (None, server.name):
        notes.append(f"as {server.recorded_as}")
    if server.home and server.home != str(home):
        notes.append(f"in {_short(server.home)}")
    return ", ".join(notes)


def _local(moment: datetime) -> str:
    try:
        return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError):
        return moment.isoformat()


def _label(name: str, project: str | None) -> str:
    return printable(f"{name} ({_short(project[:300])})" if project else name)


def _aligned(labels: list[str]) -> list[str]:
    from rich.cells import cell_len

    width = min(_WIDEST_COLUMN, max(map(cell_len, labels), default=0))
    return [label + " " * (width - cell_len(label)) for label in labels]


def _short(text: object) -> str:
    """With ~ for the user's folder, where a word starts with that."""
    return f" {text}".replace(f" {Path.home()}{os.sep}", f" ~{os.sep}")[1:]


def _say(line: str, colour: str | None = None, err: bool = False, **style: bool) -> None:
    encoding = sys.stdout.encoding  # A pipe on Windows takes few scripts.
    line = printable(line).encode(encoding, "backslashreplace").decode(encoding)
    styled = click.style(line, colour, bold=style.get("bold"), dim=style.get("dim"))
    click.echo(styled, err=err, color=False if os.environ.get("NO_COLOR") else None)


COMMANDS: list[click.Command] = [install, uninstall, status]
