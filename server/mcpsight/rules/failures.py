"""The rules about tool calls that fail."""

import math
from collections.abc import Callable, Iterator, Sequence

from mcpsight.rules.figures import RUN_WITHIN, ServerFigures, Tally
from mcpsight.rules.judging import as_of_last_call, runs, usual_series
from mcpsight.rules.logql import (
    BY_TOOL,
    ENDED,
    FAILED,
    SERVER_FAILED,
    all_of,
    count,
    first_of,
    number,
    unless,
)
from mcpsight.rules.rates import (
    DOUBT,
    LINK,
    NEARLY_ALL,
    SHARE,
    THE_LIMIT,
    Traffic,
    breaks,
    cause_detail,
    nearly_all_fail,
    nearly_all_from,
    say_mistakes,
    say_over_limit,
    say_usual,
    usual_detail,
)
from mcpsight.rules.rule import Breach, Rule
from mcpsight.rules.scopes import Limit, Scope, limit_for
from mcpsight.settings import Settings, ToolSettings
from mcpsight.wording import period

_SHORTEST_RUN = 5
_RUN_LASTS = 60
"""Failures closer together than this may be one batch, or one brief fault."""
_RUN_BY_CHANCE = 0.001
_FEWEST_SPREAD, _FEWEST_TOOLS = 3, 2


def _run_length(limit: Limit) -> int | None:
    """A tool that the user allows to fail often has longer runs by chance."""
    if limit.above >= 1:
        return None
    by_chance = math.ceil(math.log(_RUN_BY_CHANCE, limit.above)) if limit.above else 0
    return max(_SHORTEST_RUN, by_chance, limit.min_calls if limit.min_calls > ToolSettings().alert_min_calls else 0)


def _failing_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        recent, usual, run = figures.recent, figures.usual, figures.run
        if not (recent.server_failed or run.length):
            continue
        limit = limit_for(settings, "alert_error_rate", server.name, tool)
        if breaks(recent, usual, limit):
            yield Breach(tool, say_over_limit(recent, usual, limit), recent.failed_chain)
        elif run.seconds >= _RUN_LASTS and run.length >= (_run_length(limit) or math.inf):
            summary = f"{run.length:,} calls in a row failed, over {period(round(run.seconds / 60) * 60)}."
            summary += f" Leading cause: {run.cause}.{say_usual(usual.server_failed, usual.calls)}"
            yield Breach(tool, summary, run.chain_id, is_of_window=False)


def _misused_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if (recent := figures.recent).failed > recent.server_failed:
            limit = limit_for(settings, "alert_error_rate", server.name, tool)
            if nearly_all_fail(recent, limit) and recent.server_failed / recent.calls <= limit.above:
                yield Breach(tool, say_mistakes(figures), recent.failed_chain)


def _failing_across_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    fewest = settings.for_tool(server.name, None).alert_min_calls
    failures = (each.recent.server_failed for each in server.tools.values() if each.recent.calls < fewest)
    if sum(failures) < _FEWEST_SPREAD:
        return
    limit = limit_for(settings, "alert_error_rate", server.name, None)
    alike = [
        figures
        for tool, figures in server.tools.items()
        if not settings.overrides or limit_for(settings, "alert_error_rate", server.name, tool) == limit
    ]
    rare = [figures.recent for figures in alike if figures.recent.calls < fewest]
    recent, usual = _together(rare), _together([figures.usual for figures in alike])
    failing = sum(bool(each.server_failed) for each in rare)
    if recent.server_failed >= _FEWEST_SPREAD and failing >= _FEWEST_TOOLS and breaks(recent, usual, limit):
        yield Breach(
            None, say_over_limit(recent, usual, limit) + f" It concerns {failing:,} tools.", recent.failed_chain
        )


def _together(tallies: Sequence[Tally]) -> Tally:
    whole = Tally()
    for each in tallies:
        whole.calls += each.calls
        whole.failed += each.failed
        whole.server_failed += each.server_failed
        whole.failed_chain = each.failed_chain if each.server_failed else whole.failed_chain
        for why, times in each.causes.items():
            whole.causes[why] = whole.causes.get(why, 0) + times
    return whole


def _calls(scope: Scope, by: str = BY_TOOL) -> Traffic:
    return Traffic(scope.lines(ENDED), scope.lines(FAILED), scope.lines(SERVER_FAILED), by)


def _breaking(scope: Scope, traffic: Traffic, counts: Callable[[str], tuple[str, str]]) -> str:
    """As `breaks`. `counts` gives the server's failures and all calls in a window."""

    def over(window: str) -> str:
        return f"{' / '.join(counts(window))} > {number(scope.limit.above)}"

    failed, calls = counts(scope.recent)
    steady = as_of_last_call(over, traffic.ended, scope.window, traffic.by)
    found = all_of(over(scope.recent), f"{calls} >= {scope.limit.min_calls}", steady)
    if scope.limit.is_chosen:
        return found
    usual = usual_series(failed, f"{traffic.usual_rate(DOUBT)} * {calls}")
    return unless(found, all_of(usual, f"{failed} / {calls} < {NEARLY_ALL}"))


