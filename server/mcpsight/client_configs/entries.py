"""One server in a config, and whether it goes through `wrap`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from mcpsight.client_configs.document import ANY_KEY, Document, Keys
from mcpsight.privacy import printable

# Only the client knows what these stand for.
VARIABLE = re.compile(r"\$\{[^${}]*+\}|\$\w|%\w++%")
AS_MODULE = ["-E", "-P", "-m", "mcpsight"]
"""Python's arguments to run mcpsight whatever the client's variables and working folder hold."""
_MCPSIGHT = re.compile(r"(?i)(?:^|[/\\])mcpsight(?:\.exe|(?:@|==)[\w.]+)?$")


class Wrapping(NamedTuple):
    """Places in an entry's words, which are its command and then its arguments."""

    wrap: int  # Where the word `wrap` is.
    options: dict[str, int]  # Where the value of each option of `wrap` is.
    server: int  # Where the server's own command is.
    is_installed: bool  # It has the form that `install` writes, as against a user's own.


@dataclass(frozen=True)
class Entry:
    keys: Keys
    settings: Any

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def project(self) -> str | None:
        """Claude Code keeps servers for single projects in the user's file."""
        return self.keys[1] if self.keys[0] == "projects" else None

    @property
    def wrap_name(self) -> str:
        """Its name, less what a client would expand or `wrap` would take for the end of its options."""
        return re.sub(r"^--$|\$", "_", printable(self.name.strip())) or "server"

    def get(self, key: str) -> Any:
        return self.settings.get(key) if isinstance(self.settings, dict) else None

    def variable(self, name: str) -> str | None:
        environment = self.get("env")
        value = environment.get(name) if isinstance(environment, dict) else None
        return value if isinstance(value, str) else None

    @property
    def is_remote(self) -> bool:
        if self.get("type") in ("stdio", "local") and self.get("command"):
            return False
        return bool(self.get("url") or self.get("httpUrl") or self.get("tcp") or self.get("type") in ("http", "sse"))

    @property
    def is_disabled(self) -> bool:
        return self.get("disabled") is True or self.get("enabled") is False

    @cached_property
    def words(self) -> list[str]:
        """Empty unless `command` and `args` are well formed."""
        command = self.get("command")
        if not (isinstance(command, str) and command.strip()):
            return []
        arguments = self.settings.get("args", [])
        is_text = isinstance(arguments, list) and all(isinstance(word, str) for word in arguments)
        return [command, *arguments] if is_text else []

    @cached_property
    def wrapping(self) -> Wrapping | None:
        words = self.words
        pairs = enumerate(pairwise(words), start=2)
        first = next((at for at, (word, following) in pairs if following == "wrap" and _MCPSIGHT.search(word)), None)
        if first is None:
            return None
        at, options = first, {}
        while at < len(words) and words[at].startswith("--") and words[at] != "--":
            option, equals, _ = words[at].partition("=")
            at += 1 if equals else 2
            options[option] = at - 1
        server = at + (words[at : at + 1] == ["--"])
        has_both = all(option in options and words[options[option] - 1] == option for option in ("--name", "--home"))
        starts_with_path = words[1 : first - 1] in ([], AS_MODULE) and bool(re.search(r"[/\\$%]", words[0]))
        return Wrapping(first - 1, options, server, starts_with_path and has_both and at < server < len(words))

    @property
    def server_words(self) -> list[str]:
        return self.words[self.wrapping.server :] if self.wrapping else self.words

    def option(self, name: str) -> str | None:
        """The value of an option of `wrap`."""
        at = self.wrapping.options.get(name) if self.wrapping else None
        return self.words[at].removeprefix(name + "=") if at is not None and at < len(self.words) else None


def holds_arguments(command: str) -> bool:
    """True of `npx -y notes`, and not of a path with a space in it."""
    first, *rest = VARIABLE.sub("/", command).split() or [""]
    if not rest or os.path.isfile(command):
        return False
    return not re.search(r"[/\\]", first) or os.path.isfile(first) or any(re.match(r"-\S|.*=", word) for word in rest)


def entries_in(document: Document, tables: Sequence[Keys]) -> list[Entry]:
    return [entry for table in tables for entry in _matching(document.data, (), (*table, ANY_KEY))]


def _matching(value: Any, keys: Keys, pattern: Keys) -> Iterator[Entry]:
    if not pattern:
        yield Entry(keys, value)
    elif isinstance(value, dict):
        for key in value if pattern[0] == ANY_KEY else value.keys() & {pattern[0]}:
            yield from _matching(value[key], (*keys, key), pattern[1:])
