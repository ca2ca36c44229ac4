"""The rules about calls and requests that fail."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcpsight.events import AUTH_REJECTED
from mcpsight.model.calls import READS
from mcpsight.rules.figures import DAY_BEFORE, RUN_WITHIN, Figures, ServerFigures, Tally
from mcpsight.rules.judging import as_of_last_call, is_unusual, runs, usual_series
from mcpsight.rules.logql import (
    BY_TOOL,
    ENDED,
    FAILED,
    SERVER_FAILED,
    WITH_CAUSE,
    all_of,
    any_of,
    count,
    first_of,
    number,
    span,
    unless,
)
from mcpsight.rules.rule import WHOLE, Breach, Detail, Rule
from mcpsight.rules.scopes import Limit, Scope, limit_for
from mcpsight.settings import Settings, ToolSettings
from mcpsight.wording import period, share

NEARLY_ALL = 0.9
_SHORTEST_RUN = 5
_RUN_LASTS = 60
"""Failures closer together than this may be one batch, or one brief fault."""
_RUN_BY_CHANCE = 0.001
_DOUBT = 20
"""A history is taken to have had this many more good calls, so that a short one excuses little."""
_FEWEST_SPREAD, _FEWEST_TOOLS = 3, 2
# Each login begins with one rejected request, so the usual limit would be too low.
_MOST_REJECTED = 0.5
_BY_METHOD = "server, method"


def _breaks(recent: Tally, usual: Tally, limit: Limit) -> bool:
    if recent.calls < limit.min_calls or (rate := recent.server_failed / recent.calls) <= limit.above:
        return False
    expected = usual.server_failed / (usual.calls + _DOUBT) * recent.calls
    return limit.is_chosen or rate >= NEARLY_ALL or is_unusual(recent.server_failed, expected)


def _nearly_all_fail(recent: Tally, limit: Limit) -> bool:
    return recent.calls >= limit.min_calls and recent.failed / recent.calls >= _nearly_all(limit)


def _nearly_all(limit: Limit) -> float:
    """Just above a limit that is higher still, so that a limit of 100% is never passed."""
    return max(NEARLY_ALL, limit.above + 1e-6)


def _run_length(limit: Limit) -> int | None:
    """A tool that the user allows to fail often has longer runs by chance."""
    if limit.above >= 1:
        return None
    by_chance = math.ceil(math.log(_RUN_BY_CHANCE, limit.above)) if limit.above else 0
    return max(_SHORTEST_RUN, by_chance, limit.min_calls if limit.min_calls > ToolSettings().alert_min_calls else 0)


def _leading_cause(recent: Tally, blame: str) -> str:
    causes = {cause: times for (whose, cause), times in sorted(recent.causes.items()) if whose == blame}
    cause = max(causes, key=causes.__getitem__, default=None)
    return f" Leading cause: {cause} ({causes[cause]:,} of {sum(causes.values()):,})." if cause else ""


def _usually(failed: int, calls: int) -> str:
    return f" In the day before, {share(failed, calls)} of {calls:,} failed." if calls else ""


def _over_limit(recent: Tally, usual: Tally, limit: Limit, what: str = "calls") -> str:
    callers = recent.failed - recent.server_failed
    return (
        f"{recent.server_failed:,} of {recent.calls:,} {what} failed ({share(recent.server_failed, recent.calls)}); "
        f"the limit is {limit.above * 100:g}%.{_leading_cause(recent, 'server')}"
        f"{_usually(usual.server_failed, usual.calls)}"
        + f" Not counted: {callers:,} of the callers' own."
        * bool(callers)
    )


def _mistakes(figures: Figures, what: str = "calls") -> str:
    recent, usual = figures.recent, figures.usual
    return (
        f"{recent.failed:,} of {recent.calls:,} {what} failed, {recent.failed - recent.server_failed:,} by the "
        f"caller's mistake.{_leading_cause(recent, 'caller')}{_usually(usual.failed, usual.calls)}"
    )


def _failing_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        recent, usual, run = figures.recent, figures.usual, figures.run
        if not (recent.server_failed or run.length):
            continue
        limit = limit_for(settings, "alert_error_rate", server.name, tool)
        if _breaks(recent, usual, limit):
            yield Breach(tool, _over_limit(recent, usual, limit), recent.failed_chain)
        elif run.seconds >= _RUN_LASTS and run.length >= (_run_length(limit) or math.inf):
            summary = f"{run.length:,} calls in a row failed, over {period(round(run.seconds / 60) * 60)}."
            summary += f" Leading cause: {run.cause}.{_usually(usual.server_failed, usual.calls)}"
            yield Breach(tool, summary, run.chain_id, is_of_window=False)


def _misused_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if (recent := figures.recent).failed > recent.server_failed:
            limit = limit_for(settings, "alert_error_rate", server.name, tool)
            if _nearly_all_fail(recent, limit) and recent.server_failed / recent.calls <= limit.above:
                yield Breach(tool, _mistakes(figures), recent.failed_chain)


def _failing_across_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    if sum(figures.recent.server_failed for figures in server.tools.values()) < _FEWEST_SPREAD:
        return
    limit = limit_for(settings, "alert_error_rate", server.name, None)
    alike = [
        figures
        for tool, figures in server.tools.items()
        if limit_for(settings, "alert_error_rate", server.name, tool) == limit
    ]
    rare = [figures.recent for figures in alike if figures.recent.calls < limit.min_calls]
    recent, usual = _together(rare), _together([figures.usual for figures in alike])
    failing = sum(bool(each.server_failed) for each in rare)
    if recent.server_failed >= _FEWEST_SPREAD and failing >= _FEWEST_TOOLS and _breaks(recent, usual, limit):
        yield Breach(None, _over_limit(recent, usual, limit) + f" It concerns {failing:,} tools.", recent.failed_chain)


def _together(tallies: Sequence[Tally]) -> Tally:
    causes: Counter[tuple[str, str]] = Counter()
    for each in tallies:
        causes.update(each.causes)
    return Tally(
        calls=sum(each.calls for each in tallies),
        failed=sum(each.failed for each in tallies),
        server_failed=sum(each.server_failed for each in tallies),
        causes=causes,
        failed_chain=next((each.failed_chain for each in tallies if each.server_failed), None),
    )


def _failing_reads(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for method, figures in server.methods.items():
        limit = limit_for(settings, "alert_error_rate", server.name, None)
        if _breaks(figures.recent, figures.usual, limit):
            yield Breach(method, _over_limit(figures.recent, figures.usual, limit, "requests"))
        elif _nearly_all_fail(figures.recent, limit):
            yield Breach(method, _mistakes(figures, "requests"))


def _rejecting(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    if rejected := server.admissions.rejected:
        fewest, requests = settings.for_tool(server.name, None).alert_min_calls, rejected + server.admissions.accepted
        if server.admissions.rejected_running >= fewest or (
            rejected >= fewest and rejected / requests > _MOST_REJECTED
        ):
            yield Breach(None, f"{rejected:,} of {requests:,} requests were turned away with 401 or 403.")


class _Traffic(NamedTuple):
    """The lines of tool calls, or of reads, for the queries that both have."""

    ended: str
    failed: str
    server_failed: str
    by: str

    def rate(self, window: str) -> str:
        return f"{count(self.server_failed, window, self.by)} / {count(self.ended, window, self.by)}"

    def usual_rate(self, doubt: int = 0) -> str:
        failed, calls = (count(lines, by=self.by, **DAY_BEFORE) for lines in (self.server_failed, self.ended))
        return f"{failed} / ({calls} + {doubt})"


def _calls(scope: Scope, by: str = BY_TOOL) -> _Traffic:
    return _Traffic(scope.lines(ENDED), scope.lines(FAILED), scope.lines(SERVER_FAILED), by)


def _reads(scope: Scope) -> _Traffic:
    reads = f' | json method, error_type | method=~{any_of(READS)} | error_type!="{AUTH_REJECTED}"'
    blames = ((), ('blame!=""',), ('blame="server"',))
    ended, failed, server_failed = (scope.servers_lines('event="rpc"', *blame) + reads for blame in blames)
    return _Traffic(ended, failed, server_failed, _BY_METHOD)


def _breaking(scope: Scope, traffic: _Traffic, counts: Callable[[str], tuple[str, str]]) -> str:
    """As `_breaks`. `counts` gives the server's failures and all calls in a window."""

    def over(window: str) -> str:
        return f"{' / '.join(counts(window))} > {number(scope.limit.above)}"

    failed, calls = counts(scope.recent)
    steady = as_of_last_call(over, traffic.ended, scope.window, traffic.by)
    found = all_of(over(scope.recent), f"{calls} >= {scope.limit.min_calls}", steady)
    if scope.limit.is_chosen:
        return found
    usual = usual_series(failed, f"{traffic.usual_rate(_DOUBT)} * {calls}")
    return unless(found, all_of(usual, f"{failed} / {calls} < {NEARLY_ALL}"))


