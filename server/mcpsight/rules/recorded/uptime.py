"""Plays the events that bear on whether a server was up, without the many that only repeat the one before."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from mcpsight.events import AUTH_REJECTED, HeartbeatEvent
from mcpsight.log.files import ReadError
from mcpsight.log.lines import read_line
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.query.tables import TOOL, summed
from mcpsight.rules.alert import Downtime
from mcpsight.rules.availability import GIVEN_UP_AFTER_MS, NO_ANSWER, REMEMBERED, SHELL_CANNOT_RUN, is_named_as_expected
from mcpsight.rules.evaluator import Evaluator, State
from mcpsight.rules.figures import DAY
from mcpsight.rules.liveness import LATE_BY, STDIO
from mcpsight.rules.recorded.reading import between
from mcpsight.rules.streaks import LISTING, TOOL_CALL, WAYS_IN
from mcpsight.settings import Settings

_OF_A_CALL = (
    "started time start_is_inferred method server outcome is_error tool_name tool_label duration_ms cause blame"
)
_AS_JSON = ", ".join(f'"{name}" := "{name}"' for name in [*_OF_A_CALL.split(), "user", "tenant"])
_IS_LIVE = "(line ->> 'history') IS DISTINCT FROM 'true' AND (line ->> 'source') IS DISTINCT FROM 'replay'"
# The rows are: the first heartbeat of each unbroken stretch, with the time of its last; requests that failed with no
# answer of their kind soon after; tool lists that became empty or filled again; and, between any two of those, the
# first and the last answer of each kind.
_TURNS = summed(f"""
    WITH beats AS (
        SELECT server, time, line, line ->> 'tap' AS tap, line ->> 'instance' AS instance,
            concat(line ->> 'phase', line ->> 'history') AS phase,
            coalesce(try_cast(line ->> 'interval_s' AS DOUBLE), 0) + {LATE_BY} AS patience
        FROM {{events}} WHERE event = 'heartbeat' AND (line ->> 'tap') <> '{STDIO}'
    ), breaks AS (
        SELECT *, (time - lag(time) OVER own > patience OR phase <> lag(phase) OVER own) IS NOT false AS is_break
        FROM beats WINDOW own AS (PARTITION BY server, tap, instance ORDER BY time)
    ), stretches AS (
        SELECT server, tap, min(time) AS first, max(time) AS last, arg_min(line, time) AS line, max(patience) AS wait
        FROM (SELECT *, sum(is_break::INT) OVER (PARTITION BY server, tap, instance ORDER BY time) AS n FROM breaks)
        GROUP BY server, tap, instance, n
    ), handshakes AS (
        SELECT server, session_id, time, line, line ->> 'method' AS method, (line ->> 'outcome') = 'ok' AS is_ok
        FROM {{events}}
        WHERE event = 'rpc' AND (line ->> 'method') IN {WAYS_IN} AND (line ->> 'sender') = 'client' AND {_IS_LIVE}
        AND (line ->> 'error_type') IS DISTINCT FROM '{AUTH_REJECTED}'
    ), answers AS (
        SELECT server, time, '{TOOL_CALL}' AS method, NOT is_error AS is_success FROM {{calls}}
        WHERE outcome NOT IN {NO_ANSWER} AND NOT history
        UNION ALL SELECT server, time, method, false FROM handshakes WHERE is_ok
    ), failures AS (
        SELECT server, time, '{TOOL_CALL}' AS step, 'call' AS kind,
            to_json(struct_pack({_AS_JSON}))::VARCHAR AS line FROM {{calls}}
        WHERE outcome IN {NO_ANSWER} AND (is_error OR duration_ms >= {GIVEN_UP_AFTER_MS}) AND NOT history
        AND server IN (SELECT server FROM stretches WHERE tap = 'proxy')
        UNION ALL SELECT server, time, '{LISTING}', 'event', line FROM handshakes WHERE NOT is_ok
        UNION ALL SELECT server, time, if(anomaly = 'hung_call', '{TOOL_CALL}', '{LISTING}'), 'event', line
        FROM {{events}} WHERE anomaly = 'hung_request'
            OR (anomaly = 'crash' AND (
                try_cast(line ->> 'exit_code' AS INT) IN {SHELL_CANNOT_RUN}
                OR session_id IN (SELECT session_id FROM handshakes WHERE NOT is_ok)
            ))
            OR (anomaly = 'hung_call' AND server IN (SELECT server FROM stretches))
    ), lasting AS (
        SELECT failures.server, failures.time, kind, line FROM failures ASOF LEFT JOIN answers AS later
            ON failures.server = later.server AND step = later.method AND failures.time <= later.time
        WHERE later.time IS NULL OR later.time - failures.time > {LATE_BY}
        UNION ALL SELECT server, time, 'event', line FROM (
            SELECT server, time, line, (line ->> 'tool_count') = '0' AS is_empty FROM {{events}} WHERE event = 'tools'
        ) QUALIFY is_empty IS DISTINCT FROM lag(is_empty) OVER (PARTITION BY server ORDER BY time)
    ), marks AS (
        SELECT server, time FROM lasting UNION SELECT server, last + wait FROM stretches
    ), bounds AS (
        SELECT answers.server, method, is_success, [min(answers.time), max(answers.time)] AS times
        FROM answers ASOF LEFT JOIN marks ON answers.server = marks.server AND answers.time > marks.time
        GROUP BY answers.server, method, is_success, marks.time
    )
    SELECT {TOOL}, time, until, kind, line FROM (SELECT NULL::VARCHAR AS tool_name, NULL::VARCHAR AS tool_label), (
        SELECT server, first AS time, last AS until, 'event' AS kind, line FROM stretches
        UNION ALL SELECT server, time, time, kind, line FROM lasting
        UNION ALL SELECT server, unnest(list_distinct(times)), NULL, if(is_success, 'success', 'answer'), method
        FROM bounds
    )
