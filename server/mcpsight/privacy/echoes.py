"""Finds the words of a message that repeat an argument or a result.

An uncommon word that the data holds is an echo. A common one is an echo only on further evidence: it is a whole
value, or part of a longer stretch that the data holds too. The nearer the data, the less evidence is needed.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import dropwhile

from mcpsight.privacy.memory import Recent
from mcpsight.privacy.vocabulary import COMPLAINT, PARTS, is_common
from mcpsight.privacy.words import VALUE_EDGE, Word, spelled

# So many words in a row are no coincidence.
_LONG_IN_ARGUMENTS = 4
_LONG_IN_RESULTS = 6
_MOST_SEARCHES = 1500
_LETTERS_NOT_SYLLABLES = re.compile("[\u0e00-\u17ff\u3041-\u309f]")
_GLUED_PIECE = 7
_SPELLED_OUT_UMLAUT = re.compile(rb"(?<=[aou])e")
# `order_items` and `Will Page` are each one name, though their words are common.
_COMPOUND_IN_RESULTS = re.compile(r"\w+_\w+|\w+(?:-\w+){2,}|[A-Z][a-z]+ [A-Z][a-z]+")
_COMPOUND_IN_ARGUMENTS = re.compile(rf"{_COMPOUND_IN_RESULTS.pattern}|\w+[.-]\w+")


class Standing(IntEnum):
    """How well a word is known as the server's own."""

    UNKNOWN = 0
    DESCRIBED = 1
    """The server's tool descriptions use it."""
    COMMON = 2
    NAME = 3
    """It is part of a tool's or an argument's name."""
    EXPLAINS = 4
    """A status code or a timeout."""


