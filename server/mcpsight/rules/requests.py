"""The rules about requests that are no tool calls: reads that fail, and those that a server's auth turns away."""

from collections.abc import Iterator

from mcpsight.events import AUTH_REJECTED
from mcpsight.model.calls import READS
from mcpsight.rules.figures import ServerFigures
from mcpsight.rules.judging import runs, usual_series
from mcpsight.rules.logql import (
    all_of,
    any_of,
    count,
    first_of,
    number,
    span,
    unless,
)
from mcpsight.rules.rates import (
    DOUBT,
    LINK,
    SHARE,
    THE_LIMIT,
    Traffic,
    breaks,
    cause_detail,
    nearly_all_fail,
    nearly_all_from,
    say_mistakes,
    say_over_limit,
    usual_detail,
)
from mcpsight.rules.rule import WHOLE, Breach, Rule
from mcpsight.rules.scopes import Scope, limit_for
from mcpsight.settings import Settings

# Each login begins with one rejected request, so the usual limit would be too low.
_MOST_REJECTED = 0.5
_BY_METHOD = "server, method"


def _failing_reads(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for method, figures in server.methods.items():
        limit = limit_for(settings, "alert_error_rate", server.name, None)
        if breaks(figures.recent, figures.usual, limit):
            yield Breach(method, say_over_limit(figures.recent, figures.usual, limit, "requests"))
        elif nearly_all_fail(figures.recent, limit):
            yield Breach(method, say_mistakes(figures, "requests"))


def _rejecting(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    if rejected := server.admissions.rejected:
        fewest, requests = settings.for_tool(server.name, None).alert_min_calls, rejected + server.admissions.accepted
        if server.admissions.rejected_running >= fewest or (
            rejected >= fewest and rejected / requests > _MOST_REJECTED
        ):
            yield Breach(None, f"{rejected:,} of {requests:,} requests were turned away with 401 or 403.")


def _reads(scope: Scope) -> Traffic:
    reads = f' | json method, error_type | method=~{any_of(READS)} | error_type!="{AUTH_REJECTED}"'
    blames = ((), ('blame!=""',), ('blame="server"',))
    ended, failed, server_failed = (scope.servers_lines('event="rpc"', *blame) + reads for blame in blames)
    return Traffic(ended, failed, server_failed, _BY_METHOD)


def _failing_reads_query(scope: Scope) -> str:
    reads, longer = _reads(scope), span(2 * scope.window)
    failed, ended = (count(lines, scope.recent, reads.by) for lines in (reads.failed, reads.ended))
    # A plainer test than that of tools, to keep the query short: over two windows, not back from the last request.
    over = all_of(*(f"{reads.rate(window)} > {number(scope.limit.above)}" for window in (scope.recent, longer)))
    if not scope.limit.is_chosen:
        found = count(reads.server_failed, scope.recent, reads.by)
        over = unless(over, usual_series(found, f"{reads.usual_rate(DOUBT)} * {ended}"))
    nearly_all = f"{failed} / {ended} >= {number(nearly_all_from(scope.limit))}"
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


READ_ERRORS = Rule(
    id="mcp-read-errors",
    title="Resources or prompts are failing",
    by=_BY_METHOD,
    when="`resources/read` or `prompts/get` fails more than `alert_error_rate` allows, or nearly always.",
    steps=(
        "Open the message's link, and read the failed requests' errors.",
        "For `not_found`, check that what the server lists still exists. Otherwise look at where it reads from.",
    ),
    summary=f"{SHARE} of requests failed in WINDOW. {THE_LIMIT}",
    expression=_failing_reads_query,
    test=_failing_reads,
    dashboard="mcp-requests",
    link=LINK,
    setting="alert_error_rate",
    details=(cause_detail(lambda scope: _reads(scope).failed, _BY_METHOD), usual_detail(_reads)),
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
