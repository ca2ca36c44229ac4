"""`mcpsight report`: what is wrong, how long calls take, and what tools cost the model."""

import math
from collections import Counter

import msgspec

from mcpsight.events import GapEvent
from mcpsight.model.documents import timestamp
from mcpsight.query import events, figures, groups
from mcpsight.query.figures import ToolFigures, Totals
from mcpsight.query.groups import FailureGroup, FindingGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import BYTES_PER_TOKEN


class ContextCost(msgspec.Struct):
    server: str
    tool_name: str | None
    definition_bytes: int | None
    calls: int = 0
    reply_bytes: int = 0
    max_reply_bytes: int | None = None
    largest_chain_id: str | None = None
    estimated_definition_tokens: int | None = None
    estimated_reply_tokens: int = 0


class GapGroup(msgspec.Struct):
    """The events that one server's recorders lost for one reason."""

    server: str
    reason: str
    dropped: int
    first: str
    last: str


class Report(Totals):
    findings: list[FindingGroup]
    failures: list[FailureGroup]
    """Of tool calls. Their counts add up to `errors`."""
    failed_requests: list[FailureGroup]
    gaps: list[GapGroup]
    tools: list[ToolFigures]
    context: list[ContextCost]


def report(recordings: Recordings, most_samples: int = groups.SAMPLES) -> Report:
    tools = figures.by_tool(recordings)
    findings, failures = groups.findings(recordings, most_samples), groups.failures(recordings, most_samples)
    calls = Counter({(tool.server, tool.tool_name): tool.calls for tool in tools})
    of_calls, of_requests = [each for each in failures if not each.method], [each for each in failures if each.method]
    rated: list[FailureGroup | FindingGroup] = [*of_calls, *(group for group in findings if group.tool_name)]
    for group in rated:
        group.rate = group.count / total if (total := calls[group.server, group.tool_name]) else None
    totals = figures.totals(recordings)
    return Report(
        **msgspec.structs.asdict(totals),
        findings=findings,
        failures=of_calls,
        failed_requests=of_requests,
        gaps=gaps(recordings) if totals.dropped_events else [],
        tools=tools,
        context=_context(tools, figures.definition_sizes(recordings)),
    )


def gaps(recordings: Recordings) -> list[GapGroup]:
    """The largest first."""
    found: dict[tuple[str, str], GapGroup] = {}
    for time, gap in events.of_kind(recordings, GapEvent):
        if isinstance(gap, GapEvent):
            group = found.setdefault((gap.server, gap.reason), GapGroup(gap.server, gap.reason, 0, timestamp(time), ""))
            group.dropped += gap.dropped
            group.last = timestamp(time)
    return sorted(found.values(), key=lambda group: -group.dropped)


def _context(tools: list[ToolFigures], definitions: dict[tuple[str, str], int]) -> list[ContextCost]:
    """A tool that is listed and was never called has a row too."""
    costs = {
        (tool.server, tool.tool_name): ContextCost(
            tool.server,
            tool.tool_name,
            definition_bytes=None,
            calls=tool.calls,
            reply_bytes=tool.reply_bytes,
            max_reply_bytes=tool.max_reply_bytes,
            largest_chain_id=tool.largest_chain_id,
            estimated_reply_tokens=tool.estimated_reply_tokens,
        )
        for tool in tools
    }
    for (server, name), size in definitions.items():
        cost = costs.setdefault((server, name), ContextCost(server, name, size))
        cost.definition_bytes, cost.estimated_definition_tokens = size, math.ceil(size / BYTES_PER_TOKEN)
    return sorted(costs.values(), key=lambda cost: -cost.reply_bytes - (cost.definition_bytes or 0))
