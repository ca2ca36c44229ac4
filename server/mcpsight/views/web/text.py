"""Recorded text, made ready to be read. The templates escape it afterwards."""

import json
import re
import unicodedata
from contextlib import suppress

from mcpsight.privacy import printable

# Between letters or emoji a joiner is part of the writing. Anywhere else it could hide something.
_UNUSUAL = re.compile(r"(?P<joiner>(?<=[^\x00-\x7f\u200c\u200d])[\u200c\u200d](?=[^\x00-\x7f\u200c\u200d]))|[^ -~\n\t]")
_EMOJI = range(0x1F000, 0x1FB00)
_LAYOUT = {"n": "\n", "t": "\t", "r\\n": "\n"}
_DEEPEST = 20


def readable(text: str) -> str:
    """With invisible characters and direction marks spelled out. Line breaks and joined emoji stay."""

    def shown(match: re.Match[str]) -> str:
        char = match[0]
        is_seen = match["joiner"] or ord(char) in _EMOJI or unicodedata.category(char) == "Zs"
        return char if is_seen else printable(char)

    return text if text.isprintable() else _UNUSUAL.sub(shown, text.replace("\r\n", "\n"))


def laid_out(value: object) -> str:
    """As indented JSON, in which the line breaks of strings are real ones."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return re.sub(r"\\(r\\n|.)", lambda escape: _LAYOUT.get(escape[1], escape[0]), text)


def result_text(result: object) -> str:
    """A tool's result as a person reads it: its texts without their wrapping, and JSON inside a text laid out."""
    match result:
        case {"content": [*blocks], **others} if blocks:
            texts = [_unpacked(_text_of(block)) for block in blocks]
            # Servers repeat their text as structured content, and the Python SDKs wrap it once more.
            repeats = [texts[0], {"result": texts[0]}, {"result": texts}]
            rest = {key: value for key, value in others.items() if key != "isError" and _unpacked(value) not in repeats}
            parts = [*texts, *([_unpacked(rest)] if rest else [])]
        case {"error": str(words), **others} if not others:
            parts = [_unpacked(words)]
        case _:
            parts = [_unpacked(result)]
    return "\n\n".join(part if isinstance(part, str) else laid_out(part) for part in parts)


def _text_of(block: object) -> object:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    return block


def _unpacked(value: object, depth: int = _DEEPEST) -> object:
    """With each string that holds a JSON object or array replaced by that."""
    if depth and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if depth and isinstance(value, dict):
        return {key: _unpacked(each, depth - 1) for key, each in value.items()}
    return [_unpacked(each, depth - 1) for each in value] if depth and isinstance(value, list) else value
