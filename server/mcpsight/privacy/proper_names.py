"""Finds the names of people and companies that are made of listed words, such as Mark Price or General Storage."""

from mcpsight.privacy.common_words import ALSO_NAMES, GIVEN_NAMES, GRAMMAR, UNINFLECTED
from mcpsight.privacy.vocabulary import COMPLAINT
from mcpsight.privacy.words import Evidence, Word

_ROLES = frozenset(
    """account applicant author buyer candidate client company contact customer employee guest member merchant
    organisation organization owner passenger patient person recipient seller sender student supplier tenant user
    username vendor пользователь benutzer usuario utilisateur""".split()  # noqa: SIM905
)
_VERBS = frozenset({"ask", "call", "check", "configure", "enable", "expected", "install", "see", "set", "start", "use"})
# A name that one of these ends or follows is software's: `Pull Request`, `Stripe API`.
_TECHNICAL = frozenset(
    """api argument body code column command connection constraint credentials database drive endpoint entity file found
    gateway header id json key large limit method not object parameter query request requests responded response
    returned said server status token tool type url value violation""".split()  # noqa: SIM905
)


def proper_names_in(text: str, words: list[Word]) -> list[Word]:
    found: list[Word] = []
    at = 0
    while at < len(words):
        word, stop = words[at], at + 1
        if word.text[0].isupper() and not word.is_data:
            while stop < len(words) and _continues(text, words[stop - 1], words[stop]):
                stop += 1
            found += _name_in(text, words, at, stop)
        elif word.text in GIVEN_NAMES and word.text not in GRAMMAR and word.text not in ("max", "skip"):
            found += _uncapitalised_name_at(words, at)
        at = stop
    return [word for word in found if word.evidence is Evidence.LISTED]


def _uncapitalised_name_at(words: list[Word], at: int) -> list[Word]:
    if at + 1 < len(words) and words[at + 1].text in ALSO_NAMES:
        return words[at : at + 2]
    is_name = at and (words[at - 1].text.lower() in _ROLES or words[at - 1].evidence is None)
    return [words[at]] if is_name else []


def _continues(text: str, word: Word, following: Word) -> bool:
    is_id = following.is_data or following.text[-1].isdigit()
    return following.text[0].isupper() and not is_id and text[word.end : following.start] in (" ", " & ")


def _name_in(text: str, words: list[Word], start: int, stop: int) -> list[Word]:
    """Of a run of capitalised words."""
    first, after = words[start], words[stop].text.lower() if stop < len(words) else ""
    gap = text[words[start - 1].end : first.start] if start else ""
    opens_sentence = gap not in (" ", ", ", " (") and not (
        gap == ". " and len(words[start - 1].text) < 4 and words[start - 1].text.istitle()
    )
    if stop == start + 1:
        return [first] if _is_a_name_alone(first.text, opens_sentence, after, is_last=bool(start) and not after) else []
    run = words[start:stop]
    has_stranger = any(word.evidence is None or _plain(word.text) in GIVEN_NAMES for word in run)
    if not has_stranger and (
        sum(word.text.istitle() for word in run) == 1
        or COMPLAINT.search(text, first.start, run[-1].end)
        or not _TECHNICAL.isdisjoint([after, *(word.text.lower() for word in run[1:])])
    ):
        return []
    opener = _plain(first.text)
    if (
        opener in _ROLES
        or opener in _VERBS
        or (opener in UNINFLECTED and opener not in ALSO_NAMES and opener != "first")
    ):
        run = run[1:]
        if len(run) == 1 and not has_stranger:
            return run if _plain(run[0].text) in ALSO_NAMES else []
    return [
        word
        for word in run
        if (word.text.istitle() or (word.text.isupper() and has_stranger and word.text.lower() not in UNINFLECTED))
        and not COMPLAINT.match(word.text)
    ]


def _is_a_name_alone(word: str, opens_sentence: bool, after: str, is_last: bool) -> bool:
    plain = _plain(word)
    if plain not in ALSO_NAMES or (word.isupper() and len(word) > 3) or word.endswith("'t"):
        return False
    if plain in GIVEN_NAMES or word.endswith("'s"):
        return True
    return after not in _TECHNICAL | {"error"} and (not opens_sentence or is_last or after in ("has", "had"))


def _plain(word: str) -> str:
    """Without the ending of `Page's` or `Waters`."""
    word = word.lower().removesuffix("'s")
    return word[:-1] if word[-1:] == "s" and word[:-1] in ALSO_NAMES else word
