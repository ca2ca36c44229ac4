"""The figures of `mcpsight report`: what is wrong, how long calls take, and what tools cost the model."""

from collections import defaultdict
from typing import Any

import msgspec

from mcpsight.events import DiagnosisEvent, FindingEvent, ToolsEvent
from mcpsight.query.database import Database, Row, in_order

BYTES_PER_TOKEN = 4
NEARBY_SECONDS = 30
"""A finding about the session, such as a changed tool list, belongs to a chain of that session this near to it."""
_SAMPLES = 3
_OUTLIER = 10

_TOTALS = """
SELECT
    (SELECT count(*) FROM calls) AS calls,
    (SELECT count(*) FROM calls WHERE is_error) AS errors,
    (SELECT coalesce(sum(open), 0) FROM (
        -- An end counts even where it falls outside the time asked for.
        SELECT least(count_if(direction = 'request' AND wanted), 2 * count_if(direction = 'request') - count(*)) AS open
        FROM lines WHERE readable AND event = 'call' GROUP BY call_key HAVING open > 0
    )) AS unended,
    (SELECT count(*) FROM lines WHERE NOT readable) AS skipped_lines,
    (SELECT coalesce(sum(dropped), 0) FROM events WHERE event = 'gap') AS dropped_events,
    (SELECT stamp(min(time)) FROM events) AS first,
    (SELECT stamp(max(time)) FROM events) AS last
"""
# Percentiles interpolate, as Loki's do.
_TOOLS = """
SELECT * EXCLUDE (p), round(p[1], 3) AS p50_ms, round(p[2], 3) AS p95_ms, round(p[3], 3) AS p99_ms FROM (
    SELECT server, tool_name, count(*) AS calls, count_if(is_error) AS errors,
        round(avg(duration_ms), 3) AS mean_ms, quantile_cont(duration_ms, [0.50, 0.95, 0.99]) AS p,
        max(duration_ms) AS max_ms, arg_max(chain_id, duration_ms) AS slowest_chain_id,
        coalesce(sum(content_length), 0) AS reply_bytes, max(content_length) AS max_reply_bytes,
        arg_max(chain_id, content_length) AS largest_chain_id
    FROM calls GROUP BY ALL
) ORDER BY errors DESC, calls DESC, server, tool_name
"""
_GROUP = f"""count(*) AS count, stamp(min(time)) AS first, stamp(max(time)) AS last,
    arg_max(json, time, {_SAMPLES}) AS samples"""
_FAILURES = f"""
SELECT server, tool_name, coalesce(error_type, outcome, 'tool_error') AS error_type, {_GROUP}
FROM calls WHERE is_error GROUP BY ALL ORDER BY count DESC, first, server, tool_name
"""
_FINDINGS = f"""
SELECT anomaly, severity, server, tool_name, rule, {_GROUP}
FROM events WHERE event = 'anomaly' GROUP BY anomaly, severity, server, tool_name, rule
ORDER BY list_position(['critical', 'warning', 'info'], severity), last DESC, anomaly, server, tool_name
"""
# A session may have listed its tools before the time asked for. A list's parts share one time.
_LATEST_LISTS = """
SELECT json FROM lines
WHERE readable AND event = 'tools' AND coalesce(time < $until, true)
    AND server IN (SELECT server FROM events)
QUALIFY time = max(time) OVER (PARTITION BY server)
"""
_NEAREST_CHAINS = f"""
SELECT place, arg_min(chain_id, away) AS chain_id FROM (
    SELECT place, chain_id, greatest(epoch(min(time)) - moment, moment - epoch(max(time))) AS away
    FROM (
        SELECT unnest(range(len($sessions))) AS place, unnest($sessions) AS session_id,
            epoch(try_cast(unnest($moments) AS TIMESTAMPTZ)) AS moment
    )
    JOIN lines ON session_key = hash(session_id) AND event = 'call' GROUP BY place, chain_id, moment
) WHERE away <= {NEARBY_SECONDS} GROUP BY place
"""
_OF_FAILURE = ("timestamp", "chain_id", "step", "error_message", "invalid_fields", "nearest_tool")
_OF_FINDING = ("timestamp", "session_id", "chain_id", "step", "summary", "error_message", "changes")


