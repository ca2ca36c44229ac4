"""Calls on one time axis, for a chain and for an agent."""

from collections.abc import Sequence

from mcpsight.query.database import Row
from mcpsight.views.web.markup import Html, address, table, tag, tone
from mcpsight.wording import duration


def waterfall(calls: Sequence[Row], total_ms: float) -> Html:
    """Each call also has `offset_ms` and `result`, and may have `label`, `remark` and `chosen`."""

    def row(call: Row) -> list[object]:
        kind = tone(call["result"], call["is_error"])
        left = min(max(call["offset_ms"] / (total_ms or 1), 0), 0.99)
        end = 1 if call["result"] == "unended" else (call["offset_ms"] + (call["duration_ms"] or 0)) / (total_ms or 1)
        bar = tag(f"span.bar.{kind}", style=f"left:{left:.2%};width:{max(0, min(end, 1) - left):.2%}")
        link = address("chain", chain=call["chain_id"], step=call["step"]) if call["chain_id"] else None
        return [
            call.get("label"),
            call["server"],
            tag("a" + ".chosen" * bool(call.get("chosen")), call["tool_name"] or "(none)", href=link),
            tag("div.track.wide", bar),
            duration(call["duration_ms"]),
            tag(f"span.badge.{kind}", call["result"]),
            tag("span.quiet", call.get("remark")),
        ]

    return table([">Step", "Server", "Tool", f"0 to {duration(total_ms)}", ">Took", "Result", ""], map(row, calls))
