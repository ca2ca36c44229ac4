"""What one side holds for each tool."""

from collections import Counter
from collections.abc import Collection, Sequence

import msgspec

from mcpsight.events import ToolEntry
from mcpsight.query import events, sql
from mcpsight.query.compare.sides import Side

BUCKETS_PER_DOUBLING = 16
Tool = tuple[str, str]
Histogram = dict[int, int]
Example = Sequence[str | None]
"""A call's chain id and span id."""

SERVER_AND_TOOL = "server, coalesce(tool_label, tool_name, '_other') AS tool"
# A call that an agent repeats within one chain says nothing new about the release.
_ATTEMPT = "hash(chain_id, coalesce(args_hash, span_id, request_id))"
# A failure is often quick and small, which would hide that the work has become slow.
TIME = "CASE WHEN NOT is_error AND NOT waited THEN duration_ms END"
SIZE = "CASE WHEN outcome = 'ok' THEN content_length END"
_EXAMPLE = "[chain_id, span_id]"


def bucket_of(value: str) -> str:
    return f"round(log2({value} + 0.001) * {BUCKETS_PER_DOUBLING})::INTEGER"


# A chain that lies in two parts of the index counts in both, which is too rare to sway a test.
_SUMS = f"""
    count(*) AS calls, count(*) FILTER (is_error) AS errors,
    count(DISTINCT {_ATTEMPT}) AS attempts, count(DISTINCT hash(chain_id)) AS chains,
    list({TIME}) AS times, count({TIME}) AS timed, sum({bucket_of(TIME)})::BIGINT AS time_buckets,
    list({SIZE}) AS sizes, count({SIZE}) AS sized, sum({bucket_of(SIZE)})::BIGINT AS size_buckets,
    max({TIME}) AS slowest, arg_max({_EXAMPLE}, {TIME}) AS slowest_call,
    max({SIZE}) AS largest, arg_max({_EXAMPLE}, {SIZE}) AS largest_call,
    count(*) FILTER (empty) AS empty, count(DISTINCT {_ATTEMPT}) FILTER (empty) AS empty_attempts,
    arg_max({_EXAMPLE}, time) FILTER (empty) AS empty_call,
    max(time) AS last, arg_max(session_id, time) AS last_session
"""
_ERROR_SUMS = f"""
    error_group, coalesce(error_type, outcome) AS kind, cause, blame, count(*) AS calls, list({_ATTEMPT}) AS attempts,
    max(time) AS last, arg_max(error_message, time) AS message, arg_max({_EXAMPLE}, time) AS example,
    arg_max(tool_name, time) AS called
"""


class Figures(msgspec.Struct):
    calls: int = 0
    errors: int = 0
    causes: dict[str, int] = {}
    p50_ms: float | None = None
    p95_ms: float | None = None
    median_reply_bytes: float | None = None
    empty: int = 0


class ErrorGroup(msgspec.Struct):
    error_group: str | None
    error_type: str
    cause: str
    blame: str
    """The caller's if any of its calls was, since an error that keeps coming is blamed on the server."""
    count: int
    attempts: int
    """Without an agent's repeats."""
    error_message: str | None
    called: str | None
    """The tool that was asked for, which the server may not have."""
    chain_id: str | None
    span_id: str | None


class Sample(msgspec.Struct):
    figures: Figures = msgspec.field(default_factory=Figures)
    attempts: int = 0
    chains: int = 0
    empty_attempts: int = 0
    slowest_call: Example | None = None
    largest_call: Example | None = None
    empty_call: Example | None = None
    typical_ms: float | None = None
    typical_bytes: float | None = None
    """These two are geometric means, which move with every value and which no outlier drags far."""
    errors: list[ErrorGroup] = []
    times: Histogram = {}
    sizes: Histogram = {}
    """These two are empty until `add_histograms`."""


def samples_of(side: Side) -> dict[Tool, Sample]:
    ask, samples = side.recordings.tuples, {}
    for server, tool, calls, errors, times, size, empty, *rest in ask(f"""
        SELECT {SERVER_AND_TOOL}, sum(calls), sum(errors), {sql.quantiles("times", [0.5, 0.95])},
            {sql.quantiles("sizes", 0.5)},
            sum(empty), sum(attempts), sum(chains), sum(empty_attempts), arg_max(slowest_call, slowest),
            arg_max(largest_call, largest), arg_max(empty_call, last),
            pow(2, sum(time_buckets) / sum(timed) / {BUCKETS_PER_DOUBLING}),
            pow(2, sum(size_buckets) / sum(sized) / {BUCKETS_PER_DOUBLING})
        FROM {side.sums(_SUMS)} GROUP BY server, tool
    """):
        p50, p95 = (round(each, 3) for each in times) if times else (None, None)
        samples[server, tool] = Sample(Figures(calls, errors, {}, p50, p95, size, empty), *rest)
    for server, tool, *group, example in ask(f"""
        SELECT {SERVER_AND_TOOL}, error_group, kind, cause,
            min(blame), sum(calls) AS count,
            list_unique(flatten(list(attempts))), arg_max(message, last), arg_max(called, last), arg_max(example, last)
        FROM {side.sums(_ERROR_SUMS, "is_error")} GROUP BY ALL ORDER BY count DESC, error_group, kind
    """):
        samples.setdefault((server, tool), Sample()).errors.append(ErrorGroup(*group, *example))
    for sample in samples.values():
        sample.figures.causes = _causes_of(sample.errors)
    return samples


def all_together(tools: Collection[Sample]) -> Sample:
    """A server's calls and failures. Times and sizes of different tools are not comparable, and are left out."""
    errors = sorted((group for tool in tools for group in tool.errors), key=lambda group: -group.count)
    return Sample(
        Figures(sum(tool.figures.calls for tool in tools), sum(each.count for each in errors), _causes_of(errors)),
        attempts=sum(tool.attempts for tool in tools),
        errors=errors,
    )


def only_in(sample: Sample, other: Sample) -> list[ErrorGroup]:
    return [group for group in sample.errors if not any(_may_be_one(group, each) for each in other.errors)]


def _may_be_one(one: ErrorGroup, other: ErrorGroup) -> bool:
    """Groups of different lengths were made by different versions of mcpsight, and 0.1 made none."""
    if one.error_group and other.error_group and len(one.error_group) == len(other.error_group):
        return one.error_group == other.error_group
    return one.error_type == other.error_type


def _causes_of(errors: list[ErrorGroup]) -> dict[str, int]:
    causes = Counter[str]()
    for each in errors:
        causes[each.cause] += each.count
    return dict(causes.most_common())


def add_histograms(side: Side, samples: dict[Tool, Sample], tools: Collection[Tool]) -> None:
    """They cost more than all the rest, and only a tool that looks worse needs them."""
    if not tools:
        return
    servers, names = (sql.texts(set(some)) for some in zip(*tools, strict=True))
    for server, tool, times, sizes in side.recordings.tuples(f"""
        SELECT server, tool, histogram({bucket_of("took")}), histogram({bucket_of("size")}) FROM (
            SELECT {SERVER_AND_TOOL}, unnest(times) AS took, unnest(sizes) AS size FROM {side.sums(_SUMS)}
            WHERE server IN {servers} AND tool IN {names}
        ) GROUP BY ALL
    """):
        sample = samples.setdefault((server, tool), Sample())
        sample.times, sample.sizes = times or {}, sizes or {}


def definitions_of(side: Side) -> dict[str, dict[str, ToolEntry]]:
    """By server, the tool list at the side's last call: that session's list, or else the latest."""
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
