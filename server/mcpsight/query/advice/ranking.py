"""Every piece of advice for the selected calls, in order of worth."""

from collections import defaultdict

from mcpsight.query import figures
from mcpsight.query.advice import arguments, costs, errors, tools
from mcpsight.query.advice.aftermath import Failures, calls_of, failures_in
from mcpsight.query.advice.items import Advice
from mcpsight.query.recordings import Recordings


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

    selected = (each for each in found if recordings.selection.tool in (None, each.tool_name))
    return sorted(selected, key=lambda each: (-each.calls, -each.bytes, each.server, each.tool_name, each.advice))


def _about_one_tool(failures: list[Failures], has_worked: bool) -> list[Advice]:
    """A failure is put down to one thing: the choice of tool, or else its arguments, or else the error itself."""
    mistaken, blamed, unexplained = [], [], []
    for each in failures:
        if tools.is_for_another_tool(each):
            mistaken.append(each)
        elif names := arguments.blamed_arguments(each):
            blamed.append((each, names))
        else:
            unexplained.append(each)
    found = [*tools.mistaken_tools(mistaken), *arguments.about_arguments(blamed)]
    return errors.with_unflagged([*found, *errors.about_errors(unexplained, has_worked)], failures)
