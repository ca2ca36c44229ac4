"""Failures in groups, and one group with each of its calls."""

from collections import Counter
from collections.abc import Callable

from mcpsight.query import groups
from mcpsight.query.browsing import callers, calls, series
from mcpsight.query.browsing.paging import page_of
from mcpsight.query.groups import FailureGroup
from mcpsight.query.recordings import Recordings
from mcpsight.views.web.charts import TimeCharts
from mcpsight.views.web.pages.view import View, Visit
from mcpsight.wording import error_title, shortened

_GROUPS_A_PAGE = 25
_MOST_CALLERS = 10
_ORDERS: dict[str | None, Callable[[FailureGroup], int | str]] = {
    "count": lambda group: group.count,
    "recent": lambda group: group.last,
    "users": lambda group: group.users,
}


def error_groups(recordings: Recordings) -> list[FailureGroup]:
    """The new ones first, and then the largest."""
    found = groups.failures(recordings)
    rows = recordings.tuples("SELECT server, tool_name, sum(calls) FROM {tallies} GROUP BY ALL") if found else []
    totals = {(server, tool): count for server, tool, count in rows}
    for group in found:
        if not group.method and (total := totals.get((group.server, group.tool_name))):
            group.rate = group.count / total
    return sorted(found, key=lambda group: not group.is_new)


def show_list(visit: Visit) -> View:
    here, found = visit.here, error_groups(visit.recordings)
    counts: dict[str, Counter[str]] = {"of": Counter(), "blame": Counter(), "cause": Counter()}
    chosen = []
    for group in found:
        traits = {"of": "requests" if group.method else "calls", "blame": group.blame, "cause": group.cause}
        misses = {name for name, value in traits.items() if here.get(name) not in (None, value)}
        chosen += [] if misses else [group]
        for name, value in traits.items():
            counts[name][value] += 0 if misses - {name} else group.count
    if order := _ORDERS.get(here.get("sort")):
        chosen.sort(key=order, reverse=True)
    return View(
        "errors",
        "Errors",
        page=page_of(chosen, here.paging(_GROUPS_A_PAGE)),
        counts=counts,
        has_users=any(group.users for group in found),
    )


def show(visit: Visit) -> View:
    here, recordings = visit.here, visit.recordings
    key = here.get("error") or ""
    table = calls.failures_of_group(key)
    named = recordings.tuples(f"SELECT server, coalesce(method, tool_name) FROM {table} LIMIT 1")
    if not named:
        return View("error", "Error", group=None)
    its_tool = recordings.narrowed(recordings.selection._replace(server=named[0][0], tool=named[0][1]))
    group = next(group for group in error_groups(its_tool) if calls.key_of_group(group) == key)
    return View(
        "error",
        shortened(error_title(group.samples[0].reason, group.error_type), 80),
        group=group,
        chart=TimeCharts(series.calls_over_time(its_tool, table), here).calls("When it happened"),
        hit={field: callers.most_hit(its_tool, table, field, _MOST_CALLERS) for field in ("tenant", "user")},
        page=calls.call_page(its_tool, table, here.paging()),
    )
