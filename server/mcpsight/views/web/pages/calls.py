"""Every call, and one call in detail."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, get_args

from mcpsight.events import Outcome
from mcpsight.importers.values import add_values
from mcpsight.model.calls import Call
from mcpsight.model.chains import Step
from mcpsight.model.findings import NEARBY_SECONDS
from mcpsight.query import sql
from mcpsight.query.browsing import calls
from mcpsight.query.browsing.paging import Paging
from mcpsight.query.calls import matching
from mcpsight.query.ids import ID_OF
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection, period_around
from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.pages.view import MovedError, View, Visit

_ORDERS: dict[str | None, calls.Order] = {"slowest": "duration_ms", "largest": "content_length"}
_REPEATS_SECONDS = 60
"""Repeats of a call within this time could be mistaken for it in a transcript."""


class Detail(NamedTuple):
    step: Step
    with_values: Call
    """With what the client's transcript adds, if that was asked for."""
    was_asked: bool


def show_list(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    paging, order = here.paging(), _ORDERS.get(here.get("sort"), "time")
    table = _table(here, recordings, order, paging)
    for kind in ("chain", "trace"):
        if wanted := here.get(kind):
            table = f"(FROM {table} WHERE {ID_OF[kind]} = {sql.text(wanted)})"
    return View("calls", "Calls", page=calls.call_page(recordings, table, paging, order))


def _table(here: Address, recordings: Recordings, order: calls.Order, paging: Paging) -> str:
    which, text = here.get("show"), here.get("q")
    if which in get_args(Outcome):
        return matching(text, which)
    if which == "failed" or (text and not which):
        return matching(text, failed=True)
    if text:
        return (
            f"(FROM {_table(here.without('q'), recordings, order, paging)} SEMI JOIN {matching(text)} USING (span_id))"
        )
    match which:
        case "empty":
            return "(FROM {calls} WHERE empty)"
        case "requests":
            return "{requests}"
        case "open":
            return calls.unended(recordings)
        case "hung":
            return calls.hung(recordings)
        case None if order == "time" or "chain" in here or "trace" in here:
            return calls.with_ended(calls.unended(recordings))
        case None:
            return calls.greatest(recordings, order, paging)
    raise AddressError(f"{which} is no outcome. Use failed, hung, open, empty, {', '.join(get_args(Outcome))}.")


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    if span_id := here.get("span"):
        call = calls.call_with_span(recordings, span_id)
    else:
        call = calls.call_at(recordings, here.number("started") or 0, here.get("of") or "", here.get("id") or "")
    if call is None:
        raise AddressError("that call is not in the recordings. It may have been pruned.")
    if span_id and call.chain_id and "alone" not in here:
        raise MovedError(here.to_call(call))
    return View("call", call.name, around(call.server, call.started, call.time), detail=detail(visit, Step(call)))


def around(server: str, first: float, last: float) -> Selection:
    """Where a gap could hide some of the work from `first` to `last`."""
    return period_around(first, last, NEARBY_SECONDS)._replace(server=server)


def detail(visit: Visit, step: Step, chain: Sequence[Step] = ()) -> Detail:
    call, is_asked = copy.copy(step.call), "values" in visit.here
    if is_asked:
        repeats = [copy.copy(each.call) for each in chain if each is not step and _is_repeat(each.call, call)]
        add_values([call, *repeats], visit.settings)
    return Detail(step, call, is_asked)


def _is_repeat(other: Call, call: Call) -> bool:
    is_same = (other.tool_name, other.args_hash) == (call.tool_name, call.args_hash)
    return is_same and abs(other.started - call.started) <= _REPEATS_SECONDS
