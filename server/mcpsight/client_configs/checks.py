"""What is wrong with a config or an entry, and what keeps an entry from being wrapped."""

import os
import shutil
from collections.abc import Iterator

from mcpsight.client_configs.config import Config, ConfigSource
from mcpsight.client_configs.display import shown_program
from mcpsight.client_configs.entries import VARIABLE, Entry, holds_arguments
from mcpsight.client_configs.known import SERVER_TABLES
from mcpsight.client_configs.launcher import is_in_cache
from mcpsight.privacy import short_name

_LONGEST_PATH = 4096


def file_problems(config: Config) -> Iterator[str]:
    client, document = config.source.client, config.document
    if client.needs_plain_json and not document.is_plain:
        yield f"It has comments, trailing commas or a byte-order mark, which {client.title} may refuse. Remove them."
    for keys in dict.fromkeys(document.repeated):
        yield f"{short_name('.'.join(keys))} is there more than once, and only the last counts. Merge or rename them."
    for table in SERVER_TABLES:
        servers = document.data.get(table[0])
        if servers and table not in client.tables:
            yield f"{client.title} reads no servers from {table[0]}. Move them to {client.tables[0][0]}."
        elif servers and not isinstance(servers, dict):
            yield f"{table[0]} must map each server's name to its settings. Correct that."


def malformation(entry: Entry) -> str | None:
    if entry.words or entry.is_remote:
        return None
    if not entry.get("command"):
        return "It has neither a command nor a url. Add one."
    return "Its command must be text in quotes, and its args a list of such texts. Correct that."


def obstacle(entry: Entry, source: ConfigSource) -> str | None:
    """Why a server that may work as it is would not work behind `wrap`."""
    command = entry.words[0]
    if holds_arguments(command):
        return "Its command holds arguments too. Move them to args."
    if command.startswith("~") and not source.client.expands_tilde:
        return "Its command starts with ~, which wrap does not expand. Write the full path."
    if entry.get("sandboxEnabled") is True:
        return "It runs in the client's sandbox, where mcpsight could not write its recordings."
    if entry.get("experimental_environment") == "remote":
        return "It runs on another machine. Wrap it by hand, with the path that mcpsight has there."
    return None


def launcher_is_gone(entry: Entry) -> bool:
    launcher = entry.words[0]
    return _is_missing(launcher, entry) or (_is_checkable(launcher) and is_in_cache(launcher))


def start_problems(entry: Entry) -> Iterator[str]:
    """Judged from this shell, whose PATH may be longer than the client's."""
    if entry.wrapping and entry.wrapping.is_installed and launcher_is_gone(entry):
        yield f"{shown_program(entry.words[0])} is gone or temporary. Run `mcpsight install` again."
    elif entry.wrapping and _is_missing(entry.words[0], entry):
        yield f"{shown_program(entry.words[0])} was not found. Correct the command."
    if not entry.server_words:
        yield "No command follows wrap. Add the server's, after --."
    elif holds_arguments(entry.server_words[0]):
        if entry.wrapping:
            yield "The command after -- holds arguments too. Give each its own place in args."
    elif _is_missing(entry.server_words[0], entry):
        yield f"{shown_program(entry.server_words[0])} was not found. Install it, or give its full path."
    folder = entry.get("cwd")
    if isinstance(folder, str) and _is_checkable(folder) and os.path.isabs(folder) and not os.path.isdir(folder):
        yield "Its cwd is not a folder. Correct that."


def _is_checkable(path: str) -> bool:
    return len(path) < _LONGEST_PATH and path.isprintable() and not VARIABLE.search(path)


def _is_missing(program: str, entry: Entry) -> bool:
    if not _is_checkable(program):
        return False
    program = os.path.expanduser(program)
    if os.path.dirname(program):
        # A relative path starts from a folder that the client chooses.
        return os.path.isabs(program) and not shutil.which(program)
    own_path = entry.variable("PATH") or ""
    return _is_checkable(own_path) and not (shutil.which(program) or shutil.which(program, path=own_path))
