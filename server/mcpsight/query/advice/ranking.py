"""Every piece of advice for the selected calls, in order of worth."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from mcpsight.query import figures
from mcpsight.query.advice import arguments, costs, errors, tools
from mcpsight.query.advice.failed_calls import Failures, calls_of, failures_in
from mcpsight.query.advice.items import Advice, listed
from mcpsight.query.recordings import Recordings
from mcpsight.wording import counted

_FEWEST_CALLS, _MANY_CALLS, _SMALLEST_SHARE = 2, 10, 0.02


def advise(recordings: Recordings) -> list[Advice]:
    """What would save the most calls comes first, and then what would save the most context."""
    found = [*arguments.ignored_arguments(recordings), *costs.costly_replies(recordings)]
    whole = recordings.narrowed(recordings.selection._replace(tool=None))
    sizes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (server, tool), size in figures.definition_sizes(whole).items():
        sizes[server][tool] = size
    calls: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for server, tool, count in whole.tuples("""
        SELECT server, tool_name, sum(calls) AS real FROM (
            SELECT server, tool_name, calls FROM {tallies} UNION ALL
            SELECT server, tool_name, -1 FROM {failures} WHERE error_type = 'unknown_tool' AND method IS NULL
        ) WHERE tool_name IS NOT NULL GROUP BY ALL HAVING real > 0
    """):
        calls[server][tool] = count
    for server in sizes:
        found += costs.costly_definitions(server, sizes[server], calls[server])

    by_tool: defaultdict[tuple[str, str], list[Failures]] = defaultdict(list)
    made_up: defaultdict[str, list[Failures]] = defaultdict(list)
    for each in failures_in(recordings):
        (made_up[each.server] if each.error_type == "unknown_tool" else by_tool[each.server, each.tool_name]).append(
            each
        )
    for server, failures in made_up.items():
        found += tools.guessed_tools(failures, sizes[server].keys() | calls[server].keys())
    for (server, tool), failures in by_tool.items():
        found += _about_one_tool(failures, has_worked=calls[server].get(tool, 0) > calls_of(failures))

    selected = sorted((each for each in found if recordings.selection.tool in (None, each.tool_name)), key=_worth)
    return sorted((each for each in _once_for_a_server(selected) if _matters(each, calls[each.server])), key=_worth)


def _worth(item: Advice) -> tuple[int, int, str, str, str]:
    return -item.calls, -item.bytes, item.server, item.tool_name, item.advice


def _matters(item: Advice, calls_by_tool: dict[str, int]) -> bool:
    """One slip is chance, and so are a few among hundreds of calls."""
    if not item.calls:
        return item.bytes > 0
    among = sum(calls_by_tool.get(tool, 0) for tool in (item.tool_name, *item.other_tools))
    return item.calls >= min(_MANY_CALLS, max(_FEWEST_CALLS, _SMALLEST_SHARE * among))


def _once_for_a_server(items: list[Advice]) -> Iterator[Advice]:
    """Joins the items that ask several tools for the same change. `items` are in order of worth."""
    alike: defaultdict[tuple[str, ...], list[Advice]] = defaultdict(list)
    for item in items:
        # The general remedies are the same for many errors, and one error may get several of them.
        is_of_one_error = item.kind in ("dead_end", "passing_error") and item.evidence
        subject = item.evidence[0].partition(": ")[2].replace(item.tool_name, "") if is_of_one_error else item.advice
        if item.calls or item.bytes:
            alike[item.server, item.kind, subject].append(item)
    for first, *rest in alike.values():
        others = [tool for tool in dict.fromkeys(each.tool_name for each in rest) if tool != first.tool_name]
        calls, size = first.calls + sum(each.calls for each in rest), first.bytes + sum(each.bytes for each in rest)
        evidence = first.evidence
        if others:
            also = f"The same in {listed(others)}" + (
                f": {counted(calls - first.calls, 'more call')}." if calls else "."
            )
            evidence = [*evidence, also, *(line for each in rest for line in each.evidence if _is_about(each, line))]
        yield replace(first, calls=calls, bytes=size, evidence=evidence, other_tools=others)


def _about_one_tool(failures: list[Failures], has_worked: bool) -> list[Advice]:
    """A failure is put down to one thing: the choice of tool, or else its arguments, or else the error itself."""
    cures: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in failures:
        if each.fixes:
            cures[each.error].update(dict.fromkeys(each.fixes))
    mistaken, blamed, unexplained = [], [], []
    for each in failures:
        if tools.is_for_another_tool(each):
            mistaken.append(each)
        elif names := arguments.blamed_arguments(each, each.fixes or cures[each.error]):
            blamed.append((each, names))
        else:
            unexplained.append(each)
    found = [*tools.mistaken_tools(mistaken), *arguments.about_arguments(blamed)]
    return [*found, *errors.about_errors(unexplained, has_worked), *errors.about_unflagged(failures)]


def _is_about(item: Advice, evidence: str) -> bool:
    return evidence.startswith(f"`{item.tool_name}`")
