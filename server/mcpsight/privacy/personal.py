"""Finds what is personal though its words are listed: a name such as Mark Price, or the `high` of high cholesterol."""

from itertools import pairwise

from mcpsight.privacy.common_words import ALSO_NAMES, GIVEN_NAMES, GRAMMAR, UNINFLECTED, word_set
from mcpsight.privacy.spans import pattern
from mcpsight.privacy.vocabulary import COMPLAINT
from mcpsight.privacy.words import Evidence, Word

_ROLES = word_set(
    """account applicant author buyer candidate client company contact customer employee guest member merchant
    organisation organization owner passenger patient person recipient seller sender student supplier tenant user
    username vendor пользователь benutzer usuario utilisateur"""
)
# Names that are more often the things that software speaks of.
_THINGS = word_set(
    """block board book box branch buffer case field head hook job key link marker master page parent post precision
    price reader room segment shell sprint stack target"""
)
# These stand before a name, and are no part of it.
_OPENERS = _ROLES | word_set(
    "ask board book branch call case check configure enable expected field install job key link page see set start use"
)
_NO_MATTER = GRAMMAR | _ROLES
_REACH = 2
_BEFORE_A_NAME = _ROLES | word_set("at by for from in of to with")
_AFTER_A_NAME = word_set("already and can can't cannot did didn't does doesn't is isn't may must was wasn't will")
# A name that one of these ends or follows is software's: `Pull Request`, `Stripe API`.
_TECHNICAL = word_set(
    """api argument array body boolean code column command connection constraint credentials database date drive
    endpoint entity error file found function gateway header id integer json key large limit method node not number
    object parameter query request requests responded response returned server settings status string table token tool
    trigger type url value violation"""
)
_ABOUT_A_PERSON = (
    r"(?i)patient|student|employee|member\b|applicant|claim\b|diagnos[ie]s|medic|prescri|referral|insur|suffer|treated"
    r"|\b(?:s?he|hi[ms]|her|their|leave|shifts?|office|manager|invited|enrolled|approve|salary|born|owes)\b"
)
# Said of a person, these tell of health, standing or origin.
_TELLING = word_set(
    """abnormal adopted conservative converted critical dead delivery dependency dismissed disturbed evicted expecting
    fasting fired foreign illegal injection isolated minor native premature quarantined reactive recovering recovery
    retired screening sentenced separated terminal terminated transition undocumented unfit union unstable withdrawal"""
)


def personal_words_in(text: str, words: list[Word]) -> list[Word]:
    is_about_a_person = pattern(_ABOUT_A_PERSON).search(text) is not None or any(
        word.evidence is None and word.text[0].isupper() and not word.is_data and verb.text in ("is", "was", "has")
        for word, verb in pairwise(words)
    )
    found = _what_is_said_of_a_person(words) if is_about_a_person else []
    at = 0
    while at < len(words):
        word, stop = words[at], at + 1
        if word.text[0].isupper() and not word.is_data:
            while stop < len(words) and _continues(text, words[stop - 1], words[stop]):
                stop += 1
            found += _name_in(text, words, at, stop, is_about_a_person)
        elif word.text in ALSO_NAMES and word.text not in GRAMMAR and word.text not in ("max", "skip"):
            found += _uncapitalised_name_at(words, at)
        at = stop
    return [word for word in found if word.evidence is Evidence.LISTED]


def _what_is_said_of_a_person(words: list[Word]) -> list[Word]:
    """An illness often has listed words beside its unlisted one, as high blood pressure does."""
    found = [word for word in words if word.text.lower() in _TELLING]
    for in_order in (words, words[::-1]):
        reach = 0
        for last, word in pairwise(in_order):
            is_unknown = last.evidence is None and last.text.isalpha() and last.text.islower()
            is_joined = word.start == last.end + 1 or last.start == word.end + 1
            reach = (_REACH if is_unknown else reach - 1) if is_joined and word.text.lower() not in _NO_MATTER else 0
            if reach > 0:
                found.append(word)
    return found


def _uncapitalised_name_at(words: list[Word], at: int) -> list[Word]:
    name, before = words[at].text, words[at - 1].text.lower() if at else ""
    after = words[at + 1].text if at + 1 < len(words) else ""
    if name not in GIVEN_NAMES:
        return [words[at]] if before in _ROLES and name not in _THINGS and after in ("is", "was", "has") else []
    if after in ALSO_NAMES and after not in GRAMMAR:
        return words[at : at + 2]
    return [words[at]] if at and (before in _ROLES or words[at - 1].evidence is None) else []


def _continues(text: str, word: Word, following: Word) -> bool:
    is_id = following.is_data or following.text[-1].isdigit()
    joiners = (" ", " & ", ", ") if word.text.isupper() and _plain(word.text) in ALSO_NAMES else (" ", " & ")
    return following.text[0].isupper() and not is_id and text[word.end : following.start] in joiners


def _name_in(text: str, words: list[Word], start: int, stop: int, is_about_a_person: bool) -> list[Word]:
    """Of a run of capitalised words."""
    run, after = words[start:stop], words[stop].text.lower() if stop < len(words) else ""
    opens_sentence = not start or _ends_sentence(text, words[start - 1], run[0].start)
    opener = _plain(run[0].text)
    if len(run) == 1:
        if opener in GIVEN_NAMES or (opener in ALSO_NAMES and run[0].text.endswith("'s")):
            is_name = run[0].text[1:].islower() or len(opener) <= 3
        elif after in _TECHNICAL or (run[0].text.isupper() and len(opener) > 3):
            is_name = False
        elif opener not in ALSO_NAMES:  # As in "shipped to Mobile".
            is_proper = opener not in UNINFLECTED and opener not in _TECHNICAL and not COMPLAINT.match(opener)
            is_name = (
                not opens_sentence and words[start - 1].text in _BEFORE_A_NAME and is_proper and run[0].text.istitle()
            )
        else:
            may_be_a_person = opener not in _THINGS or is_about_a_person or any(word.text in _ROLES for word in words)
            is_subject = after in ("has", "had") or (may_be_a_person and (after in _AFTER_A_NAME or after[-2:] == "ed"))
            is_name = not opens_sentence or is_subject or (bool(start) and not after)
        return run if is_name else []
    strangers = [word for word in run if word.evidence is None or _plain(word.text) in GIVEN_NAMES]
    if not strangers and _is_wording(text, run, after):
        return []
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
        if word.text.istitle() or (strangers and word.text.isupper() and not _is_an_acronym(word.text.lower()))
        if not COMPLAINT.match(word.text)
    ]


def _is_an_acronym(word: str) -> bool:
    return word in UNINFLECTED and word not in ALSO_NAMES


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


def _plain(word: str) -> str:
    """Without the ending of `Page's` or `Waters`."""
    word = word.lower().removesuffix("'s")
    return word[:-1] if word[-1:] == "s" and len(word) > 3 and word[:-1] in ALSO_NAMES else word
