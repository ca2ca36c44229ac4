from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import Dashboard

from mcpsight.events import AUTH_REJECTED
from mcpsight.model.calls import READS
from mcpsight.stack.logql import any_of, count, fields, stream

from . import alerts, colours, columns, failures, limits, tables
from .board import ALL, BY_SERVER, finish, frame
from .columns import Column
from .panels import bars, tile
from .queries import (
    AUTO,
    ERROR_TEXT,
    SERVER,
    WINDOW,
    count_by_step,
    formatted,
    in_range,
    newest_lines,
    or_else,
    over_time,
)

_PARSED = fields("method", "sender", "source", "is_error", "error_type")
_CHOSEN = " | method=~`${method:regex}`"
_REQUESTS = stream('event="rpc"', SERVER) + _PARSED + _CHOSEN + ' | sender!="server" | source!="replay"'
_READS = f'{_REQUESTS} | method=~{any_of(READS)} | error_type!="{AUTH_REJECTED}"'
_FAILED_READS = _READS + ' | is_error="true"'
_FAILED = failures.real_failures(stream('event="rpc"', SERVER)) + _CHOSEN
_TURNED_AWAY = f'{_FAILED} | error_type="{AUTH_REJECTED}"'


def build() -> Dashboard:
    method = dashboard.CustomVariable("method").label("Method").values(",".join(sorted(READS)))
    method.multi(True).include_all(True).all_value(".*").current(ALL)
    question = "Do resources, prompts or logins fail?"
    page = frame("Requests", question, BY_SERVER, method, limits.WINDOW_BOX, limits.ERROR_LIMIT_BOX)
    away, red = "Requests that the server's authentication answered with 401 or 403", [(1, colours.DOUBTFUL)]
    listed = _FAILED + fields("error_message") + formatted(message=ERROR_TEXT)
    failure_tile, failure_graph = limits.failure_panels(_READS, _FAILED_READS)
    panels = [
        failure_tile.title("Server's failures: resources and prompts"),
        limits.callers_mistakes(_READS, _FAILED_READS),
        limits.leading_cause(_FAILED),
        tile(
            "Reads",
            "Resources and prompts asked for in the time range.",
            "locale",
            in_range(or_else(count(_READS, AUTO))),
            width=3,
        ),
        tile(
            "Turned away now",
            f"{away} in the last $window.",
            "locale",
            in_range(or_else(count(_TURNED_AWAY, WINDOW))),
            levels=red,
        ),
        tile(
            "Turned away",
            f"{away} in the time range.",
            "locale",
            in_range(or_else(count(_TURNED_AWAY, AUTO))),
            width=3,
            levels=red,
        ),
        failure_graph,
        failures.by_cause(_FAILED),
        bars(
            "Requests by method",
            "Everything that clients asked, other than tool calls.",
            over_time(count_by_step(_REQUESTS, "method"), "{{method}}"),
        ),
        tables.events(
            "Failed requests",
            "The newest 200. A client's probe for a feature that the server lacks is no failure.",
            [
                columns.TIME,
                columns.an_id("session_id", "Session"),
                columns.SERVER,
                Column("method", "Method", 170),
                columns.CAUSE,
                columns.BLAME,
                Column("message", "Message"),
            ],
            newest_lines(listed, 200),
        ),
    ]
    return finish(page.annotation(alerts.marks(of_tools=False)), panels)
