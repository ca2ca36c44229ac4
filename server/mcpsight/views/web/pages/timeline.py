"""The work of one agent, or of one of its user's turns, across all the servers that it used."""

from collections.abc import Sequence

from mcpsight.model.calls import Call
from mcpsight.query.browsing import calls, work
from mcpsight.query.browsing.paging import fetched
from mcpsight.views.web.pages.view import View, Visit
from mcpsight.views.web.waterfall import Axis

_LISTED, _CALLS_A_PAGE = 8, 100
# A longer pause would squeeze the calls around it into lines.
_PAUSE_SECONDS = 30


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    kind: work.WorkKind = "task" if "task" in here else "agent"
    unended, paging = calls.unended(recordings), here.paging(_CALLS_A_PAGE)
    listed = work.work_page(recordings, kind, unended, here.paging(_LISTED, "list_"))
    chosen = here.get(kind) or next((each.id for each in listed.rows), "")
    found = next((each for each in listed.rows if each.id == chosen), None)
    if chosen and not found:
        found = work.one_work(recordings, kind, unended, chosen)
    page = work.calls_of(recordings, kind, unended, found, paging) if found else fetched([], paging)
    bursts = [(Axis.of(burst), burst) for burst in reversed(_bursts(page.rows))]
    return View("timeline", "Timeline", kind=kind, listed=listed, chosen=chosen, work=found, page=page, bursts=bursts)


def _bursts(found: Sequence[Call]) -> list[list[Call]]:
    bursts: list[list[Call]] = []
    busy_until = float("-inf")
    for call in sorted(found, key=lambda call: (call.started, call.step or 0)):
        if call.started - busy_until > _PAUSE_SECONDS:
            bursts.append([])
        bursts[-1].append(call)
        busy_until = max(busy_until, call.ended)
    return bursts
