"""A config's text, its data, and where each value stands in the text."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Keys = tuple[str, ...]
ANY_KEY = "*"

# What pasting leaves behind, which a position alone does not explain.
_ADVICE_FOR = {
    "\u00a0": "Replace the no-break space there with a plain one.",
    "\u201c": "Replace the curly quotes there with plain ones.",
    "`": "Remove the Markdown fence.",
    "\r": "Close the quotes on that line, or save the file with LF or CRLF line ends.",
}


class ConfigError(Exception):
    """Why a file is left alone, and what to do. The message never repeats a value, which may be a secret."""


class Span(NamedTuple):
    start: int
    end: int


class Field(NamedTuple):
    start: int
    last_key: Span  # In TOML, `a.b.command` has more keys before it.
    value: Span
    items: list[Span]
    is_in_braces: bool


@dataclass
class Document:
    text: str
    data: dict[str, Any]
    filler: re.Pattern[str]  # Matches white space and comments, or nothing.
    fields: dict[Keys, Field] = field(default_factory=dict)
    repeated: list[Keys] = field(default_factory=list)
    is_plain: bool = True  # No comment, trailing comma or byte-order mark in JSON.

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def skip(self, position: int) -> int:
        """The start of the next token."""
        match = self.filler.match(self.text, position)
        return match.end() if match else position

    def after_comma(self, position: int) -> int:
        """The start of what follows the item that ends at `position`."""
        position = self.skip(position)
        return self.skip(position + 1) if self.text.startswith(",", position) else position


def advice_at(text: str, position: int) -> str:
    if "\\" in text[max(0, position - 2) : position + 1]:
        return "In a Windows path, double each backslash."
    return _ADVICE_FOR.get(text[position : position + 1], "Correct that.")


def uninterpreted(number: str) -> bytes:
    """Numbers are only ever compared. As spelled, NaN equals itself and no integer is too long."""
    return number.encode()
