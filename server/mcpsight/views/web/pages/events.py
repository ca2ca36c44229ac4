"""Sessions, tool lists, logs, gaps and the other events that are no calls."""

from mcpsight.query.browsing.events import event_page, kinds
from mcpsight.views.web.pages.view import View, Visit


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    page = event_page(recordings, here.get("kind"), here.paging())
    return View("events", "Events", page=page, kinds=kinds(recordings))
