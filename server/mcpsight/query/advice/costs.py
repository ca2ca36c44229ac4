"""The replies and definitions that take most of a model's context."""

import re
from collections.abc import Iterator
from statistics import median

from mcpsight.query.advice.items import Advice
from mcpsight.query.recordings import Recordings
from mcpsight.wording import counted, share, size

_TOO_LARGE_BYTES = 100_000
"""About the 25,000 tokens at which clients refuse a reply. It serves where no `large_reply` was recorded."""
_COSTLY_MEAN_BYTES = 10_000
_COSTLY_DEFINITION_BYTES = 2_000
_ALWAYS_COSTLY_DEFINITION_BYTES = 8_000
_MOST_OF_A_SERVER = 3
# A picture is many bytes and few tokens.
_MEDIA = re.compile(r"screenshot|image|photo|picture|audio|speech|video|media|chart|render", re.IGNORECASE)


def costly_replies(recordings: Recordings) -> Iterator[Advice]:
    findings = recordings.tuples("""
        SELECT server, tool_name, count(*), arg_max(chain_id, time) FROM {events}
        WHERE event = 'anomaly' AND line ->> 'anomaly' = 'large_reply' GROUP BY ALL
    """)
    refused = {(server, tool): rest for server, tool, *rest in findings}
    for server, tool, calls, total, largest, over, chain in recordings.tuples(f"""
        SELECT server, tool_name, count(*), coalesce(sum(content_length), 0), max(content_length),
            count_if(content_length >= {_TOO_LARGE_BYTES}), arg_max(chain_id, content_length)
        FROM {{calls}} WHERE outcome = 'ok' AND tool_name IS NOT NULL GROUP BY ALL
    """):
        is_text = not _MEDIA.search(tool)
        over, chain = refused.get((server, tool), (over if is_text else 0, chain))
        sizes = f"{size(total)} in {counted(calls, 'call')}: {size(total / calls)} each, and at most {size(largest)}."
        if over:
            advice = "Its replies are too large for a model's context. Give it paging, a filter or a smaller default."
            evidence = [f"{over:,} of {calls:,} replies were so large that a client may refuse or cut them.", sizes]
            yield Advice(server, tool, "large_reply", advice, over, evidence, chain, bytes=total)
        elif is_text and total >= _COSTLY_MEAN_BYTES * calls:
            advice = (
                "Its replies take much of a model's context. Return fewer fields or rows unless more are asked for."
            )
            yield Advice(server, tool, "costly_reply", advice, 0, [sizes], chain, bytes=total)


def costly_definitions(server: str, sizes: dict[str, int], calls: dict[str, int]) -> Iterator[Advice]:
    """`sizes` and `calls` are by tool."""
    limit = min(max(_COSTLY_DEFINITION_BYTES, 2 * median(sizes.values())), _ALWAYS_COSTLY_DEFINITION_BYTES)
    for tool in sorted(sizes, key=lambda tool: -sizes[tool])[:_MOST_OF_A_SERVER]:
        if sizes[tool] >= limit:
            advice = "Its definition takes context in every conversation. Shorten its description and schema."
            evidence = [
                f"It is {size(sizes[tool])}, {share(sizes[tool], sum(sizes.values()))} of the server's tool list.",
                f"It had {calls.get(tool, 0):,} of the server's {counted(sum(calls.values()), 'call')}.",
            ]
            yield Advice(server, tool, "costly_definition", advice, 0, evidence, None, bytes=sizes[tool])
