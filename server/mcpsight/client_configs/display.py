"""What may be shown of an entry: its name and its program. Arguments, env and URLs can hold secrets."""

from mcpsight.client_configs.entries import Entry, holds_arguments
from mcpsight.privacy import short_name

_LONGEST_SHOWN = 300


def shown_name(entry: Entry) -> str:
    return short_name(entry.name) or '""'


def shown_program(command: str) -> str:
    return "…" if holds_arguments(command) or "=" in command else short_name(command, _LONGEST_SHOWN) or ""


def outline(words: list[str]) -> str:
    """A command line, with … for the arguments that are the server's."""
    entry = Entry((), {"command": words[0], "args": words[1:]})
    if not (entry.wrapping and entry.wrapping.is_installed):
        return shown_program(words[0]) + " …" * (len(words) > 1)
    options = [f"{name} {short_name(entry.option(name), _LONGEST_SHOWN)}" for name in ("--name", "--home")]
    program, *arguments = entry.server_words
    launcher = [shown_program(words[0]), *words[1 : entry.wrapping.wrap]]
    return " ".join([*launcher, "wrap", *options, "--", shown_program(program)]) + " …" * bool(arguments)
