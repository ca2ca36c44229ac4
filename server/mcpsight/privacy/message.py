"""Keeps the sentence and drops the data: finds all that must be hidden in an error's or a log record's text."""

import re
from collections.abc import Container, Iterable, Sequence

from mcpsight.privacy.common_words import UNSPACED_WORDS
from mcpsight.privacy.echoes import Echoes, Standing
from mcpsight.privacy.memory import Recent
from mcpsight.privacy.numbers import explaining_numbers, formatted_numbers
from mcpsight.privacy.places import Places
from mcpsight.privacy.spans import Span, matches, occurrences_in
from mcpsight.privacy.unmarked import is_made_of_common_words, unmarked_names
from mcpsight.privacy.vocabulary import Vocabulary, is_common
from mcpsight.privacy.words import Word, words_of

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+(?:-[A-Za-z0-9_]++)*+")
_CONSTANT = re.compile(r"[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)+")
_UNSPACED_WORD = re.compile("|".join(UNSPACED_WORDS))
# Words that are common only in these phrases.
_SET_PHRASE = re.compile(
    r"(?:must be|should be|non-) ?(?:positive|negative)|(?:positive|negative) (?:int|number|value)"
)
_FULL_NAME = re.compile(r"[A-Z][a-z]{1,20}(?: [A-Z][a-z]{1,20}){1,3}")
_CAPITALISED = re.compile(r"(?<=[a-z:,] )[A-Z][a-z]++")
_JOINERS = ("_", "-", ".", "/", "'", "\\n", "\\t")
_SYMBOLS = "!#$%&*+@^~"


class Message:
    def __init__(self, text: str, vocabulary: Vocabulary, names: Container[str], wording: Container[str]) -> None:
        """`names` and `wording` add to the vocabulary for this one text."""
        self._text, self._vocabulary, self._names, self._wording = text, vocabulary, names, wording

    def data(self, own: Recent, earlier: Sequence[Recent], *, trusted: bool) -> list[Span]:
        """Unless the text is `trusted` to be a sentence, only the words known as the server's own are kept."""
        text = self._text
        places = Places(text, self._is_name, self._vocabulary.choices)
        explaining = self._covered(explaining_numbers(text))
        spans = places.data + [span for span in formatted_numbers(text) if not all(explaining[slice(*span)])]
        hidden = self._covered(spans)
        words = [word for word in words_of(text) if not all(hidden[word.start : word.end])]
        standings = self._standings(words, explaining)
        found = Echoes(text, words, standings, own, earlier).find()
        doubtful = self._covered(places.doubtful if trusted else [(0, len(text))])
        constants = matches([_CONSTANT], text)
        spared = self._covered([*(places.wording if trusted else ()), *constants])
        # A quoted sentence is read like any other. A single quoted word that was spared is a name from the code.
        in_code = self._covered([*constants, *(span for span in places.wording if " " not in text[slice(*span)])])
        unmarked = unmarked_names(text, words, standings, self._vocabulary.capitalised)
        found.update(at for at in unmarked if not in_code[words[at].start])
        for at, word in enumerate(words):
            if doubtful[word.start] and not (standings[at] or spared[word.start] or is_made_of_common_words(word)):
                found.add(at)
        return spans + self._spans(words, found, hidden)

    def echoes(self, source: Recent) -> list[Span]:
        words, nothing = words_of(self._text), self._covered([])
        found = Echoes(self._text, words, self._standings(words, nothing), source, []).find()
        return self._spans(words, found, nothing)

    def _is_name(self, text: str) -> bool:
        return text in self._vocabulary.names or text in self._names

    def _standings(self, words: list[Word], explaining: bytearray) -> list[Standing]:
        named = self._covered(name.span() for name in _NAME.finditer(self._text) if self._is_name(name[0]))
        common = self._covered(
            matches([_SET_PHRASE] if self._text.isascii() else [_SET_PHRASE, _UNSPACED_WORD], self._text)
        )

        def standing(word: Word) -> Standing:
            if explaining[word.start]:
                return Standing.EXPLAINS
            if named[word.start]:
                return Standing.NAME
            if common[word.start] or is_common(word.text) or word.text in self._wording:
                return Standing.COMMON
            plain = word.text.lower()
            is_described = plain in self._vocabulary.words or plain.removesuffix("s") in self._vocabulary.words
            return Standing.DESCRIBED if is_described and not word.text.isupper() else Standing.UNKNOWN

        return [standing(word) for word in words]

    def _spans(self, words: list[Word], found: set[int], hidden: bytearray) -> list[Span]:
        text = self._text
        spans: list[Span] = []
        for at, word in enumerate(words):
            start, end = word.start, word.end
            if at not in found and not self._continues_a_name(word, hidden):
                continue
            # The symbols of a password go with it, and one value gets one mask.
            while start and text[start - 1] in _SYMBOLS:
                start -= 1
            while end < len(text) and text[end] in _SYMBOLS:
                end += 1
            if spans and text[spans[-1][1] : start] in _JOINERS:
                start = spans.pop()[0]
            spans.append((start, end))
            hidden[start:end] = b"\1" * (end - start)
        return spans

    def _continues_a_name(self, word: Word, hidden: bytearray) -> bool:
        """As `Page` does in `Jo Page`, or after `/Users/Jo`."""
        if word.start < 2 or not (hidden[word.start - 2] and self._text[word.start - 1] == " " and word.text.istitle()):
            return False
        return re.search(r"(?<![^\W_])[^\W\d_a-z][^\W\d_A-Z]+ \Z", self._text[: word.start]) is not None

    def _covered(self, spans: Iterable[Span]) -> bytearray:
        """For each character, whether one of the spans holds it."""
        flags = bytearray(len(self._text))
        for start, end in spans:
            flags[start:end] = b"\1" * (end - start)
        return flags


def literal_echoes(text: str, values: list[str]) -> list[Span]:
    """Where the text has a value letter for letter, which a search by words can miss."""
    present = {value for value in map(str.strip, values) if len(value) > 2 and value in text}
    odd = [value for value in present if not words_of(value) or (len(value) > 7 and not is_common(value))]
    # A common word can be a surname: `Page` in mid-sentence, from "Amy Page".
    surnames = {word for value in values if _FULL_NAME.fullmatch(value) for word in value.split()}
    capitalised = [word.span() for word in _CAPITALISED.finditer(text) if word[0] in surnames]
    return occurrences_in(text, odd) + capitalised
