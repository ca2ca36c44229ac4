"""What `status` reports about each config and server."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from mcpsight.client_configs import checks
from mcpsight.client_configs.allowlists import Allowlists
from mcpsight.client_configs.config import ConfigSource, read
from mcpsight.client_configs.display import shown_name
from mcpsight.client_configs.document import ConfigError
from mcpsight.client_configs.entries import Entry
from mcpsight.log.files import ReadError
from mcpsight.privacy import recorded_name
from mcpsight.query.last_seen import last_seen
from mcpsight.record.taps.stdio.naming import server_name

State = Literal["recorded", "not recorded", "remote", "disabled"]
SeenIn = Callable[[Path], dict[str, datetime] | ReadError]


class ServerStatus(msgspec.Struct):
    name: str
    project: str | None
    state: State
    recorded_as: str | None = None
    home: str | None = None
    last_seen: datetime | None = None
    problems: list[str] = []


class ConfigStatus(msgspec.Struct):
    client: str
    path: str
    client_logs: str | None
    problems: list[str] = []
    servers: list[ServerStatus] = []


def status_of(sources: Sequence[ConfigSource], home: Path) -> list[ConfigStatus]:
    seen_in = cache(_seen_in)
    return [_config_status(source, home, seen_in) for source in sources]


def _seen_in(home: Path) -> dict[str, datetime] | ReadError:
    """A failure is returned, so that it is cached too."""
    try:
        # A home that is a file is named by `_problems`, and would be named twice.
        return last_seen(home / "logs") if home.is_dir() else {}
    except ReadError as error:
        return error
    except OSError as error:
        return ReadError(f"{home}: {error.strerror}. Check its owner and permissions.")


def _config_status(source: ConfigSource, home: Path, seen_in: SeenIn) -> ConfigStatus:
    status = ConfigStatus(source.client.title, str(source.path), source.client.logs)
    try:
        config = read(source)
    except ConfigError as error:
        status.problems = [str(error)]
    else:
        status.problems = list(checks.file_problems(config))
        status.servers = [_server_status(entry, source, home, seen_in) for entry in config.entries]
        allowlists = Allowlists(config)
        for entry, server in zip(config.entries, status.servers, strict=True):
            _add_objection(server, entry, allowlists)
    return status


def _server_status(entry: Entry, source: ConfigSource, home: Path, seen_in: SeenIn) -> ServerStatus:
    status = ServerStatus(shown_name(entry), entry.project, _state(entry))
    name = entry.wrap_name
    if entry.wrapping and entry.server_words:
        name = entry.option("--name") or server_name(entry.server_words)
        named_home = entry.option("--home")
        if named_home and named_home.isprintable():
            home = Path(os.path.expanduser(named_home))
    name = recorded_name(name)
    if entry.wrapping:
        status.recorded_as, status.home = name, str(home)
    if status.state in ("recorded", "not recorded"):
        status.problems = list(_problems(entry, source, home))
    seen = seen_in(home)
    if isinstance(seen, dict):
        status.last_seen = seen.get(name)
    elif entry.wrapping:
        status.problems.append(f"When it was last seen is unknown: {seen}")
    return status


def _add_objection(status: ServerStatus, entry: Entry, allowlists: Allowlists) -> None:
    if status.state in ("recorded", "not recorded") and entry.server_words:
        words = entry.words if entry.wrapping else ["mcpsight", "wrap", *entry.words]
        if objection := allowlists.objection(entry, words):
            status.state = "not recorded"
            status.problems.append(f"{objection} Run `mcpsight {'uninstall' if entry.wrapping else 'import'}`.")


def _state(entry: Entry) -> State:
    if entry.is_disabled:
        return "disabled"
    if entry.is_remote:
        return "remote"
    return "recorded" if entry.wrapping else "not recorded"


def _problems(entry: Entry, source: ConfigSource, home: Path) -> Iterator[str]:
    if malformation := checks.malformation(entry):
        yield malformation
        return
    yield from checks.start_problems(entry)
    if not entry.wrapping:
        yield from filter(None, [checks.obstacle(entry, source)])
    elif not _can_write_in(home / "logs"):
        yield "Its home folder cannot be written, so nothing is recorded. Run `mcpsight install --home FOLDER`."


def _can_write_in(folder: Path) -> bool:
    nearest = next((above for above in (folder, *folder.parents) if os.path.exists(above)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)
