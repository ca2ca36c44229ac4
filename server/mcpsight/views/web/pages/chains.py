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
from mcpsight.views.web.charts import Axis
from mcpsight.views.web.pages.calls import around, detail
from mcpsight.views.web.pages.view import MovedError, View, Visit

_STEPS_A_PAGE = 100
_SEQUEL_SECONDS = 600
"""The link to its agent's timeline shows this much of what came after a chain."""


def show_list(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    page = chain_page(recordings, "failed" in here, here.paging())
    whole = recordings.narrowed(recordings.selection._replace(until=None, tool=None))
    listed = sql.texts(chain.chain_id for chain in page.rows)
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
    page, after = page_of(timeline, paging), chain.ended + _SEQUEL_SECONDS
    return View(
        "chain",
        f"Chain {chain.chain_id[:8]}",
        around(chain.server, chain.started, time.time() if chain.unended else chain.ended),
        chain=chain,
        its_place=int(after) if after < time.time() and not chain.unended else None,
        notes=notes_on(chain),
        page=page,
        axis=Axis.of([step.call for step in page.rows or timeline]),
        detail=detail(visit, chosen),
    )


def _chain(recordings: Recordings, here: Address) -> Chain:
    if not (name := (here.get("chain") or "").strip()):
        raise MovedError(here.to("chains"))
    with suppress(ReadError):  # A link has the whole id, which is found far sooner than the start of one.
        return chains.chain(recordings, name)
    if recordings.tuples(f"SELECT 1 FROM {{begun}} WHERE chain_id = {sql.text(name)} LIMIT 1"):
        raise MovedError(Address({}).to("calls", chain=name))  # It is too long to be read whole.
    try:
        found = chains.find(recordings, name)
    except ReadError as problem:
        raise AddressError(problem) from None
    if not isinstance(found, Chain):
        kind = "task" if found.steps[0].call.task_id == found.task_id else "agent"
        raise MovedError(Address({}).to("timeline", **{kind: found.task_id}))
    named = [step for step in found.steps if (step.call.span_id or "").startswith(name.lower())]
    raise MovedError(here.but(chain=found.chain_id, step=named[0].call.step if named else here.get("step")))


def _chosen(chain: Chain, here: Address) -> Step:
    """The step that the address names. Some figures know only a chain and a tool, and then `pick` finds their call."""
    if wanted := here.get("step"):
        if step := next((step for step in chain.steps if str(step.call.step) == wanted), None):
            return step
        raise AddressError(f"chain {chain.chain_id} has no step {wanted} in the recordings.")
    since, until = here.selection().span
    steps = [step for step in chain.steps if here.get("of") in (None, step.call.tool_name, step.call.tool_label)]
    steps = [step for step in steps if since <= step.call.time < until and "of" in here] or steps or chain.steps
    match here.get("pick"):
        case "slowest":
            return max(steps, key=lambda step: step.call.duration_ms or 0)
        case "largest":
            return max(steps, key=lambda step: step.call.content_length or 0)
        case group:
            return max(steps, key=lambda step: (bool(group) and step.call.error_group == group, step.call.is_error))