def _each_breaking(scope: Scope, traffic: _Traffic) -> str:
    ended, _, failed, by = traffic
    return _breaking(scope, traffic, lambda window: (count(failed, window, by), count(ended, window, by)))


def _nearly_all_failing(scope: Scope, traffic: _Traffic) -> str:
    ended, failed, _, by = traffic

    def over(window: str) -> str:
        return f"{count(failed, window, by)} / {count(ended, window, by)} >= {number(_nearly_all(scope.limit))}"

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


def _failing_reads_query(scope: Scope) -> str:
    reads, longer = _reads(scope), span(2 * scope.window)
    failed, ended = (count(lines, scope.recent, reads.by) for lines in (reads.failed, reads.ended))
    # A plainer test than that of tools, to keep the query short: over two windows, not back from the last request.
    over = all_of(*(f"{reads.rate(window)} > {number(scope.limit.above)}" for window in (scope.recent, longer)))
    if not scope.limit.is_chosen:
        found = count(reads.server_failed, scope.recent, reads.by)
        over = unless(over, usual_series(found, f"{reads.usual_rate(_DOUBT)} * {ended}"))
    nearly_all = f"{failed} / {ended} >= {number(_nearly_all(scope.limit))}"
    return all_of(first_of(over, nearly_all), f"{ended} >= {scope.limit.min_calls}")


