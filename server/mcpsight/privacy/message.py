"""A word of a message is stored only if something shows it to be the server's own."""

from collections.abc import Container, Iterable, Sequence
from itertools import pairwise

from mcpsight.privacy.echoes import echoes_of_other_calls, echoes_of_own_call
from mcpsight.privacy.groups import wording_of
from mcpsight.privacy.memory import Recent, spelled
from mcpsight.privacy.proper_names import proper_names_in
from mcpsight.privacy.spans import Span, occurrences_in, pattern
from mcpsight.privacy.vocabulary import Definitions, is_common, templates_in
from mcpsight.privacy.words import Evidence, Word, words_of

_JOINERS = r"(?:\\+[nt]?|[-_.,:/'])*"
_SYMBOLS = "!#$%&*+@^~"


class JudgedText:
    """A message's words, first judged by the text and its own call alone, since the error group depends on no more."""

    def __init__(self, text: str, names: Container[str], values: Iterable[str], arguments: bytes) -> None:
        """`names`, `values` and `arguments` are the call's own. `arguments` is their `spelled_json`."""
        self._text = text
        self._words = words = words_of(text, names)
        self._spellings = [spelled(word.text) for word in words]
        self._literal = occurrences_in(text, _odd_values(text, values))
        self._echoes = list(echoes_of_own_call(text, words, self._spellings, arguments))
        for start, end in self._literal:
            self._echoes += [word for word in words if word.start < end and start < word.end]
        for word in (*proper_names_in(text, words), *self._echoes):
            word.evidence = None
        self.wording = wording_of(text, words)

    def data(self, definitions: Definitions, constants: Iterable[str], recent: Sequence[Recent]) -> list[Span]:
        """What to hide, given all else that is known of the server."""
        text, words = self._text, self._words
        if definitions.names and (
            unproven := [word for word in words if not word.evidence and not word.text.isdigit()]
        ):
            self._consult(definitions, unproven)
        for word in self._echoes:
            word.evidence = None
        for start, end in templates_in(text, constants):
            for word in words:
                is_quoted = word.is_data and "/" not in word.text and "@" not in word.text
                if start <= word.start and word.end <= end and (is_quoted or not word.is_data):
                    word.evidence = Evidence.CONSTANT
        for word in list(echoes_of_other_calls(text, words, self._spellings, recent)):
            word.evidence = None
        return self._spans() + [span for span in self._literal if not spelled(text[slice(*span)])]

    def _consult(self, definitions: Definitions, unproven: list[Word]) -> None:
        # Several of a schema's choices are the list of what is allowed. One alone is somebody's value.
        choices = [word for word in self._words if word.text in definitions.choices and word not in self._echoes]
        offers_choices = len({word.text for word in choices}) > 1 and any(
            cue in self._text.lower() for cue in ("valid", "one of", "expected", "must", "should", "allowed", " or ")
        )
        for word in unproven:
            if word.text in definitions.names or (offers_choices and word.text in definitions.choices):
                word.evidence = Evidence.NAME
            elif not word.is_data and definitions.use(word.text):
                word.evidence = Evidence.DESCRIBED
        # A described word is part of a name where it stands beside an unknown one.
        for first, second in pairwise(self._words):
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


def _odd_values(text: str, values: Iterable[str]) -> list[str]:
    """The values that the text has letter for letter, and that a search by words can miss."""
    present = {value for value in map(str.strip, values) if len(value) > 1 and value in text}
    return [value for value in present if not value.isascii() or (len(value) > 7 and not is_common(value))]
