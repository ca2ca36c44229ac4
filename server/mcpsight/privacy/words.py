"""Brings a message and the data that it may repeat to one spelling, so that a plain search compares them.

That spelling is UTF-8 words between single spaces, in lower case and without accents or escapes.
In scripts that mark no word ends, each character is a word.
"""

import html
import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote

VALUE_EDGE = b'"'
"""In `spelled_json`, a word of its own before and after each whole value."""

# Thai and Lao, Burmese, Khmer, kana, Han and Hangul.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
# Not `\W`, which would cut the words of Indian scripts at each vowel sign.
_PUNCTUATION = (
    "\x80-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u0965\u2000-\u27bf\u3000-\u303f\ufe00-\ufe6f"
    "\uff00-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
)
_ESCAPE = r"\\+u[0-9a-fA-F]{4}|\\+U000[0-9a-fA-F]{5}|\\+x[0-9a-fA-F]{2}"
_WORD = re.compile(
    rf"\\+[nrt]|&(?:quot|apos|amp|lt|gt);|([{UNSPACED}])"
    rf"|((?:[^\x00-/:-@\[-`{{-\x7f{_PUNCTUATION}{UNSPACED}]|{_ESCAPE}|%[0-9A-F]{{2}}|&#x?\w+;|&[A-Za-z]{{4,6}};)+)"
)
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+")
_MAY_BE_ESCAPED = re.compile(r"[\\%&]")
_ESCAPES = re.compile(rf"(?:{_ESCAPE})+")
_LINE_BREAK = re.compile(rb"\\([nrt])(\w*)")
_ESCAPED_SPACE = re.compile(rb"\\[nrt]")
_SPACES = re.compile(b"   *")  # With both spaces as its fixed start, the search passes quickly over single ones.
# For two bytes that are rare in a text, a pattern is several times faster than `replace`.
_ESCAPED_BACKSLASH, _KEYS_QUOTE = re.compile(rb"\\\\"), re.compile(b'":')
# Folding is slow, and most of a result needs none. A stretch is long, so that there are few even where all of it does.
_TO_FOLD = re.compile(rb"(?s)[\x80-\xff\\%&].{0,128}+[^ ]*+")
_ACCENTS = re.compile("[\u0300-\u036f]+")
# Letters whose accent Unicode does not take apart.
_WITHOUT_STROKE = {"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "þ": "th"}
_STROKED = re.compile(f"[{''.join(_WITHOUT_STROKE)}]")
_PUNCTUATION_RUN = re.compile(f"[{_PUNCTUATION}]+")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_EDGE, _KEY_END, _BACKSLASH = b"\x01", b"\x02", b"\x03"
_PLAIN = bytes(ord(chr(byte).lower()) if chr(byte).isalnum() else 32 for byte in range(128)) + bytes(range(128, 256))
_PLAIN_WITH_EDGES = b" " + VALUE_EDGE + b":" + _PLAIN[3:]


class Word(NamedTuple):
    start: int
    end: int
    text: str
    spelling: bytes
    unspaced: bool


def words_of(text: str) -> list[Word]:
    if text.isascii() and not _MAY_BE_ESCAPED.search(text):
        return [Word(*m.span(), m[0], m[0].lower().encode(), False) for m in _PLAIN_WORD.finditer(text)]
    found = (Word(*m.span(), m[0], spelled(m[0]), m.lastindex == 1) for m in _WORD.finditer(text) if m.lastindex)
    return [word for word in found if word.spelling]


def spelled(text: str) -> bytes:
    if text.isascii() and text.isalnum():
        return text.lower().encode()
    return b" ".join(_folded(text.encode(errors="replace")).translate(_PLAIN).split())


def spelled_json(encoded: bytes, *, holds_json: bool) -> bytes:
    """Of compact JSON, with no parsing. With `holds_json`, what a string has in quotes is a whole value too."""
    data = encoded.replace(b'"type":"text"', b"")  # The protocol's, and in every result.
    data = _ESCAPED_BACKSLASH.sub(_BACKSLASH, data).replace(b'\\"', b'"' if holds_json else b" ")
    data = _ESCAPED_SPACE.sub(b" ", data).replace(_BACKSLASH, b"\\")
    # Either an escape in a string within the string, or a Windows path: both readings are kept.
    data = _LINE_BREAK.sub(rb" \1\2 \2", data)
    data = _KEYS_QUOTE.sub(b' %b "' % _KEY_END, data).replace(b'"', b" %b " % _EDGE)
    return _SPACES.sub(b" ", b' " %b " ' % _folded(data).translate(_PLAIN_WITH_EDGES))


def _folded(data: bytes) -> bytes:
    if data.isascii() and b"\\" not in data and b"%" not in data and b"&" not in data:
        return data
    return _TO_FOLD.sub(_fold, data)


def _fold(stretch: re.Match[bytes]) -> bytes:
    text = html.unescape(unquote(_ESCAPES.sub(_unescaped, stretch[0].decode(errors="replace"))))
    if not text.isascii():
        text = unicodedata.normalize("NFKD", _PUNCTUATION_RUN.sub(" ", text)).casefold()
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", text))
        text = _STROKED.sub(lambda letter: _WITHOUT_STROKE[letter[0]], text)
        text = _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)
    return text.encode(errors="replace")


def _unescaped(run: re.Match[str]) -> str:
    codes = [int(digits, 16) for digits in re.findall("[0-9a-fA-F]+", run[0])]
    if "x" in run[0] and len(codes) > 1 and max(codes) < 256:
        return bytes(codes).decode(errors="replace")
    return "".join(map(chr, codes)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
