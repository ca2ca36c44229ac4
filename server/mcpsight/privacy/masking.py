"""Finds what must be hidden in a text. The text comes from strangers, so every pattern runs in linear time."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

MASK = "***"
Span = tuple[int, int]

# A run this long that also occurs in a value is taken for a piece of it, wherever it was cut.
_PIECE = 8
_SHORTEST_PART = 4
_LONGEST_PHRASE = 200
# Words and file names, as far as they are shorter than a piece.
_WORDS = [re.compile(rf"(?<!{letter}){letter}{{4,7}}(?!{letter})") for letter in (r"[^\W_]", r"[\w.-]")]
_LONGEST_RESPELLED = 1000

_SECRET_WORDS = (
    r"pass(?:word|wd|phrase|code)s?|secrets?|token|credentials?|authorization|cookies?|signature"
    r"|(?:api|access|account|private|secret|signing|encryption|license|session|master|ssh)[-_ ]?keys?"
    r"|connection[-_ ]?string|(?<![a-z])(?:pass|pwd|pw|auth|bearer|jwt|dsn|pin|otp|cvv|cvc|sig)"
)
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS})(?![a-z])")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")

# Where a pattern has a group, only the group is hidden.
_SECRET_FORMS = [
    re.compile(
        r"(?<![A-Za-z0-9])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|glsa_|xox[a-z]-|xapp-|whsec_|shpat_"
        r"|AIza|ya29\.|SG\.|eyJ)[\w.+/=-]{8,}+"
        r"|(?<![A-Za-z0-9])(?:hf_|npm_|gsk_|xai-|pypi-|dop_v1_|ntn_|lin_api_)[A-Za-z0-9]{24}[\w-]*+"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    ),
    re.compile(r"(?i)\b(?:bearer|basic) ++(?!(?:token|auth[a-z]*)(?![\w.+/=-]))([\w.~+/=-]{6,}+)"),
    re.compile(r"(?i)\b(?:authorization|cookie): ?([^\r\n\"']++)"),
    re.compile(r"://([^\s/?#\"']{1,1000})@"),
    re.compile(r"(?:hooks\.slack\.com|discord\.com/api/webhooks)/([\w/-]++)"),
    re.compile(
        rf"(?i)(?:(?:{_SECRET_WORDS}|[?&]key)\\?[\"']? ?(?:=>|[:=]) ?|--(?:[a-z]{{1,20}}-)?(?:{_SECRET_WORDS}) )"
        r"(?:\\?\"([^\"]++)|'([^']++)|([^\s&,;\"']++))"
    ),
]
_PERSONAL_FORMS = [
    re.compile(r"(?<![\w.+%-])[\w.+%-]++(?:@|%40)[\w-]++(?:\.[\w-]++)+"),
    re.compile(r"\d(?:[ .()-]{0,2}+\d){6,}|\d{6}"),
    # Long, with letters and digits: a key of a make that we do not know.
    re.compile(r"(?<![\w+=-])(?=[\w+=-]*?\d)(?=[\w+=-]*?[A-Za-z])[\w+=-]{24,}+"),
    re.compile(r"https?://[^\s/?#]*+[/?#]([^\s\"'<>]++)|(?<!http)(?<!https)://([^\s\"'<>]++)"),
    # Pydantic repeats the input, which can be a result as well as an argument.
    re.compile(r"input_value=(.+?)(?:, input_type=|$)", re.MULTILINE),
]


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(_WORD_START.sub("_", name).lower()) is not None


def is_secret_name(name: str) -> bool:
    return _is_secret_name(name[:200])


def secrets_in(text: str) -> list[Span]:
    return _matches(_SECRET_FORMS, text)


def personal_data_in(text: str) -> list[Span]:
    return _matches(_PERSONAL_FORMS, text)


def _matches(patterns: list[re.Pattern[str]], text: str) -> list[Span]:
    return [match.span(match.lastindex or 0) for pattern in patterns for match in pattern.finditer(text)]


class Echoes:
    """Finds where a text repeats one of some values: whole, cut short or a word of it, in any case, escaped or not."""

    def __init__(self, values: Iterable[str]) -> None:
        values = set(values)
        spellings = {_folded(spelling) for value in values for spelling in _spellings(value)} - {""}
        self._joined = "\0".join(spellings)
        self._short = {spelling for spelling in spellings if len(spelling) < _PIECE}
        self._parts = {spelling[:end] for spelling in spellings for end in range(_SHORTEST_PART, _PIECE)}
        # In a long text, any word would be found, and nothing would be left of the message.
        phrases = _folded("\n".join(value for value in values if len(value) <= _LONGEST_PHRASE))
        self._parts |= {word for form in _WORDS for word in form.findall(phrases)}
        self._holds = lru_cache(maxsize=4096)(self._joined.__contains__)

    @property
    def characters_searched(self) -> int:
        return self._holds.cache_info().misses * len(self._joined)

    def in_text(self, text: str) -> list[Span]:
        if not self._joined:
            return []
        text = _folded(text)
        spans = [(at, at + _PIECE) for at in range(len(text) - _PIECE + 1) if self._holds(text[at : at + _PIECE])]
        for start in range(len(text)):
            for end in range(start + 1, min(start + _PIECE, len(text) + 1)):
                part = text[start:end]
                is_whole = part in self._short
                if (is_whole and len(part) > _SHORTEST_PART) or (
                    (is_whole or part in self._parts) and _is_boundary(text, start) and _is_boundary(text, end)
                ):
                    spans.append((start, end))
        return [_trimmed(text, span) for span in spans if text[slice(*span)].strip()]


def _trimmed(text: str, span: Span) -> Span:
    part = text[slice(*span)]
    return span[1] - len(part.lstrip()), span[0] + len(part.rstrip())


def occurrences_in(text: str, values: Iterable[str]) -> list[Span]:
    return [match.span() for value in values if value in text for match in re.finditer(re.escape(value), text)]


def _spellings(value: str) -> Iterator[str]:
    yield value.strip()
    if not (value.isascii() and value.isalnum()):
        start = value[:_LONGEST_RESPELLED]
        yield from (json.dumps(start)[1:-1], repr(start)[1:-1], " ".join(start.split()))
        encoded = start.encode(errors="replace")
        yield from (quote(encoded), quote_plus(encoded))


def _folded(text: str) -> str:
    # U+0130 is the one letter whose lower case is longer, which would shift every later span.
    return text.replace("\u0130", "i").lower()


def _is_boundary(text: str, at: int) -> bool:
    if at in (0, len(text)):
        return True
    before, after = text[at - 1], text[at]
    # Scripts that are written without spaces give no sign of where a word ends.
    return not (before.isalnum() and after.isalnum() and (before + after).isascii()) or (
        before.isdigit() != after.isdigit()
    )


def hide(text: str, spans: Iterable[Span], limit: int) -> str:
    """`text` up to `limit`, without the spans. Cutting after the search leaves no half of a secret."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= limit:
            break
        if not pieces or text[position:start].strip(" "):
            pieces += [text[position:start], MASK]
        position = max(position, end)
    pieces.append(text[position:limit])
    return "".join(pieces) + ("…" if len(text) > max(limit, position) else "")
