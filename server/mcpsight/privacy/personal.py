"""Finds what is personal though its words are listed: a name such as Mark Price, or the `high` of high cholesterol."""

from itertools import pairwise

from mcpsight.privacy.common_words import ALSO_NAMES, GIVEN_NAMES, GRAMMAR, UNINFLECTED
from mcpsight.privacy.spans import pattern
from mcpsight.privacy.vocabulary import COMPLAINT
from mcpsight.privacy.words import Evidence, Word


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ROLES = _set_of(
    """account applicant author buyer candidate client company contact customer employee guest member merchant
    organisation organization owner passenger patient person recipient seller sender student supplier tenant user
    username vendor пользователь benutzer usuario utilisateur"""
)
# These stand before a name, and are no part of it.
_OPENERS = _ROLES | _set_of(
    "ask board book branch call case check configure enable expected field install job key link page see set start use"
)
# A name that one of these ends or follows is software's: `Pull Request`, `Stripe API`.
_TECHNICAL = _set_of(
    """api argument body code column command connection constraint credentials database drive endpoint entity error file
    found function gateway header id json key large limit method node not object parameter query request requests
    responded response returned server status table token tool trigger type url value violation"""
)
_ABOUT_A_PERSON = r"(?i)patient|student|employee|member\b|applicant|claim\b|diagnos[ie]s|medic|prescri|referral|insur"


def personal_words_in(text: str, words: list[Word]) -> list[Word]:
    found = _around_unknown_words(words) if pattern(_ABOUT_A_PERSON).search(text) else []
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


def _around_unknown_words(words: list[Word]) -> list[Word]:
    """An illness often has a listed word in its name, as heart failure does."""
    found = []
    for first, second in pairwise(words):
        for unknown, beside in ((first, second), (second, first)) if second.start == first.end + 1 else ():
            is_unknown = unknown.evidence is None and unknown.text.isalpha() and unknown.text.islower()
            if is_unknown and beside.text.lower() not in GRAMMAR and beside.text.lower() not in _ROLES:
                found.append(beside)
    return found


def _uncapitalised_name_at(words: list[Word], at: int) -> list[Word]:
    if at + 1 < len(words) and words[at + 1].text in ALSO_NAMES:
        return words[at : at + 2]
    is_name = at and (words[at - 1].text.lower() in _ROLES or words[at - 1].evidence is None)
    return [words[at]] if is_name else []


def _continues(text: str, word: Word, following: Word) -> bool:
    is_id = following.is_data or following.text[-1].isdigit()
    joiners = (" ", " & ", ", ") if word.text.isupper() and _plain(word.text) in ALSO_NAMES else (" ", " & ")
    return following.text[0].isupper() and not is_id and text[word.end : following.start] in joiners


def _name_in(text: str, words: list[Word], start: int, stop: int) -> list[Word]:
    """Of a run of capitalised words."""
    run, after = words[start:stop], words[stop].text.lower() if stop < len(words) else ""
    opens_sentence = not start or _ends_sentence(text, words[start - 1], run[0].start)
    if len(run) == 1:
        is_subject = after in ("has", "had") or (after in ("is", "was") and any(word.text in _ROLES for word in words))
        stands_as_a_name = not opens_sentence or is_subject or (bool(start) and not after)
        return run if _is_a_name_alone(run[0].text, after, stands_as_a_name) else []
    strangers = [word for word in run if word.evidence is None or _plain(word.text) in GIVEN_NAMES]
    if not strangers and _is_wording(text, run, after):
        return []
    opener = _plain(run[0].text)
    names_a_kind = opens_sentence and run[1] in strangers  # As in "Worksheet Okonkwo".
    if opener in _OPENERS or (
        (names_a_kind or (opener in UNINFLECTED and opener != "first")) and opener not in ALSO_NAMES
    ):
        run = run[1:]
        if len(run) == 1 and not strangers:
            is_subject = opener in _ROLES and after in ("is", "was", "has")
            return run if is_subject or _plain(run[0].text) in ALSO_NAMES else []
    return [
        word
        for word in run
        if (word.text.istitle() or (strangers and word.text.isupper() and word.text.lower() not in UNINFLECTED))
        and not COMPLAINT.match(word.text)
    ]


def _ends_sentence(text: str, word: Word, next_start: int) -> bool:
    gap = text[word.end : next_start]
    is_title_or_initial = gap == ". " and len(word.text) < 4 and word.text.istitle()
    return gap not in (" ", ", ", " (") and not is_title_or_initial


def _is_wording(text: str, run: list[Word], after: str) -> bool:
    return (
        (sum(word.text.istitle() for word in run) < 2 and not all(_plain(word.text) in ALSO_NAMES for word in run))
        or COMPLAINT.search(text, run[0].start, run[-1].end) is not None
        or not _TECHNICAL.isdisjoint([after, *(word.text.lower() for word in run[1:])])
    )


def _is_a_name_alone(word: str, after: str, stands_as_a_name: bool) -> bool:
    plain = _plain(word)
    if plain not in ALSO_NAMES or (word.isupper() and len(word) > 3):
        return False
    return plain in GIVEN_NAMES or word.endswith("'s") or (stands_as_a_name and after not in _TECHNICAL)


def _plain(word: str) -> str:
    """Without the ending of `Page's` or `Waters`."""
    word = word.lower().removesuffix("'s")
    return word[:-1] if word[-1:] == "s" and word[:-1] in ALSO_NAMES else word
