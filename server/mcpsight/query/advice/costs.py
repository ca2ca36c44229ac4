"""The replies and definitions that take most of a model's context."""

import re
from collections.abc import Iterator
from statistics import median

from mcpsight.query import sql
from mcpsight.query.advice.items import Advice, is_only_a_name
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.wording import counted, share, size

_TOO_LARGE_BYTES = 100_000
"""About the 25,000 tokens at which clients refuse a reply. It serves for the recordings from before `large_reply`,
whose calls have no `server_version`."""
_COSTLY_MEAN_BYTES = 10_000
_COSTLY_DEFINITION_BYTES = 2_000
_ALWAYS_COSTLY_DEFINITION_BYTES = 8_000
_MOST_OF_A_SERVER = 3
_ENOUGH_TO_COMPARE = 3
_BOUNDS_A_REPLY = "page|limit|max|count|size|top|field|select|file|depth|detail|compact|minimal|range|length|line"
# A picture is many bytes and few tokens.
_MEDIA = re.compile(r"screenshot|image|photo|picture|audio|speech|video|media|chart|render", re.IGNORECASE)
_REPLIES = summed(f"""
    SELECT {TOOL}, args_shape, count(*) AS calls, count(content_length) AS sized, sum(content_length)::DOUBLE AS bytes,
        max(content_length) AS largest, arg_max([chain_id, span_id], content_length) AS example,
        count(*) FILTER (content_length >= {_TOO_LARGE_BYTES} AND server_version IS NULL) AS too_large
    FROM {{calls}} WHERE outcome = 'ok' AND tool_name IS NOT NULL GROUP BY ALL
""")


def costly_replies(recordings: Recordings) -> list[Advice]:
    found = list(_by_size(recordings))
    if too_large := {(each.server, each.tool_name): each for each in found if each.kind == "large_reply"}:
        for server, tool, name, given, left_out in _narrowing_arguments(recordings, {tool for _, tool in too_large}):
            if (item := too_large.get((server, tool))) and is_only_a_name(name):
                item.evidence.append(f"`{tool}` gave {size(given)} each with `{name}`, and {size(left_out)} without.")
    return found


def _narrowing_arguments(recordings: Recordings, tools: set[str]) -> list[tuple[str, str, str, float, float]]:
    """For each tool, the optional argument with which its replies are smallest, if they are much smaller."""
    return recordings.tuples(f"""
        WITH shapes AS (
            SELECT server, tool_name, args_shape, sum(sized) AS calls, sum(bytes) AS bytes FROM {_REPLIES}
            WHERE sized > 0 AND tool_name IN {sql.texts(tools)} GROUP BY ALL
        ), named AS (
            SELECT server, tool_name, calls, bytes, unnest(json_keys(args_shape)) AS name FROM shapes
        ), with_name AS (
            SELECT server, tool_name, name, sum(calls) AS calls, sum(bytes) AS bytes FROM named GROUP BY ALL
        ), whole AS (
            SELECT server, tool_name, sum(calls) AS calls, sum(bytes) AS bytes FROM shapes GROUP BY ALL
        )
        SELECT server, tool_name, name, with_name.bytes / with_name.calls AS given,
            (whole.bytes - with_name.bytes) / (whole.calls - with_name.calls) AS left_out
        FROM with_name JOIN whole USING (server, tool_name)
        WHERE least(with_name.calls, whole.calls - with_name.calls) >= {_ENOUGH_TO_COMPARE} AND 3 * given <= left_out
            AND regexp_matches(lower(name), '{_BOUNDS_A_REPLY}')
        QUALIFY row_number() OVER (PARTITION BY server, tool_name ORDER BY given / left_out, name) = 1
    """)


def _by_size(recordings: Recordings) -> Iterator[Advice]:
    findings = recordings.tuples("""
        SELECT server, tool_name, count(*), arg_max([chain_id, span_id], time) FROM {events}
        WHERE event = 'anomaly' AND anomaly = 'large_reply' GROUP BY ALL
    """)
    refused = {(server, tool): rest for server, tool, *rest in findings}
    for server, tool, calls, total, largest, over, call in recordings.tuples(f"""
        SELECT server, tool_name, sum(calls), coalesce(sum(bytes), 0)::HUGEINT, max(largest), sum(too_large),
            arg_max(example, largest)
        FROM {_REPLIES} GROUP BY ALL
    """):
        is_text = not _MEDIA.search(tool)
        over, (chain, span) = refused.get((server, tool), (over if is_text else 0, call or (None, None)))
        sizes = f"{size(total)} in {counted(calls, 'call')}: {size(total / calls)} each, and at most {size(largest)}."
        if over:
            advice = "Replies are too large for a model's context. Add paging, a filter or a smaller default."
            evidence = [f"{over:,} of {calls:,} replies were so large that a client may refuse or cut them.", sizes]
            yield Advice(server, tool, "large_reply", advice, over, evidence, chain, span, bytes=total)
        elif is_text and calls >= _ENOUGH_TO_COMPARE and total >= _COSTLY_MEAN_BYTES * calls:
            advice = "Replies take much of a model's context. Return fewer fields or rows unless more are asked for."
            yield Advice(server, tool, "costly_reply", advice, 0, [sizes], chain, span, bytes=total)


def costly_definitions(server: str, sizes: dict[str, int], calls: dict[str, int]) -> Iterator[Advice]:
    """`sizes` and `calls` are by tool."""
    limit = min(max(_COSTLY_DEFINITION_BYTES, 2 * median(sizes.values())), _ALWAYS_COSTLY_DEFINITION_BYTES)
    for tool in sorted(sizes, key=lambda tool: -sizes[tool])[:_MOST_OF_A_SERVER]:
        if sizes[tool] >= limit:
            advice = "A long definition takes context in every conversation. Shorten the description and schema."
            evidence = [
                f"It is {size(sizes[tool])}, {share(sizes[tool], sum(sizes.values()))} of the server's tool list.",
                f"It had {calls.get(tool, 0):,} of the server's {counted(sum(calls.values()), 'call')}.",
            ]
            yield Advice(server, tool, "costly_definition", advice, 0, evidence, None, None, bytes=sizes[tool])
