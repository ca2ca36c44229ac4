"""What one side holds for each tool."""

from collections import Counter
from collections.abc import Collection

import msgspec

from mcpsight.events import ToolEntry
from mcpsight.query import events, sql
from mcpsight.query.compare.sides import Side

BUCKETS_PER_DOUBLING = 16
Tool = tuple[str, str]
Histogram = dict[int, int]

_TOOL = "server, coalesce(tool_label, tool_name, '_other') AS tool"
# A call that an agent repeats within one chain says nothing new about the release.
_ATTEMPT = "hash(chain_id, coalesce(args_hash, span_id, request_id))"
# A failure is often quick and small, which would hide that the work has become slow.
_TIME = "CASE WHEN NOT is_error AND NOT waited THEN duration_ms END"
_SIZE = "CASE WHEN outcome = 'ok' THEN content_length END"


def _bucket(value: str) -> str:
    return f"round(log2({value} + 0.001) * {BUCKETS_PER_DOUBLING})::INTEGER"


# A chain that lies in two parts of the index counts in both, which is too rare to sway a test.
_SUMS = f"""
    count(*) AS calls, count(*) FILTER (is_error) AS errors,
    count(DISTINCT {_ATTEMPT}) AS attempts, count(DISTINCT hash(chain_id)) AS chains,
    list({_TIME}) AS times, count({_TIME}) AS timed, sum({_bucket(_TIME)})::BIGINT AS time_buckets,
    list({_SIZE}) AS sizes, count({_SIZE}) AS sized, sum({_bucket(_SIZE)})::BIGINT AS size_buckets,
    max({_TIME}) AS slowest, arg_max(chain_id, {_TIME}) AS slowest_chain_id,
    max({_SIZE}) AS largest, arg_max(chain_id, {_SIZE}) AS largest_chain_id,
    max(time) AS last, arg_max(session_id, time) AS last_session
"""
_ERROR_SUMS = f"""
    error_group, coalesce(error_type, outcome) AS kind, cause, blame, count(*) AS calls, list({_ATTEMPT}) AS attempts,
    max(time) AS last, arg_max(error_message, time) AS message, arg_max(chain_id, time) AS chain
"""


class Figures(msgspec.Struct):
    calls: int = 0
    errors: int = 0
    causes: dict[str, int] = {}
    p50_ms: float | None = None
    p95_ms: float | None = None
    median_reply_bytes: float | None = None


class ErrorGroup(msgspec.Struct):
    error_group: str | None
    error_type: str
    cause: str
    blame: str
    count: int
    attempts: int
    """Without an agent's repeats."""
    error_message: str | None
    chain_id: str | None


class Sample(msgspec.Struct):
    figures: Figures = msgspec.field(default_factory=Figures)
    attempts: int = 0
    chains: int = 0
    slowest_chain_id: str | None = None
    largest_chain_id: str | None = None
    typical_ms: float | None = None
    typical_bytes: float | None = None
    """These two are geometric means, which move with every value and which no outlier drags far."""
    errors: list[ErrorGroup] = []
    times: Histogram = {}
    sizes: Histogram = {}
    """These two are empty until `add_histograms`."""


def samples_of(side: Side) -> dict[Tool, Sample]:
    ask, samples = side.recordings.tuples, {}
    for server, tool, calls, errors, times, size, *rest in ask(f"""
        SELECT {_TOOL}, sum(calls), sum(errors), {sql.quantiles("times", [0.5, 0.95])}, {sql.quantiles("sizes", 0.5)},
            sum(attempts), sum(chains), arg_max(slowest_chain_id, slowest), arg_max(largest_chain_id, largest),
            pow(2, sum(time_buckets) / sum(timed) / {BUCKETS_PER_DOUBLING}),
            pow(2, sum(size_buckets) / sum(sized) / {BUCKETS_PER_DOUBLING})
        FROM {side.sums(_SUMS)} GROUP BY server, tool
    """):
        p50, p95 = (round(each, 3) for each in times) if times else (None, None)
        samples[server, tool] = Sample(Figures(calls, errors, {}, p50, p95, size), *rest)
    for server, tool, *group in ask(f"""
        SELECT {_TOOL}, error_group, kind, cause, blame, sum(calls) AS count, list_unique(flatten(list(attempts))),
            arg_max(message, last), arg_max(chain, last)
        FROM {side.sums(_ERROR_SUMS, "is_error")} GROUP BY ALL ORDER BY count DESC, error_group, kind
    """):
        samples.setdefault((server, tool), Sample()).errors.append(ErrorGroup(*group))
    for sample in samples.values():
        causes = Counter[str]()
        for each in sample.errors:
            causes[each.cause] += each.count
        sample.figures.causes = dict(causes.most_common())
    return samples


def add_histograms(side: Side, samples: dict[Tool, Sample], tools: Collection[Tool]) -> None:
    """They cost more than all the rest, and only a tool that looks worse needs them."""
    if not tools:
        return
    servers, names = (sql.texts(set(some)) for some in zip(*tools, strict=True))
    for server, tool, times, sizes in side.recordings.tuples(f"""
        SELECT server, tool, histogram({_bucket("took")}), histogram({_bucket("size")}) FROM (
            SELECT {_TOOL}, unnest(times) AS took, unnest(sizes) AS size FROM {side.sums(_SUMS)}
            WHERE server IN {servers} AND tool IN {names}
        ) GROUP BY ALL
    """):
        sample = samples.setdefault((server, tool), Sample())
        sample.times, sample.sizes = times or {}, sizes or {}


def definitions_of(side: Side) -> dict[str, dict[str, ToolEntry]]:
    """By server, the list that was in force at the side's last call: its session's own, or else the latest."""
    in_force = side.recordings.tuples(f"""
        SELECT server, coalesce(max(time) FILTER (session_id = session), max(time)) FROM {{every_event}} JOIN (
            SELECT server, max(last) AS until, arg_max(last_session, last) AS session
            FROM {side.sums(_SUMS)} GROUP BY server
        ) USING (server) WHERE event = 'tools' AND time <= until GROUP BY server
    """)
    found: dict[str, dict[str, ToolEntry]] = {}
    for event in events.tool_lists(side.recordings, in_force):
        found.setdefault(event.server, {}).update({tool.name: tool for tool in event.tools})
    return found
