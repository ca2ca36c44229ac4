"""A word of a message is stored only if something shows it to be the server's own."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from mcpsight.privacy.echoes import echoes_of_other_calls, echoes_of_own_call
from mcpsight.privacy.groups import wording_of
from mcpsight.privacy.memory import Recent, spelled
from mcpsight.privacy.personal import personal_words_in
from mcpsight.privacy.spans import Span, occurrences_in, pattern
from mcpsight.privacy.vocabulary import Definitions, is_common, templates_in
from mcpsight.privacy.words import Evidence, Word, judge_numbers, words_of

_JOINERS = r"(?:\\+[nt]?|[-_.,:/'])*"
_NUMBER = r"(?<![\w%-])[0-9]++(?!\w)"
_LONGEST_CACHED = 500
_MOST_VALUES_OF_A_SMALL_CALL = 8
_SYMBOLS = "!#$%&*+@^~"


class JudgedText:
    """A message's words, first judged by the text and its own call alone, since the error group depends on no more.

    A word's `evidence` says why it is safe to store. A word with none is masked.
    """

    def __init__(self, text: str, names: Iterable[str], values: Sequence[str], arguments: bytes) -> None:
        """`names`, `values` and `arguments` are the call's own. `arguments` is their `spelled_json`."""
        self._text = text
        self._words = words = _words_by_the_text_alone(text, tuple([name for name in names if name in text]))
        self._literal = occurrences_in(text, _values_needing_literal_match(text, values))
        self._echoes = list(echoes_of_own_call(text, words, values, arguments))
        for start, end in self._literal:
            self._echoes += [word for word in words if word.start < end and start < word.end]
        for word in self._echoes:
            # One of a large call's values may equal a word of the sentence by chance, which must not split a group.
            is_in_sentence = word.evidence is Evidence.LISTED and word.text.islower() and word.text.isalpha()
            if not (
                len(values) > _MOST_VALUES_OF_A_SMALL_CALL and is_in_sentence and not text.endswith(": ", 0, word.start)
            ):
                word.evidence = None
        self.wording = wording_of(text, words)

    def spans_to_mask(self, definitions: Definitions, constants: Iterable[str], recent: Sequence[Recent]) -> list[Span]:
        """What to hide, given all else that is known of the server."""
        text, words = self._text, self._words
        if definitions.names and (unproven := [word for word in words if not (word.evidence or word.text.isdigit())]):
            self._consult(definitions, unproven)
        for word in self._echoes:
            word.evidence = None
        for start, end in templates_in(text, constants):
            for word in words:
                is_quoted = word.is_data and "/" not in word.text and "@" not in word.text
                if start <= word.start and word.end <= end and (is_quoted or not word.is_data):
                    word.evidence = Evidence.CONSTANT
        for word in list(echoes_of_other_calls(text, words, recent)):
            word.evidence = None
        return self._spans() + [span for span in self._literal if not spelled(text[slice(*span)])]

    def _consult(self, definitions: Definitions, unproven: list[Word]) -> None:
        # Several of a schema's choices are the list of what is allowed. One alone is somebody's value.
        choices = definitions.choices.intersection([word.text for word in self._words if word not in self._echoes])
        offers_choices = len(choices) > 1 and any(
            cue in self._text.lower() for cue in ("valid", "one of", "expected", "must", "should", "allowed", " or ")
        )
        for word in unproven:
            if word.text in definitions.names or (offers_choices and word.text in definitions.choices):
                word.evidence = Evidence.NAME
            elif not word.is_data and definitions.use(word.text):
                word.evidence = Evidence.DESCRIBED
        # A word from the tool descriptions is part of a name where it stands beside an unknown one.
        is_any_described = any(word.evidence is Evidence.DESCRIBED for word in unproven)
        for first, second in pairwise(self._words) if is_any_described else ():
            if first.text.istitle() and second.text.istitle() and second.start == first.end + 1:
                if first.evidence is Evidence.DESCRIBED and second.evidence is None:
                    first.evidence = None
                elif second.evidence is Evidence.DESCRIBED and first.evidence is None:
                    second.evidence = None

    def _spans(self) -> list[Span]:
        text = self._text
        spans: list[Span] = []
        for word in self._words:
            if word.evidence:
                continue
            start, end = word.start, word.end - 2 * (word.text.endswith("'s") and not word.is_data)
            # The symbols of a password go with it, and one value gets one mask.
            while start and text[start - 1] in _SYMBOLS:
                start -= 1
            while end < len(text) and text[end] in _SYMBOLS:
                end += 1
            if spans and pattern(_JOINERS).fullmatch(text, spans[-1][1], max(start, spans[-1][1])):
                start = spans.pop()[0]
            spans.append((start, end))
        return spans


def _words_by_the_text_alone(text: str, names: tuple[str, ...]) -> list[Word]:
    # A server repeats its few errors with other ids, and only the numbers need judging anew.
    template = pattern(_NUMBER).sub(lambda number: "0" * len(number[0]), text)
    words = [replace(word) for word in (_cached_words if len(text) <= _LONGEST_CACHED else _words)(template, names)]
    if template != text:
        for word in words:
            if "0" in word.text:
                word.text = text[word.start : word.end]
                word.spelling = spelled(word.text)
    judge_numbers(text, words)
    return words


def _words(template: str, names: tuple[str, ...]) -> list[Word]:
    words = words_of(template, names)
    for word in personal_words_in(template, words):
        word.evidence = None
    return words


_cached_words = lru_cache(maxsize=32)(_words)


def _values_needing_literal_match(text: str, values: Iterable[str]) -> list[str]:
    """The values that the text has letter for letter, and that a search by words can miss."""
    present = {value for value in map(str.strip, values) if len(value) > 1 and value in text}
    return [
        value for value in present if not value.isascii() or (len(value) > 7 and (" " in value or not is_common(value)))
    ]
