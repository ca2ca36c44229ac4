"""Findings in groups, the worst first; or those of one kind, one by one."""

from mcpsight.query.browsing.findings import FindingFilter, ended_hangs, finding_groups, finding_page
from mcpsight.query.browsing.paging import page_of
from mcpsight.views.web.pages.view import View, Visit

_CARDS_A_PAGE = 25


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    paging = here.paging(_CARDS_A_PAGE)
    if kind := here.get("kind"):
        each = finding_page(recordings, FindingFilter(kind, here.get("severity"), here.get("rule")), paging)
        return View("findings", "Findings", page=each, kind=kind, ended=ended_hangs(recordings, each.rows))
    page = page_of(finding_groups(recordings), paging)
    ended = ended_hangs(recordings, (sample for group in page.rows for sample in group.samples))
    return View("findings", "Findings", page=page, kind=None, ended=ended)