def _each_breaking(scope: Scope, traffic: Traffic) -> str:
    ended, _, failed, by = traffic
    return _breaking(scope, traffic, lambda window: (count(failed, window, by), count(ended, window, by)))


def _nearly_all_failing(scope: Scope, traffic: Traffic) -> str:
    ended, failed, _, by = traffic

    def over(window: str) -> str:
        return f"{count(failed, window, by)} / {count(ended, window, by)} >= {number(nearly_all_from(scope.limit))}"

    enough = f"{count(ended, scope.recent, by)} >= {scope.limit.min_calls}"
    return all_of(over(scope.recent), enough, as_of_last_call(over, ended, scope.window, by))


def _failing_tools_query(scope: Scope) -> str:
    calls = _calls(scope)
    if (length := _run_length(scope.limit)) is None:
        return _each_breaking(scope, calls)
    within = (RUN_WITHIN / 12, RUN_WITHIN / 3, RUN_WITHIN)
    running = runs(calls.server_failed, scope.lines('direction="response"'), length, _RUN_LASTS, within, BY_TOOL)
    return first_of(_each_breaking(scope, calls), f"{running} > bool 0")


def _misused_tools_query(scope: Scope) -> str:
    calls = _calls(scope)
    return unless(_nearly_all_failing(scope, calls), f"{calls.rate(scope.recent)} > {number(scope.limit.above)}")


def _failing_across_tools_query(scope: Scope) -> str:
    calls = _calls(scope, "server")

    def of_rare(lines: str, window: str, how: str = "sum") -> str:
        common = f"{count(calls.ended, scope.recent, BY_TOOL)} >= {scope.limit.min_calls}"
        return f"{how} by (server) {unless(count(lines, window, BY_TOOL), common)}"

    return all_of(
        _breaking(scope, calls, lambda window: (of_rare(calls.server_failed, window), of_rare(calls.ended, window))),
        f"{of_rare(calls.server_failed, scope.recent)} >= {_FEWEST_SPREAD}",
        f"{of_rare(calls.server_failed, scope.recent, 'count')} >= {_FEWEST_TOOLS}",
    )


ERROR_RATE = Rule(
    id="mcp-error-rate",
    title="Tool is failing",
    by=BY_TOOL,
    when="for the server's reasons, more of a tool's calls failed than `alert_error_rate` allows and than is usual "
    "for it, or its last five calls did.",
    steps=(
        "Open the message's link. A failed call's chain shows its error, and the steps before it.",
        "Go by the leading cause. `upstream`, `timeout` or `rate_limited`: look at what the tool depends on. `denied`: "
        "the server's own key may have expired. `bug`: read the exception, and see whether a new version began it.",
        "If it fails by nature, give it its own `alert_error_rate`.",
    ),
    summary=f"{SHARE} of its latest calls failed for the server's reasons. {THE_LIMIT}",
    expression=_failing_tools_query,
    test=_failing_tools,
    link=LINK,
    setting="alert_error_rate",
    details=(cause_detail(lambda scope: _calls(scope).server_failed, BY_TOOL, RUN_WITHIN), usual_detail(_calls)),
)
SERVER_ERROR_RATE = Rule(
    id="mcp-server-error-rate",
    title="Calls are failing across tools",
    by="server",
    when="the tools with too few calls to be judged alone are, together, over `alert_error_rate`.",
    steps=(
        "Open the message's link, and see which tools fail and with what cause.",
        "Look for what they share: a database, a key, the network, or a new version.",
    ),
    summary=f"{SHARE} of the calls to its less used tools failed in WINDOW. {THE_LIMIT}",
    expression=_failing_across_tools_query,
    test=_failing_across_tools,
    ending="Its less used tools are within the limit over WINDOW, or have enough calls to be judged alone.",
    can_wait=True,
    link=LINK,
    setting="alert_error_rate",
    details=(
        cause_detail(lambda scope: _calls(scope).server_failed, "server"),
        usual_detail(lambda scope: _calls(scope, "server")),
    ),
)
CALLER_ERRORS = Rule(
    id="mcp-caller-errors",
    title="Nearly every call is a mistake",
    by=BY_TOOL,
    when="nine in ten of a tool's calls failed, though other arguments would have worked.",
    steps=(
        "Open the message's link, and see which argument is wrong, or what is not found.",
        "If the tool's schema has changed, restart the clients, so that they read it again. Otherwise make its "
        "description clearer.",
        "Under the name `_other` are tools that do not exist: a client has an old list, or the model invents names.",
        "If it fails by nature, set its `alert_error_rate` to 1.",
    ),
    summary=f"{SHARE} of calls failed in WINDOW, by the callers' mistakes.",
    expression=_misused_tools_query,
    test=_misused_tools,
    setting="alert_error_rate",
    link={"error_limit": str(NEARLY_ALL)},
    details=(cause_detail(lambda scope: _calls(scope).failed, BY_TOOL),),
)
