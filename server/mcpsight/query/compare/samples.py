"""What one side holds for each tool."""

from collections import Counter

import msgspec

from mcpsight.events import ToolEntry, ToolsEvent
from mcpsight.query import sql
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
    errors: list[ErrorGroup] = []
    times: Histogram = {}
    sizes: Histogram = {}


def samples_of(side: Side) -> dict[Tool, Sample]:
    ask, samples = side.recordings.tuples, {}
    for server, tool, calls, errors, times, size, *rest in ask(f"""
        SELECT {_TOOL}, count(*), count(*) FILTER (is_error), quantile_cont({_TIME}, [0.5, 0.95]), median({_SIZE}),
            count(DISTINCT {_ATTEMPT}), count(DISTINCT hash(chain_id)),
            arg_max(chain_id, {_TIME}), arg_max(chain_id, {_SIZE})
        FROM {side.calls} GROUP BY ALL
    """):
        p50, p95 = (round(each, 3) for each in times) if times else (None, None)
        samples[server, tool] = Sample(Figures(calls, errors, {}, p50, p95, size), *rest)
    for server, tool, *group in ask(f"""
        SELECT {_TOOL}, error_group, coalesce(error_type, outcome), cause, blame, count(*) AS count,
            count(DISTINCT {_ATTEMPT}), arg_max(error_message, time), arg_max(chain_id, time)
        FROM {side.calls} WHERE is_error GROUP BY ALL ORDER BY count DESC, error_group
    """):
        samples.setdefault((server, tool), Sample()).errors.append(ErrorGroup(*group))
    for sample in samples.values():
        causes = sum((Counter({group.cause: group.count}) for group in sample.errors), Counter[str]())
        sample.figures.causes = dict(causes.most_common())
    for server, tool, times, sizes in ask(f"""
        SELECT {_TOOL}, histogram({_bucket(_TIME)}), histogram({_bucket(_SIZE)}) FROM {side.calls} GROUP BY ALL
    """):
        sample = samples.setdefault((server, tool), Sample())
        sample.times, sample.sizes = times or {}, sizes or {}
    return samples


def _bucket(value: str) -> str:
    return f"round(log2({value} + 0.001) * {BUCKETS_PER_DOUBLING})::INTEGER"


def definitions_of(side: Side) -> dict[str, dict[str, ToolEntry]]:
    """By server, the list that was in force at the side's last call."""
    last_calls = (
        f"SELECT server, max(time) AS last, arg_max(session_id, time) AS session FROM {side.calls} GROUP BY ALL"
    )
    found: dict[str, dict[str, ToolEntry]] = {}
    for server, last, session in side.recordings.tuples(last_calls):
        in_force = f"(coalesce(session_id = {sql.text(session or '')}, false), time)"
        for _, event in side.recordings.events(f"""
            FROM {{every_event}} WHERE event = 'tools' AND server = {sql.text(server)} AND time <= {sql.number(last)}
            QUALIFY {in_force} = max({in_force}) OVER ()
        """):
            if isinstance(event, ToolsEvent):
                found.setdefault(server, {}).update({tool.name: tool for tool in event.tools})
    return found
