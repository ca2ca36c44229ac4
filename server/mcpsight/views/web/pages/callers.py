"""Who calls, and who is hit: the figures for each user, tenant, client or value of a tag."""

from collections.abc import Callable

from mcpsight.query.breakdown import CALLER_FIELDS, CallerFigures, breakdown, tag_names
from mcpsight.query.browsing.paging import page_of
from mcpsight.views.web.pages.view import View, Visit

_ORDERS: dict[str | None, Callable[[CallerFigures], float | None]] = {
    "errors": lambda caller: caller.errors - caller.caller_errors,
    "rate": lambda caller: (caller.errors - caller.caller_errors) / caller.calls,
    "mistakes": lambda caller: caller.caller_errors,
    "p95": lambda caller: caller.p95_ms,
    "replies": lambda caller: caller.reply_bytes,
}


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    # Unless one is chosen, the first that the calls have.
    for by in [chosen] if (chosen := here.get("by")) else CALLER_FIELDS:
        callers = breakdown(recordings, by)
        if named := sum(caller.name is not None for caller in callers):
            break
    most = callers[0].calls if callers else 0
    if order := _ORDERS.get(here.get("sort")):
        callers.sort(key=lambda caller: -(order(caller) or 0))
    return View(
        "callers",
        "Callers",
        by=by,
        fields=CALLER_FIELDS,
        tags=tag_names(recordings),
        named=named,
        most=most,
        page=page_of(callers, here.paging()),
    )
