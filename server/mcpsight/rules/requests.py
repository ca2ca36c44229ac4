"""The rules about requests that are no tool calls: reads that fail, and those that a server's auth turns away."""

from collections.abc import Iterator
from functools import partial
from typing import TypeGuard

from mcpsight.events import AUTH_REJECTED, Event, RpcEvent
from mcpsight.model.calls import Call, request_of
from mcpsight.rules.failures import users_of
from mcpsight.rules.figures import CallCounts, ServerFigures
from mcpsight.rules.limits import limit_for
from mcpsight.rules.rates import breaks, is_nearly_all, is_over, mostly_mistakes, over_limit, say_recovered
from mcpsight.rules.rule import BY_SERVER, Breach, Rule
from mcpsight.settings import Settings
from mcpsight.wording import counted, period

# Each login begins with one rejected request, so the usual limit would be too low.
_MOST_REJECTED = 0.5


def is_rejection(event: Event) -> TypeGuard[RpcEvent]:
    return isinstance(event, RpcEvent) and event.error_type == AUTH_REJECTED


def counted_rejection(time: float, event: RpcEvent) -> Call | None:
    """None for a request that had no credentials and called no tool. Idle connectors send those all day."""
    return None if event.anonymous and event.method != "tools/call" else request_of(time, event)


def _failing_reads(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for method, figures in server.methods.items():
        recent, limit = figures.recent.counts, limit_for(settings, "alert_error_rate", server.name, None)
        if is_over(recent.failed, recent.calls, limit):
            usual = figures.past.usual()
            if breaks(recent.server_failed, recent.calls, usual, limit):
                failures = [call for call in figures.recent.failures() if call.blame == "server"]
                breach = over_limit(method, failures, recent, usual, limit, "requests")
            elif is_nearly_all(recent.failed, recent.calls, limit):
                breach = mostly_mistakes(method, figures, "requests")
            else:
                continue
            yield breach._replace(users_seen=partial(users_of, figures))


def _reads_recovered(server: ServerFigures, method: str | None, settings: Settings) -> str | None:
    recent = figures.recent.counts if (figures := server.methods.get(method or "")) else CallCounts()
    limit = limit_for(settings, "alert_error_rate", server.name, None)
    return say_recovered(recent.server_failed, recent.calls, limit, settings.alert_window, "request")


def _rejecting(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    rejected, last_accepted, accepted = server.admissions
    if not rejected or len(rejected) < (fewest := settings.for_tool(server.name, None).alert_min_calls):
        return
    requests, in_a_row = len(rejected) + accepted(), sum(call.time > last_accepted for call in rejected)
    if in_a_row >= fewest or len(rejected) / requests > _MOST_REJECTED:
        summary = f"{len(rejected):,} of {requests:,} requests were turned away with 401 or 403."
        if last_accepted <= rejected[0].time:
            summary += " None has been let in since the first of them."
        elif in_a_row < fewest:
            summary += " Others were let in meanwhile, so this may be one client's expired token."
        yield Breach(None, summary, len(rejected), cause="denied", calls=rejected)


def _admitting(server: ServerFigures, _: str | None, settings: Settings) -> str | None:
    rejected, accepted = len(server.admissions.rejected), server.admissions.accepted()
    lately = f"In the last {period(settings.alert_window)}"
    if not accepted:
        return None
    return f"{lately}, it let in {counted(accepted, 'request')} and turned away {rejected:,}."


READ_ERRORS = Rule(
    id="mcp-read-errors",
    title="Resources or prompts are failing",
    labels=("server", "method"),
    when="`resources/read` or `prompts/get` fails more than `alert_error_rate` allows, or nearly always.",
    steps=("For `not_found`, check that what the server lists still exists. Otherwise check where it reads from.",),
    unit="share",
    test=_failing_reads,
    ending=_reads_recovered,
)
AUTH_REJECTIONS = Rule(
    id="mcp-auth-rejected",
    title="Requests are being turned away",
    labels=BY_SERVER,
    when="authentication rejected `alert_min_calls` requests in a row, or as many and over half of all.",
    steps=(
        "If no client gets in, check the server's keys, its identity provider and its clock.",
        "If others do, one client has an expired token, or is a stranger. The server's access log says who.",
    ),
    test=_rejecting,
    ending=_admitting,
)