""")
_ANY_TURN = """
    SELECT 1 FROM {events} WHERE event = 'heartbeat' OR anomaly IN ('hung_request', 'crash')
    OR (event = 'rpc' AND NOT contains(line, '"outcome":"ok"')) OR (event = 'tools' AND (line ->> 'tool_count') = '0')
    LIMIT 1
"""


def load_uptime(
    evaluator: Evaluator,
    recordings: Recordings,
    settings: Settings,
    since: float,
    until: float,
    with_history: bool = False,
) -> set[str]:
    """Plays what happened up to `until`, from long enough before `since` to know which servers are expected.

    Returns the servers whose last heartbeat is imported history, which says nothing about the present.
    """
    of_servers = recordings.narrowed(Selection(server=recordings.selection.server))
    # Whole days, since their rows are kept.
    starts = [max(0, since - reach) // DAY * DAY for reach in (REMEMBERED, 0)]
    assembler, is_history = Assembler(), {}
    for server, at, last, kind, line in _turns(of_servers, settings, starts, until):
        if kind in ("answer", "success"):
            evaluator.window(server).availability.add_answer(at, line, kind == "success")
        elif kind == "call":
            evaluator.window(server).availability.add_call(msgspec.json.decode(line, type=Call))
        elif (entry := read_line(line.encode())) and (seen := assembler.see(*entry)):
            if isinstance(seen, HeartbeatEvent) and (with_history or not seen.history):
                evaluator.add_heartbeat(seen, at, last)
                is_history[server] = seen.history
            elif seen.history:
                continue
            elif isinstance(seen, Finding):
                evaluator.window(server).availability.add_finding(seen)
            elif isinstance(seen, Call):
                evaluator.window(server).availability.add_request(seen, at)
            else:
                evaluator.add_event(at, seen, until, is_new=False)
    return {server for server in is_history if is_history[server]}


def _turns(
    recordings: Recordings, settings: Settings, starts: list[float], until: float
) -> list[tuple[str, float, float, str, str]]:
    named = [server for server in settings.by_server if is_named_as_expected(server, settings)]
    query = f"""
        SELECT server, time, until, kind, line FROM {_TURNS}
        QUALIFY count(until) OVER (PARTITION BY server) > 0 OR server IN {sql.texts(named)}
    """
    if named:
        query += f"""
            UNION ALL SELECT server, time, time, 'event', line FROM {{events}}
            WHERE event = 'session' AND server IN {sql.texts(named)} AND (line ->> 'transport') = 'stdio'
        """
    query += " ORDER BY time, kind"
    for start in starts:
        with suppress(ReadError):  # A damaged day before the selection must not stop its answer.
            period = between(recordings, start, until)
            return period.tuples(query) if named or period.tuples(_ANY_TURN) else []
    return []


def new_evaluator(recordings: Recordings, settings: Settings, began: float, clock: float) -> Evaluator:
    """It knows of no expected server that the selection leaves out."""
    chosen = recordings.selection.server
    by_server = {name: table for name, table in settings.by_server.items() if chosen in (None, name)}
    return Evaluator(msgspec.structs.replace(settings, by_server=by_server), State(began, math.floor(clock)))


def outages(recordings: Recordings, settings: Settings, now: float | None = None) -> list[Downtime]:
    """Those that touch the selection's period, oldest first."""
    since, until = recordings.selection.span
    until = min(until, time.time() if now is None else now)
    first = min((first for first, _ in recordings.stretches()), default=until - REMEMBERED)
    evaluator = new_evaluator(recordings, settings, min(first, until), until)
    unknown = load_uptime(evaluator, recordings, settings, since, until, with_history=True)
    found = (each for each in outages_of(evaluator, since, until) if each.until or each.server not in unknown)
    return sorted(found, key=lambda outage: (outage.since, outage.server))


def outages_of(evaluator: Evaluator, since: float, until: float) -> Iterator[Downtime]:
    for server in evaluator.servers:
        availability = evaluator.window(server).availability
        is_down = availability.outage(until) is not None
        for each in availability.uptime.interruptions:
            end = until if each.until is None else each.until
            if (is_down if each.until is None else each.is_outage) and end > since:
                yield Downtime(server, each.kind, each.summary, each.since, each.until, end - max(each.since, since))