def _rejecting_query(scope: Scope) -> str:
    rejected = (
        scope.servers_lines('event="rpc"', 'blame="server"') + f' | json error_type | error_type="{AUTH_REJECTED}"'
    )
    requests = scope.servers_lines('event=~"call|rpc"', 'direction!="request"')
    requests += ' | json sender, source | sender!="server" | source!="replay"'
    enough, longer = f"{count(rejected, scope.recent, 'server')} >= {scope.limit.min_calls}", span(2 * scope.window)
    mostly = (
        f"{count(rejected, window, 'server')} / {count(requests, window, 'server')} > {_MOST_REJECTED}"
        for window in (scope.recent, longer)
    )
    accepted, within = (
        f'{requests} | json error_type | error_type!="{AUTH_REJECTED}"',
        (scope.window / 10, scope.window),
    )
    return all_of(
        enough, first_of(all_of(*mostly), runs(rejected, accepted, scope.limit.min_calls, 0, within, "server"))
    )


def _cause(failures: Callable[[Scope], str], by: str, or_within: float = 0) -> Detail:
    def leading(scope: Scope) -> str:
        def within(seconds: float) -> str:
            return f"topk by ({by}) (1, {count(failures(scope) + WITH_CAUSE, span(seconds), f'{by}, cause')})"

        return f"({within(scope.window)} or on ({by}) {within(or_within)})" if or_within else within(scope.window)

    return Detail("cause", leading, "{{ with .Labels.cause }} Leading cause: {{ . }}.{{ end }}")


def _usual(traffic: Callable[[Scope], _Traffic]) -> Detail:
    sentence = " In the day before, {{ humanizePercentage .Value }} failed."
    return Detail("usual", lambda scope: traffic(scope).usual_rate(), sentence)


_SHARE = "{{ humanizePercentage .Value }}"
_LIMIT = "The limit is {{ $labels.limit }}."
_LINK = {"error_limit": "{{ $labels.above }}"}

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
    summary=f"{_SHARE} of its latest calls failed for the server's reasons. {_LIMIT}",
    expression=_failing_tools_query,
    test=_failing_tools,
    link=_LINK,
    setting="alert_error_rate",
    details=(_cause(lambda scope: _calls(scope).server_failed, BY_TOOL, RUN_WITHIN), _usual(_calls)),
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
    summary=f"{_SHARE} of the calls to its less used tools failed in WINDOW. {_LIMIT}",
    expression=_failing_across_tools_query,
    test=_failing_across_tools,
    ending="Its less used tools are within the limit over WINDOW, or have enough calls to be judged alone.",
    can_wait=True,
    link=_LINK,
    setting="alert_error_rate",
    details=(
        _cause(lambda scope: _calls(scope).server_failed, "server"),
        _usual(lambda scope: _calls(scope, "server")),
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
    summary=f"{_SHARE} of calls failed in WINDOW, by the callers' mistakes.",
    expression=_misused_tools_query,
    test=_misused_tools,
    setting="alert_error_rate",
    link={"error_limit": str(NEARLY_ALL)},
    details=(_cause(lambda scope: _calls(scope).failed, BY_TOOL),),
)
READ_ERRORS = Rule(
    id="mcp-read-errors",
    title="Resources or prompts are failing",
    by=_BY_METHOD,
    when="`resources/read` or `prompts/get` fails more than `alert_error_rate` allows, or nearly always.",
    steps=(
        "Open the message's link, and read the failed requests' errors.",
        "For `not_found`, check that what the server lists still exists. Otherwise look at where it reads from.",
    ),
    summary=f"{_SHARE} of requests failed in WINDOW. {_LIMIT}",
    expression=_failing_reads_query,
    test=_failing_reads,
    dashboard="mcp-requests",
    link=_LINK,
    setting="alert_error_rate",
    details=(_cause(lambda scope: _reads(scope).failed, _BY_METHOD), _usual(_reads)),
)
AUTH_REJECTIONS = Rule(
    id="mcp-auth-rejected",
    title="Requests are being turned away",
    by="server",
    when="the server's authentication rejected `alert_min_calls` requests in a row, or as many and over half of all.",
    steps=(
        "If no client gets in, check the server's keys, its identity provider and its clock.",
        "If others do, one client is retrying with a token that has expired, or a stranger is trying the address. "
        "The server's access log says who.",
    ),
    summary=f"Requests answered with 401 or 403 in WINDOW: {WHOLE}.",
    expression=_rejecting_query,
    test=_rejecting,
    ending="Few requests, or none, were turned away in WINDOW.",
    dashboard="mcp-requests",
    link={"error_limit": str(_MOST_REJECTED)},
    setting="alert_error_rate",
)
