"""The search box. It has no page of its own: it turns what was typed into the address of one."""

import re
from datetime import timedelta
from typing import get_args

from mcpsight.events import Outcome
from mcpsight.log.files import ReadError
from mcpsight.model.calls import UNENDED
from mcpsight.query import ids
from mcpsight.query.browsing.callers import filter_for
from mcpsight.query.calls import matching
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.pages.view import MovedError, View, Visit
from mcpsight.views.web.times import shown
from mcpsight.wording import in_words

_TERM = re.compile(r'(?<!\S)(user|tenant|client|tag|outcome|server|tool)[:=](?:"([^"]+)"|(\S+))', re.IGNORECASE)
_CLOCK = r"\d?\d:\d\d(?::\d\d)?"
_TIME = re.compile(
    rf"(?<!\S)(?:at )?((?:(?:today|yesterday|\d{{4}}-\d\d-\d\d)[ T])?{_CLOCK})(?: ?(?:-|\.\.|to) ?({_CLOCK}))?(?!\S)",
    re.IGNORECASE,
)
_AROUND = timedelta(minutes=5)
"""How far a search for one time of day reaches to each side."""
_LOOKS_LIKE_AN_ID = re.compile(r"[0-9a-f-]{8,}", re.IGNORECASE)
_MOST_WORDS = 4
_SHOWN_BY = {words.lower(): outcome for outcome in get_args(Outcome) for words in (outcome, in_words(outcome))}
_SHOWN_BY |= {name: name for name in ("failed", "hung", "empty", "open")} | {UNENDED: "open", "canceled": "cancelled"}


def show(visit: Visit) -> View:
    here, typed = visit.here, " ".join((visit.here.get("q") or "").split())
    wanted = dict(_term(match[1].lower(), match[2] or match[3]) for match in _TERM.finditer(typed))
    text = _TERM.sub("", typed)
    if times := _TIME.search(text):
        wanted |= _period(times[1], times[2])
        text = text.replace(times[0], "", 1)
    if text := " ".join(text.split()):
        wanted |= _meaning(visit, text)
    raise MovedError(here.to("calls", **wanted))


def address_of_id(recordings: Recordings, here: Address, text: str) -> str:
    """Raises ReadError unless `text` starts one id. An id opens what it names, whatever the filters are."""
    found = ids.resolve(recordings.narrowed(Selection()), text)
    if found.chain_id or found.span_id:
        return here.to_span(found.chain_id, found.span_id or here.get("span"), here.get("step"))
    return here.unfiltered("calls" if found.kind == "trace" else "timeline", **{found.kind: found.id})


def _term(name: str, value: str) -> tuple[str, str]:
    return ("show", _SHOWN_BY.get(value.lower(), value)) if name == "outcome" else (name, value)


def _period(first: str, last: str | None) -> dict[str, str]:
    if last:
        return {"since": first, "until": last}
    moment = Address([("since", first)]).selection().since
    assert moment
    return {
        name: shown((moment + shift).timestamp()).exact for name, shift in (("since", -_AROUND), ("until", _AROUND))
    }


def _meaning(visit: Visit, text: str) -> dict[str, str]:
    """A name or an outcome, a piece of an error, or several of those. An id is tried first if `text` looks like one."""
    recordings, words = visit.recordings, text.split()
    no_such_id = _open_id(visit, text) if _LOOKS_LIKE_AN_ID.fullmatch(text) else None
    if named := _name(recordings, text):
        return {named[0]: named[1], "typed": text}
    if recordings.tuples(f"SELECT 1 FROM {matching(text)} LIMIT 1") or len(words) > _MOST_WORDS:
        return {"q": text}
    if no_such_id:
        raise AddressError(no_such_id)
    if len(words) == 1:
        _open_id(visit, text)
        return {"q": text}
    names = {word: _name(recordings, word) for word in words}
    rest = " ".join(word for word in words if not names[word])
    return dict(filter(None, names.values())) | ({"q": rest} if rest else {})


def _open_id(visit: Visit, text: str) -> ReadError:
    """Raises MovedError to the view of what the id names, or returns why it names nothing."""
    try:
        raise MovedError(address_of_id(visit.recordings, visit.here, text))
    except ReadError as problem:
        return problem


def _name(recordings: Recordings, text: str) -> tuple[str, str] | None:
    return ("show", _SHOWN_BY[text.lower()]) if text.lower() in _SHOWN_BY else filter_for(recordings, text)
