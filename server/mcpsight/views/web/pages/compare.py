"""Did the release make it worse?"""

from mcpsight.log.files import ReadError
from mcpsight.query.browsing.events import versions
from mcpsight.query.browsing.findings import redefined_tools
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.compare import verdicts
from mcpsight.query.compare.sides import pairs_in
from mcpsight.views.web.pages.view import View, Visit


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    sides = [side.strip() for name in ("before", "after") if (side := here.get(name))]
    comparison, problem = verdicts.Comparison(), None
    try:
        if len(sides) == 1:
            problem = "give both sides, or neither."
        else:
            comparison = verdicts.compare(pairs_in(recordings, sides))
    except ReadError as error:
        problem = str(error)
    tools = [(server, tool) for server in comparison.servers for tool in server.tools]
    fixes = [(server.server, tool.tool_name, group) for server, tool in tools for group in tool.gone_errors]
    return View(
        "compare",
        "Compare",
        regressions=comparison.regressions,
        inconclusive=comparison.inconclusive,
        fixes=sorted(fixes, key=lambda fix: -fix[2].count),
        titles=verdicts.TITLES,
        why_inconclusive=verdicts.WHY_INCONCLUSIVE,
        page=page_of(tools, here.paging()),
        judged=sum(tool.verdict != "too_few_calls" for _, tool in tools),
        enough=verdicts.ENOUGH_CALLS,
        nothing="No server has calls on both sides." if sides else verdicts.NO_TWO_RELEASES,
        problem=problem,
        versions=versions(recordings),
        redefined=redefined_tools(recordings) if any(tool.definition for _, tool in tools) else set(),
    )