class Echoes:
    def __init__(
        self, text: str, words: list[Word], standings: list[Standing], own: Recent, earlier: Sequence[Recent]
    ) -> None:
        self._text, self._words, self._standings = text, words, standings
        self._own = own
        self._sources = [own, *earlier]
        self._searches = 0
        # Most of a message is wording that no source holds, which spares nearly every search for a phrase.
        wording = {word.spelling for word, known in zip(words, standings, strict=True) if known and word.text.isascii()}
        wording = {spelling for spelling in wording if spelling.isalpha()}
        self._lacked = {source: source.lacks(wording) for source in self._sources}
        self._lacked_by_all = wording.intersection(*self._lacked.values())

    def find(self) -> set[int]:
        """The indexes of the words."""
        found = {index for at in range(len(self._words)) for index in self._echo_at(at)}
        seeds = frozenset(found)
        for source in self._sources:
            for stretch in self._stretches(source):
                found.update(self._echo_within(stretch, source, seeds))
        return found

    def _echo_at(self, at: int) -> range:
        word, standing = self._words[at], self._standings[at]
        if standing is Standing.EXPLAINS or (standing and word.spelling in self._lacked_by_all):
            return range(0)
        if word.unspaced:
            return self._unspaced_echo_at(at)
        if word.spelling.isdigit():
            is_echo = self._is_echoed_number(word.spelling)
        elif standing is Standing.UNKNOWN:
            is_echo = self._is_echoed_word(word)
        else:
            is_echo = self._is_whole_value(at)
        return range(at, at + is_echo)

    def _unspaced_echo_at(self, at: int) -> range:
        word = self._words[at]
        if self._own.holds(_whole(word.spelling)):
            return range(at, at + 1)
        piece = range(at, at + (3 if _LETTERS_NOT_SYLLABLES.match(word.text) else 2))
        if piece.stop > len(self._words) or any(self._standings[i] or not self._words[i].unspaced for i in piece):
            return range(0)
        return piece if self._anywhere(b" %b " % self._spelling(piece)) else range(0)

    def _is_echoed_number(self, digits: bytes) -> bool:
        if len(digits) > 3:  # It may be part of a longer one, as in "the card ending in 1111".
            return self._own.holds(digits) or self._anywhere(digits + b" ")
        if len(digits) == 3:
            return self._anywhere(b" %b " % digits)
        wholes = _whole(digits), _whole(digits + b" 0")
        if len(digits) == 1:
            return digits > b"1" and any(map(self._own.holds, wholes))
        return self._own.holds(b" %b " % digits) or any(map(self._anywhere, wholes))

    def _is_echoed_word(self, word: Word) -> bool:
        spelling, length = word.spelling, len(word.text)
        if length == 1:
            return self._own.holds(_whole(spelling))
        # A longer word may have been cut short, at either end.
        if self._anywhere(b" %b " % spelling if length < 4 else b" " + spelling if length < 6 else spelling):
            return True
        halves = (b" %b %b " % (spelling[:at], spelling[at:]) for at in range(1, min(len(spelling) - 1, 16)))
        return any(map(self._anywhere, self._variants(word))) or any(map(self._own.holds, halves))

    def _variants(self, word: Word) -> Iterator[bytes]:
        """What the data would hold if the message had inflected a value, or joined it to something."""
        text = word.text
        if not text.isascii():
            stems = [text[:-1], text[:-2], text[1:], text[2:]]
            yield from (b" " + spelled(stem) for stem in stems if len(stem) >= 4)
            yield from (_whole(spelled(stem)) for stem in stems if 2 <= len(stem) < 4)
        elif len(text) > 3:
            yield _whole(word.spelling[:-1])
            if (plain := _SPELLED_OUT_UMLAUT.sub(b"", word.spelling)) != word.spelling:
                yield b" %b " % plain
        if len(parts := PARTS.findall(text)) > 1:
            yield from (b" %b " % spelled(part) for part in parts if len(part) > 2 and not is_common(part))
        if len(text) > _GLUED_PIECE + 2 and not all(map(is_common, parts or [text])):
            pieces = (word.spelling[at : at + _GLUED_PIECE] for at in range(len(word.spelling) - _GLUED_PIECE + 1))
            yield from (VALUE_EDGE + b" " + piece for piece in pieces)

    def _is_whole_value(self, at: int) -> bool:
        word, standing = self._words[at], self._standings[at]
        whole = _whole(word.spelling)
        is_proper = word.text[0].isupper() and len(word.text) > 1 and not self._begins_sentence(at)
        if word.spelling in (b"null", b"true", b"false"):
            return False
        if len(word.text) < 4 and standing is not Standing.DESCRIBED and not is_proper:
            return False
        if self._own.holds(whole):
            return True
        if standing is Standing.NAME or COMPLAINT.search(word.text):
            return False
        if self._stands_alone(word) and self._own.holds(b" %b " % word.spelling):
            return True
        in_results_too = is_proper or standing is Standing.DESCRIBED
        return any(source.holds(whole) for source in self._sources[1:] if in_results_too or not source.are_results)

    def _stretches(self, source: Recent) -> Iterator[range]:
        """The longest runs of two words or more that the source holds in the same order."""
        end, lacked = 0, self._lacked[source]
        for start in range(len(self._words) - 1):
            reached = end = max(end, start + 1)
            if self._words[start].spelling in lacked or self._words[start + 1].spelling in lacked:
                continue
            if source.are_results and end == start + 1 and self._tells_nothing(start, end):
                continue
            while end < len(self._words) and self._searches < _MOST_SEARCHES:
                self._searches += 1
                if not source.holds(b" %b " % self._spelling(range(start, end + 1))):
                    break
                end += 1
            if end > reached:
                yield range(start, end)

    def _tells_nothing(self, first: int, second: int) -> bool:
        """Whether the pair is plain wording beside an id. The id is judged alone, which spares a full scan."""
        if self._standings[first] and self._begins_sentence(first) and self._words[second].spelling.isdigit():
            return True  # As in "Order 1234".
        return any(self._is_plain_wording(a) and not self._standings[b] for a, b in ((first, second), (second, first)))

    def _echo_within(self, stretch: range, source: Recent, seeds: frozenset[int]) -> Iterator[int]:
        words, standings = self._words, self._standings
        length = sum(0.5 if words[at].unspaced else 1 for at in stretch if standings[at] < Standing.NAME)
        if length >= (_LONG_IN_RESULTS if source.are_results else _LONG_IN_ARGUMENTS):
            yield from stretch
            return
        if not seeds.isdisjoint(stretch):
            # Wording leads up to a value: `table` is in both "DROP TABLE x" and "no such table: x".
            rest = dropwhile(self._is_plain_wording, stretch)
            yield from (at for at in rest if not (source.are_results and self._is_plain_wording(at)))
            if source.are_results and len(stretch) == 2 and self._text[words[stretch.start].end] == " ":
                return  # The value is gone, and its neighbour is not worth reading all the results again.
        for start in stretch[:_LONG_IN_RESULTS]:
            for stop in range(start + 2, min(stretch.stop, start + 2 * _LONG_IN_RESULTS) + 1):
                if self._is_value(range(start, stop), source):
                    yield from range(start, stop)

    def _is_value(self, part: range, source: Recent) -> bool:
        text = self._text[self._words[part.start].start : self._words[part[-1]].end]
        is_defined = all(self._standings[at] >= Standing.NAME for at in part)
        is_unspaced_wording = all(self._words[at].unspaced and self._standings[at] for at in part)
        if source is not self._own and (is_defined or is_unspaced_wording or self._is_in_complaint(part)):
            return False
        if not is_defined and (_COMPOUND_IN_RESULTS if source.are_results else _COMPOUND_IN_ARGUMENTS).fullmatch(text):
            return True
        return source.holds(_whole(self._spelling(part)))

    def _is_in_complaint(self, part: range) -> bool:
        """Such as `not found`, or the first two words of `Internal Server Error`."""
        last = part[-1]
        if last + 1 < len(self._words) and self._words[last + 1].text.istitle():
            last += 1
        return COMPLAINT.search(self._text, self._words[part.start].start, self._words[last].end) is not None

    def _is_plain_wording(self, at: int) -> bool:
        return self._standings[at] > Standing.UNKNOWN and not self._words[at].text.istitle()

    def _stands_alone(self, word: Word) -> bool:
        """As `orders` does in "no such table: orders"."""
        return self._text.endswith(": ", 0, word.start) and self._text[word.end : word.end + 1] in ("", "\n")

    def _begins_sentence(self, at: int) -> bool:
        return at == 0 or self._text[self._words[at - 1].end : self._words[at].start] != " "

    def _spelling(self, indexes: range) -> bytes:
        return b" ".join([self._words[at].spelling for at in indexes])

    def _anywhere(self, spelling: bytes) -> bool:
        """Past the limit on searches, a word that could be data is taken for data."""
        self._searches += len(self._sources)
        return self._searches > _MOST_SEARCHES or any(source.holds(spelling) for source in self._sources)


def _whole(spelling: bytes) -> bytes:
    return b"%b %b %b" % (VALUE_EDGE, spelling, VALUE_EDGE)
