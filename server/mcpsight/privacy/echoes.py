"""Finds the words of a message that repeat an argument or a result, though they are words that software uses."""

from collections.abc import Callable, Iterator, Sequence

from mcpsight.privacy.common_words import GRAMMAR
from mcpsight.privacy.memory import Recent, spelled
from mcpsight.privacy.numbers import is_status
from mcpsight.privacy.spans import pattern
from mcpsight.privacy.vocabulary import COMPLAINT, is_common
from mcpsight.privacy.words import Evidence, Word

# So many words in a row are no coincidence.
_LONG_IN_OWN_ARGUMENTS = 4
_LONG_IN_OTHER_CALLS = 6
_IS_ABSENT = r"(?i)not exist|n't exist|no such|unknown|has no|not found|not defined|invalid"


def echoes_of_own_call(text: str, words: list[Word], values: Sequence[str], arguments: bytes) -> Iterator[Word]:
    """`arguments` is the `spelled_json` of the call's `values`."""
    held = [at for at, word in enumerate(words) if arguments.find(word.spelling) >= 0]
    if not held:
        return
    for at in held:
        word = words[at]
        # "File not found" is no echo of type="file".
        is_subject = word.evidence is Evidence.LISTED and word.text.istitle() and word.text.lower() in values
        is_subject = is_subject and word.text not in values and text.startswith(" ", word.end)
        if word.evidence and not is_subject and _repeats_own_value(text, word, arguments):
            yield word
    starts = [at for at, following in zip(held, held[1:], strict=False) if following == at + 1]  # noqa: RUF007
    for phrase in _phrases(words, starts, arguments.__contains__, _LONG_IN_OWN_ARGUMENTS):
        if any(word.evidence is not Evidence.NAME for word in words[phrase]):
            yield from words[phrase]


def _repeats_own_value(text: str, word: Word, arguments: bytes) -> bool:
    spelling = word.spelling
    if word.evidence is Evidence.NAME or word.text.lower() in ("true", "false", "null", "0", "1"):
        return False
    is_whole_value = b'" %b "' % spelling in arguments
    if word.evidence is Evidence.SCHEMA:  # As `visits` in `main.visits`. What is required was not supplied.
        if "required" in text and is_common(word.text):
            return False
        return b" %b " % spelled(word.text.rpartition(".")[2]) in arguments
    if word.text[0].isdigit():
        is_timeout = pattern(r" ?(?:m?s|sec)").match(text, word.end)
        return is_whole_value and not is_timeout and not (is_status(word.text) and word.evidence is Evidence.CODE)
    if COMPLAINT.fullmatch(word.text) or word.text.lower() in GRAMMAR:
        return False
    stands_as_a_value = b" " in spelling or (
        text.endswith((": ", "'", '"', "`"), 0, word.start) and text[word.end : word.end + 1] != " "
    )
    is_key = b" %b :" % spelling in arguments
    return is_whole_value or (stands_as_a_value and b" %b " % spelling in arguments and not is_key)


def echoes_of_other_calls(text: str, words: list[Word], sources: Sequence[Recent]) -> Iterator[Word]:
    """One listed word is no echo, whichever call held it."""
    telling = [
        (word, sought)
        for word in words
        if word.evidence and not (word.evidence is Evidence.LISTED and word.text.islower() and word.text.isalpha())
        if (sought := _telling_spelling(text, word))
    ]
    # A pair with an id in it is not worth a search of everything, since the id is masked already.
    is_prose = [not (word.is_data or word.text[-1].isdigit() or word.evidence is Evidence.CONSTANT) for word in words]
    starts = [
        at
        for at in range(len(words) - 1)
        if is_prose[at] and is_prose[at + 1] and (words[at].evidence or words[at + 1].evidence)
    ]
    pairs = [b" %b %b " % (words[at].spelling, words[at + 1].spelling) for at in starts]
    everything = (*pairs, *[sought for _, sought in telling])
    for source in sources:
        if not source.holds_any(everything):
            continue
        yield from (word for word, sought in telling if source.holds(sought))
        for phrase in _phrases(words, starts, source.holds, _LONG_IN_OTHER_CALLS):
            found = words[phrase]
            # A reply can hold the status "Not Found", and a page the server's own error.
            is_wording = all(word.evidence for word in found) and COMPLAINT.search(text, found[0].start, found[-1].end)
            if not (is_wording and len(found) < _LONG_IN_OTHER_CALLS):
                yield from (
                    word
                    for word in found
                    if word.evidence is not Evidence.NAME and word.evidence is not Evidence.CONSTANT
                )


def _telling_spelling(text: str, word: Word) -> bytes | None:
    """What another call must have held for this one word to be its echo."""
    spelling = word.spelling
    if word.evidence is Evidence.LISTED:
        is_compound = b" " in spelling and "'" not in word.text and not COMPLAINT.search(word.text)
        is_capitalised = word.text.istitle() and text[word.start - 2 : word.start - 1].islower()
        is_telling = is_compound or (is_capitalised and text[word.start - 1] == " " and not COMPLAINT.search(word.text))
    elif word.evidence is Evidence.SCHEMA:
        # A name that the database does not know came from the query, and so perhaps from a value.
        if not pattern(_IS_ABSENT).search(text):
            return None
        if not is_common(word.text):
            return b" %b " % spelling
        is_telling = b" " in spelling
    elif word.evidence is Evidence.CODE:
        is_telling = len(word.text) > 3 and word.text.isdigit() and text[word.start - 1] != "-"
    else:
        is_telling = word.evidence is Evidence.DESCRIBED and not is_common(word.text)
    return b'" %b "' % spelling if is_telling else None


def _phrases(words: list[Word], starts: list[int], holds: Callable[[bytes], bool], long: int) -> Iterator[slice]:
    """The runs of two words or more that are a whole value, or are `long` and a part of one."""
    for start in starts:
        for stop in range(start + 2, min(len(words), start + long) + 1):
            phrase = b" ".join([word.spelling for word in words[start:stop]])
            if not holds(b" %b " % phrase):
                break
            if stop - start == long or holds(b'" %b "' % phrase):
                yield slice(start, stop)
