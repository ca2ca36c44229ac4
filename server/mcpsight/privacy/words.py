"""Splits a message into words, each with the evidence that the text alone gives for it."""

from collections.abc import Container
from enum import IntEnum, auto

import msgspec

from mcpsight.privacy.common_words import UNSPACED_WORDS
from mcpsight.privacy.memory import spelled
from mcpsight.privacy.numbers import is_code, is_measure
from mcpsight.privacy.places import data_in, quotations_in, schema_names_in
from mcpsight.privacy.spans import Span, cued_spans, pattern
from mcpsight.privacy.vocabulary import is_common


class Evidence(IntEnum):
    """What shows a word to be the server's own."""

    LISTED = auto()
    NAME = auto()
    """The name of a tool or an argument."""
    SCHEMA = auto()
    CODE = auto()
    """A status, an error's number or a set phrase."""
    MEASURE = auto()
    DESCRIBED = auto()
    CONSTANT = auto()


class Word(msgspec.Struct, gc=False, eq=False):
    start: int
    end: int
    text: str
    evidence: Evidence | None = None
    is_data: bool = False
    """Whether it is a whole quotation, path or the like."""
    spelling: bytes = b""


# Thai and Lao, Burmese, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
# Not `\w`, which would leave the vowel signs of Indian scripts behind.
_LETTER = (
    r"[^\x00-/:-@\[-^`{-\xbf\u2000-\u206f\u2190-\u21ff\u2500-\u27bf\u3000-\u303f\ufe0f\uff01-\uff0f\uff1a-\uff1f"
    rf"{_UNSPACED}]"
)
_ANY_WORD = rf"\\+[nrt]|([{_UNSPACED}]+)|((?:{_LETTER}|%[0-9A-F]{{2}})++(?:[-.'\u2019]{_LETTER}++)*+)"
_ASCII_WORD = r"(?a)\w++(?:[-.']\w++)*+"
_LONGEST_UNSPACED = max(map(len, UNSPACED_WORDS))
# Words that could say something about a person, except in these phrases.
_SET_PHRASES = [
    (
        ("positive", "negative"),
        r"(?i)(?:be (?:an? )?|non-?)(?:positive|negative)|(?:positive|negative) (?:int|number|value|amount|index)",
    ),
    ((" 수 ",), " 수 "),
    (("loss", "panic", "abuse"), r"(?i)(?:data|packet) loss|loss of (?:data|precision)|\bpanic:|abuse detection"),
    (("max ", "will "), r"Max (?:retries|length|size|depth|number|tokens|attempts|results|redirects)|Will retry"),
]


def words_of(text: str, names: Container[str]) -> list[Word]:
    """`names` are those of the call's own tool and arguments. Numbers are left for `judge_numbers`."""
    schema = schema_names_in(text)
    places = [span for span in (*data_in(text), *quotations_in(text)) if span not in schema]
    words: list[Word] = []
    position = 0
    for start, end in sorted(places, key=lambda span: (span[0], -span[1])):
        if start >= position and end > start:
            words += _words_between(text, position, start)
            words.append(Word(start, end, text[start:end], None, True))
            position = end
        elif start < position < end:
            words[-1].end = position = end
    words += _words_between(text, position, len(text))
    for word in words:
        word.text = text[word.start : word.end]
        word.spelling = spelled(word.text)
        if word.text in names:
            word.evidence = Evidence.NAME
        elif not (word.is_data or word.evidence or word.text.isdigit()) and is_common(word.text):
            word.evidence = Evidence.LISTED
    _mark(words, schema, Evidence.SCHEMA)
    _mark(words, cued_spans(_SET_PHRASES, text), Evidence.CODE)
    return words


def judge_numbers(text: str, words: list[Word]) -> None:
    for at, word in enumerate(words):
        if not (word.evidence or word.is_data or word.text.isalpha()):
            word.evidence = _evidence_for_number(text, words, at)


def _mark(words: list[Word], spans: list[Span], evidence: Evidence) -> None:
    for start, end in spans:
        for word in words:
            if start <= word.start and word.end <= end and not word.is_data and word.evidence is not Evidence.NAME:
                word.evidence = evidence


def _words_between(text: str, start: int, end: int) -> list[Word]:
    if text.isascii() and "\\" not in text and "%" not in text:
        return [Word(*match.span(), match[0]) for match in pattern(_ASCII_WORD).finditer(text, start, end)]
    words = []
    for match in pattern(_ANY_WORD).finditer(text, start, end):
        if match[1]:
            words += _unspaced_words(text, *match.span())
        elif match[2]:
            words.append(Word(*match.span(), match[0]))
    return words


def _unspaced_words(text: str, start: int, end: int) -> list[Word]:
    """The longest listed word at each place, and single characters between them."""
    words = []
    while start < end:
        stops = range(min(end, start + _LONGEST_UNSPACED), start, -1)
        stop = next((stop for stop in stops if text[start:stop] in UNSPACED_WORDS), None)
        words.append(Word(start, stop or start + 1, text[start : stop or start + 1], Evidence.LISTED if stop else None))
        start = words[-1].end
    return words


def _evidence_for_number(text: str, words: list[Word], at: int) -> Evidence | None:
    word = words[at]
    before = words[at - 1].text.lower() if at and not words[at - 1].is_data else ""
    earlier = words[at - 2].text.lower() if at > 1 else ""
    after = words[at + 1].text if at + 1 < len(words) and words[at + 1].start <= word.end + 2 else ""
    if is_code(word.text, earlier, before, after, text, word.start):
        return Evidence.CODE
    is_alone = text[word.start - 1 : word.start] not in (",", "$", "€", "£") or not word.start
    is_alone = is_alone and not (after[:1].isdigit() and words[at + 1].start == word.end + 1)
    return Evidence.MEASURE if is_alone and is_measure(word.text, earlier, before, after, text, word.start) else None
