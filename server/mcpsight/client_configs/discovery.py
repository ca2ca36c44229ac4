"""Finds the config files: the user's, this project's, and any that `install` has changed elsewhere."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from mcpsight.client_configs.config import ConfigSource
from mcpsight.client_configs.known import OTHER, McpClient, known_clients
from mcpsight.client_configs.sharing import repository_of
from mcpsight.log.home import locked

_CHANGED_FILES = "configs.json"
# For each path, its client and project. The paths are bytes, since a folder's name need not be UTF-8.
_Changed = dict[bytes, tuple[str, bytes | None]]


def find(home: Path, client_names: Sequence[str] = (), files: Sequence[Path] = ()) -> list[ConfigSource]:
    clients = known_clients(Path.home())
    usual = [source for source in (*_usual(clients), *_remembered(home, clients)) if _may_exist(source.path)]
    sources = [source for source in usual if source.client.name in client_names or not (client_names or files)]
    for file in files:
        path = Path(os.path.abspath(file))
        sources.append(next((source for source in usual if source.path == path), None) or _named(path, clients))
    # Two paths can lead to one file: through a link, or because the project is the home folder.
    distinct: dict[object, ConfigSource] = {}
    for source in sources:
        distinct.setdefault((os.path.realpath(source.path), source.client.tables[0]), source)
    return list(distinct.values())


def remember(home: Path, source: ConfigSource, is_installed: bool) -> None:
    """So that `uninstall` finds a project's file from any folder."""
    with locked(home, _CHANGED_FILES) as file:
        changed = _decoded(file.read())
        changed[bytes(source.path)] = source.client.name, bytes(source.project) if source.project else None
        if not is_installed:
            del changed[bytes(source.path)]
        file.truncate(0)
        file.write(msgspec.json.encode(changed))


def _may_exist(path: Path) -> bool:
    """A folder that cannot be read is worth a word, since `uninstall` may have work in it."""
    try:
        path.lstat()
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)
    return True


def _usual(clients: Sequence[McpClient]) -> Iterator[ConfigSource]:
    projects = project_folders()
    for client in clients:
        yield from (ConfigSource(client, path) for path in client.user_files)
        if client.project_file:
            yield from (ConfigSource(client, project / client.project_file, project) for project in projects)


def project_folders() -> list[Path]:
    """This folder, and those above it within its repository."""
    try:
        here = Path.cwd()
    except OSError:
        return []
    top = repository_of(here) or here
    return [folder for folder in (here, *here.parents) if folder.is_relative_to(top)]


def _remembered(home: Path, clients: Sequence[McpClient]) -> Iterator[ConfigSource]:
    with suppress(OSError):
        for path, (name, project) in _decoded((home / _CHANGED_FILES).read_bytes()).items():
            folder = Path(os.fsdecode(project)) if project else None
            file = Path(os.fsdecode(path))
            owners = (client for client in clients if client.name == name and _has_file_named(client, file.name))
            yield ConfigSource(next(owners, OTHER), file, folder)


def _has_file_named(client: McpClient, name: str) -> bool:
    return name == Path(client.project_file or "").name or any(name == file.name for file in client.user_files)


def _decoded(stored: bytes) -> _Changed:
    try:
        return msgspec.json.decode(stored, type=_Changed)
    except (msgspec.DecodeError, UnicodeError):
        return {}


def _named(path: Path, clients: Sequence[McpClient]) -> ConfigSource:
    for client in clients:
        if client.project_file and path.match(client.project_file):
            return ConfigSource(client, path, path.parents[client.project_file.count("/")])
    return ConfigSource(OTHER, path)
