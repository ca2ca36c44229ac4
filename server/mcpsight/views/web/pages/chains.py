"""The list of chains, and one chain with one of its calls in detail."""

import time
from contextlib import suppress

from mcpsight.log.files import ReadError
from mcpsight.model.chains import Chain, Step
from mcpsight.model.notes import notes_on
from mcpsight.query import chains, sql
from mcpsight.query.browsing import calls
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.browsing.work import chain_page
from mcpsight.query.recordings import Recordings
from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.pages.calls import around, detail
from mcpsight.views.web.pages.search import address_of_id
from mcpsight.views.web.pages.view import MovedError, View, Visit
from mcpsight.views.web.waterfall import Axis

_STEPS_A_PAGE = 100
_TIMELINE_AFTER_SECONDS = 600
"""A chain's link to its agent's timeline shows this much of what came after the chain."""


def show_list(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    page = chain_page(recordings, "failed" in here, here.paging())
    whole = recordings.narrowed(recordings.selection._replace(until=None, tool=None))
    listed = sql.texts(chain.chain_id for chain, _ in page.rows)
    query = f"SELECT chain_id, min(started) FROM {calls.unended(whole)} WHERE chain_id IN {listed} GROUP BY ALL"
    return View("chains", "Chains", page=page, unended=dict(whole.tuples(query)))


def show(visit: Visit) -> View:
    here = visit.here
    chain = _chain(visit.recordings, here)
    chosen, timeline = _chosen(chain, here), chain.timeline
    paging = here.paging(_STEPS_A_PAGE)
    if "page" not in here:
        place = next(place for place, step in enumerate(timeline) if step is chosen)
        paging = paging._replace(number=place // _STEPS_A_PAGE + 1)
    page, after = page_of(timeline, paging), chain.ended + _TIMELINE_AFTER_SECONDS
    return View(
        "chain",
        f"Chain {chain.chain_id[:8]}",
        around(chain.server, chain.started, time.time() if chain.unended else chain.ended),
        chain=chain,
        timeline_end=int(after) if after < time.time() and not chain.unended else None,
        notes=notes_on(chain),
        page=page,
        axis=Axis.of([step.call for step in page.rows or timeline]),
        detail=detail(visit, chosen, chain.steps),
    )


def _chain(recordings: Recordings, here: Address) -> Chain:
    if not (name := (here.get("chain") or "").strip()):
        raise MovedError(here.to("chains"))
    with suppress(ReadError):  # A link has the whole id, which is found far sooner than the start of one.
        return chains.chain(recordings, name)
    if recordings.tuples(f"SELECT 1 FROM {{begun}} WHERE chain_id = {sql.text(name)} LIMIT 1"):
        # The chain is too long to be read whole.
        span_id = here.get("span")
        raise MovedError(here.to("call", span=span_id, alone=1) if span_id else here.unfiltered("calls", chain=name))
    try:
        raise MovedError(address_of_id(recordings, here, name))
    except ReadError as problem:
        raise AddressError(problem) from None


def _chosen(chain: Chain, here: Address) -> Step:
    """The call that the address names, or else the first failure."""
    if span_id := here.get("span"):
        named = [step for step in chain.steps if step.call.span_id == span_id]
    elif number := here.get("step"):
        named = [step for step in chain.steps if str(step.call.step) == number]
    else:
        named = [step for step in chain.steps if step.call.is_error] or chain.steps
    if not named:
        raise AddressError(f"that call of chain {chain.chain_id} is not in the recordings. It may have been pruned.")
    return named[0]
