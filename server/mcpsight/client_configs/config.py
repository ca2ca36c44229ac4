"""One config file of one client, as it was when read."""

import os
import stat
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import NamedTuple

from mcpsight.client_configs import jsonc, toml
from mcpsight.client_configs.document import ConfigError, Document
from mcpsight.client_configs.editing import Change, spliced
from mcpsight.client_configs.entries import Entry, entries_in
from mcpsight.client_configs.known import McpClient

MAX_JSON_BYTES = 256 * 2**20
MAX_TOML_BYTES = 16 * 2**20


class ConfigSource(NamedTuple):
    client: McpClient
    path: Path
    project: Path | None = None

    @property
    def is_toml(self) -> bool:
        return self.path.suffix.lower() == ".toml"


class Config:
    def __init__(self, source: ConfigSource, content: bytes) -> None:
        self.source, self.content = source, content
        self.document = _parsed(source, content)
        self.entries = entries_in(self.document, source.client.tables)

    def changed(self, changes: Sequence[Change]) -> bytes:
        """The new content, which is parsed again to prove that it differs in nothing else."""
        content = spliced(self.document.text, changes).encode()
        try:
            is_right = self._differs_only_by(changes, _parsed(self.source, content))
        except (ConfigError, LookupError, RecursionError):
            is_right = False
        if not is_right:
            raise ConfigError("It is laid out in a way that mcpsight cannot edit safely. Make the change by hand.")
        return content

    def _differs_only_by(self, changes: Sequence[Change], after: Document) -> bool:
        for entry, words, _ in changes:
            settings = reduce(getitem, entry.keys, after.data)
            if Entry(entry.keys, settings).words != words:
                return False
            settings.pop("args", None)
            settings.update({key: entry.settings[key] for key in entry.settings.keys() & {"command", "args"}})
        return after.data == self.document.data


def read(source: ConfigSource) -> Config:
    limit = MAX_TOML_BYTES if source.is_toml else MAX_JSON_BYTES
    try:
        found = source.path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise ConfigError("It is not a regular file. Check the path.")
        if found.st_size > limit:
            raise ConfigError(f"It is over the limit of {limit // 2**20} MiB. Check that it is the right file.")
        return Config(source, source.path.read_bytes())
    except FileNotFoundError:
        missing = "It is a link to a file that is gone" if os.path.islink(source.path) else "It does not exist"
        raise ConfigError(f"{missing}. Check the path.") from None
    except OSError as error:
        raise ConfigError(f"It cannot be read: {error.strerror}. Check its owner and permissions.") from None


def _parsed(source: ConfigSource, content: bytes) -> Document:
    try:
        return (toml.parse if source.is_toml else jsonc.parse)(content.decode(), source.client.tables)
    except UnicodeDecodeError:
        raise ConfigError("It is not UTF-8. Save it again as UTF-8.") from None
    except RecursionError:
        raise ConfigError("It is nested too deeply. Check that it is the right file.") from None
