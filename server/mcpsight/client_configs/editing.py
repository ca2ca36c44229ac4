"""The changes to one entry, as splices of the text. `unwrapped` takes out exactly what `wrapped` puts in."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcpsight.client_configs.document import Document, Field, Span
from mcpsight.client_configs.entries import Entry

_WIDEST_INDENT = 200
_LINE_START = re.compile(r"\r?\n[ \t]*\Z")
_REST_OF_LINE = re.compile(r"[^\r\n]*+(\r?\n)?")
_COMMENT_FOLLOWS = re.compile(r"[ \t]*+,?[ \t]*+[/#]")
_SPACE = re.compile(r"[ \t\r\n]*+")


class Splice(NamedTuple):
    span: Span
    text: str = ""


class Change(NamedTuple):
    entry: Entry
    words: list[str]  # What the entry will run.
    splices: list[Splice]


def spliced(text: str, changes: Iterable[Change]) -> str:
    pieces, position = [], 0
    for span, new in sorted(splice for change in changes for splice in change.splices):
        pieces += [text[position : span.start], new]
        position = span.end
    return "".join([*pieces, text[position:]])


def wrapped(document: Document, entry: Entry, launcher: list[str], home: str) -> Change:
    # Clients pass on little or no environment, so the home is always named.
    ours = [*launcher[1:], "wrap", "--name", entry.wrap_name, "--home", home, "--"]
    command = document.fields[*entry.keys, "command"]
    items = ", ".join([*map(_quoted, ours), document[command.value]])
    if "args" not in entry.settings:
        addition = _new_args(document, command, items)
    elif (args := document.fields[*entry.keys, "args"]).items:
        first = args.items[0].start
        addition = _insertion(first, items + "," + (_line_start(document, first) or " "))
    else:
        addition = _insertion(args.value.start + 1, items)
    return Change(entry, [launcher[0], *ours, *entry.words], [Splice(command.value, _quoted(launcher[0])), addition])


def redirected(document: Document, entry: Entry, launcher: list[str] | None, home: str | None) -> Change:
    """An installed entry with another launcher, another home, or both."""
    assert entry.wrapping
    spans = [document.fields[*entry.keys, "command"].value, *document.fields[*entry.keys, "args"].items]
    words, splices = list(entry.words), []
    if home:
        words[entry.wrapping.options["--home"]] = home
        splices.append(Splice(spans[entry.wrapping.options["--home"]], _quoted(home)))
    if launcher:
        words[: entry.wrapping.wrap] = launcher
        before_wrap = Span(spans[1].start, spans[entry.wrapping.wrap].start)
        arguments = "".join(f"{_quoted(word)}, " for word in launcher[1:])
        splices += [Splice(spans[0], _quoted(launcher[0])), Splice(before_wrap, arguments)]
    return Change(entry, words, splices)


def unwrapped(document: Document, entry: Entry) -> Change:
    command, args = (document.fields[*entry.keys, key] for key in ("command", "args"))
    ours = args.items[: len(entry.words) - len(entry.server_words)]
    removals = [removal for item in ours for removal in _without_item(document, item)]
    if len(ours) == len(args.items):
        removals = _without_all_items(document, command, args, removals)
    return Change(entry, entry.server_words, [Splice(command.value, document[ours[-1]]), *removals])


def _new_args(document: Document, command: Field, items: str) -> Splice:
    """The spaces inside the brackets tell `unwrapped` that the entry had no `args`, as against empty ones."""
    key = '"args"' if document[command.last_key].startswith('"') else "args"
    assignment = document[Span(command.last_key.end, command.value.start)]
    if assignment.strip(" \t") not in (":", "="):
        assignment = ": "
    field = f"{document[Span(command.start, command.last_key.start)]}{key}{assignment}[ {items} ]"
    line_start = _line_start(document, command.start)
    if command.is_in_braces:
        keeps_its_comment = _COMMENT_FOLLOWS.match(document.text, command.value.end)
        return _insertion(command.value.end, "," + (" " if keeps_its_comment else line_start or " ") + field)
    rest = _REST_OF_LINE.match(document.text, command.value.end)
    assert rest
    return _insertion(rest.start(1) if rest[1] else rest.end(), (line_start or rest[1] or "\n") + field)


def _without_item(document: Document, item: Span) -> Iterator[Splice]:
    """The item, its comma and the space after that. A comment stays."""
    yield Splice(item)
    comma = document.skip(item.end)
    if document.text[comma] == "," and (space := _SPACE.match(document.text, comma + 1)):
        yield Splice(Span(comma, space.end()))


def _without_all_items(document: Document, command: Field, args: Field, removals: list[Splice]) -> list[Splice]:
    inside = Span(args.value.start + 1, args.value.end - 1)
    ends = [inside.start, *(removal.span.end for removal in removals)]
    starts = [*(removal.span.start for removal in removals), inside.end]
    before, *rest = (document.text[end:start] for end, start in zip(ends, starts, strict=True))
    if not before or (before + "".join(rest)).strip():
        return removals
    if before == "".join(rest) == " " and command.value.end < args.start:
        joint = r"(),\s*" if args.is_in_braces else r"([^\r\n]*+)\r?\n[ \t]*"
        if match := re.compile(joint).fullmatch(document.text, command.value.end, args.start):
            return [Splice(Span(match.end(1), args.value.end))]
    return [Splice(inside)]  # The client has laid the list out anew, and would write an empty one as [].


def _line_start(document: Document, position: int) -> str:
    """The line break and indent before `position`, if nothing else is on its line before it."""
    match = _LINE_START.search(document.text, max(0, position - _WIDEST_INDENT), position)
    return match[0] if match else ""


def _insertion(position: int, text: str) -> Splice:
    return Splice(Span(position, position), text)


def _quoted(word: str) -> str:
    """Printable text is spelled the same in JSON and TOML."""
    return json.dumps(word, ensure_ascii=False)