def totals(database: Database) -> Row:
    return database.rows(_TOTALS)[0]


def report(database: Database) -> Row:
    tools = database.rows(_TOOLS)
    calls = {(row["server"], row["tool_name"]): row["calls"] for row in tools}
    context = _context(database, tools)
    for row in tools:
        row["has_outlier"] = bool(row["max_ms"] and row["max_ms"] >= _OUTLIER * row["p50_ms"])
    groups = {"findings": findings(database), "failures": _failures(database)}
    for group in (group for some in groups.values() for group in some):
        of_tool = calls.get((group["server"], group["tool_name"]))
        group["rate"] = group["count"] / of_tool if of_tool and (group["tool_name"] or "error_type" in group) else None
    return totals(database) | groups | {"tools": tools, "context": context}


def _picked(event: object, names: tuple[str, ...]) -> Row:
    return {name: msgspec.to_builtins(getattr(event, name, None)) for name in names}


def _failures(database: Database) -> list[Row]:
    return [
        group | {"samples": [_picked(event, _OF_FAILURE) for _, event in reversed(in_order(group["samples"]))]}
        for group in database.rows(_FAILURES)
    ]


def findings(database: Database) -> list[Row]:
    """Grouped, the worst first."""
    diagnoses: defaultdict[Any, list[DiagnosisEvent]] = defaultdict(list)
    for _, event in in_order(row["json"] for row in database.rows("SELECT json FROM lines WHERE event = 'diagnosis'")):
        if isinstance(event, DiagnosisEvent):
            diagnoses[event.session_id, event.span_id].append(event)

    def sample(finding: FindingEvent) -> Row:
        return described(finding, diagnoses[finding.session_id, finding.span_id])

    groups = database.rows(_FINDINGS)
    for group in groups:
        newest_first = reversed(in_order(group["samples"]))
        group["samples"] = [sample(event) for _, event in newest_first if isinstance(event, FindingEvent)]
    loose = [each for group in groups for each in group["samples"] if each["session_id"] and not each["chain_id"]]
    if loose:
        sessions, moments = ([each[name] for each in loose] for name in ("session_id", "timestamp"))
        for row in database.rows(_NEAREST_CHAINS, sessions=sessions, moments=moments):
            loose[row["place"]]["chain_id"] = row["chain_id"]
    return groups


def described(finding: FindingEvent, diagnoses: list[DiagnosisEvent]) -> Row:
    guess = next((each for each in reversed(diagnoses) if each.explains(finding)), None)
    return _picked(finding, _OF_FINDING) | {"diagnosis": guess and _picked(guess, ("summary", "model"))}


def definition_sizes(database: Database) -> dict[tuple[str, str], int]:
    """By server and tool, from each server's latest list."""
    lists = in_order(row["json"] for row in database.rows(_LATEST_LISTS, until=database.selection.until))
    return {
        (event.server, tool.name): tool.size
        for _, event in lists
        if isinstance(event, ToolsEvent)
        for tool in event.tools
        if database.selection.tool in (None, tool.name)
    }


def _context(database: Database, tools: list[Row]) -> list[Row]:
    """Takes the reply sizes out of `tools`. A tool that is listed and was never called has a row too."""
    sizes = definition_sizes(database)
    unused = {"calls": 0, "reply_bytes": 0, "max_reply_bytes": None, "largest_chain_id": None}
    replies = {
        (row["server"], row["tool_name"]): {"calls": row["calls"]} | {name: row.pop(name) for name in list(unused)[1:]}
        for row in tools
    }
    rows = []
    for server, tool in {**replies, **sizes}:
        size, reply = sizes.get((server, tool)), replies.get((server, tool), unused)
        estimates = {
            "estimated_definition_tokens": size and _tokens(size),
            "estimated_reply_tokens": _tokens(reply["reply_bytes"]),
        }
        rows.append({"server": server, "tool_name": tool, "definition_bytes": size} | reply | estimates)
    return sorted(rows, key=lambda row: -row["reply_bytes"] - (row["definition_bytes"] or 0))


def _tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)
