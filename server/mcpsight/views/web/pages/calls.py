"""Every call, and one call in detail."""

import copy
from typing import NamedTuple

from mcpsight.importers.values import add_values
from mcpsight.model.calls import Call
from mcpsight.model.chains import Step
from mcpsight.model.findings import NEARBY_SECONDS
from mcpsight.query import sql
from mcpsight.query.browsing import calls
from mcpsight.query.selection import Selection, period_around
from mcpsight.views.web.address import AddressError
from mcpsight.views.web.pages.view import View, Visit

_ORDERS: dict[str | None, calls.Order] = {"slowest": "duration_ms", "largest": "content_length"}
_TABLES: dict[str | None, str] = {
    "failed": "(FROM {failures} WHERE method IS NULL)",
    "empty": "(FROM {calls} WHERE empty)",
    "requests": "{requests}",
}


class Detail(NamedTuple):
    step: Step
    with_values: Call
    """With what the client's transcript adds, if that was asked for."""
    was_asked: bool


def show_list(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    paging, order, chain = here.paging(), _ORDERS.get(here.get("sort"), "time"), here.get("chain")
    if (which := here.get("show")) in _TABLES:
        table = _TABLES[which]
    elif which == "open":
        table = calls.unended(recordings)
    elif order == "time" or chain:
        table = calls.with_ended(calls.unended(recordings))
    else:
        table = calls.greatest(recordings, order, paging)
    if chain:
        table = f"(FROM {table} WHERE chain_id = {sql.text(chain)})"
    page = calls.call_page(recordings, table, paging, order)
    return View("calls", "Calls", page=page)


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    call = calls.call_at(recordings, here.number("started") or 0, here.get("of") or "", here.get("id") or "")
    if call is None:
        raise AddressError("that call is not in the recordings. It may have been pruned.")
    return View("call", call.name, around(call.server, call.started, call.time), detail=detail(visit, Step(call)))


def around(server: str, first: float, last: float) -> Selection:
    """Where a gap could hide some of the work from `first` to `last`."""
    return period_around(first, last, NEARBY_SECONDS)._replace(server=server)


def detail(visit: Visit, step: Step) -> Detail:
    call, is_asked = copy.copy(step.call), "values" in visit.here
    if is_asked:
        add_values([call], visit.settings)
    return Detail(step, call, is_asked)
