"""Calls on one time axis, for a chain and for an agent."""

from collections.abc import Sequence
from typing import NamedTuple

from mcpsight.model.calls import UNENDED, Call
from mcpsight.views.web.markup import Html, address, table, tag, tone
from mcpsight.wording import duration


class Line(NamedTuple):
    call: Call
    label: int | None
    remark: str
    is_chosen: bool = False


def waterfall(lines: Sequence[Line], started: float, total_ms: float) -> Html:
    def place(time: float) -> float:
        return (time - started) * 1000 / (total_ms or 1)

    def row(line: Line) -> list[object]:
        call = line.call
        left = min(max(place(call.started), 0), 0.99)
        end = 1 if call.outcome == UNENDED else place(call.ended)
        bar = tag(f"span.bar.{tone(call)}", style=f"left:{left:.2%};width:{max(0, min(end, 1) - left):.2%}")
        link = address("chain", chain=call.chain_id, step=call.step) if call.chain_id else None
        return [
            line.label,
            call.server,
            tag("a" + ".chosen" * line.is_chosen, call.name, href=link),
            tag("div.track.wide", bar),
            duration(call.duration_ms),
            tag(f"span.badge.{tone(call)}", call.ending),
            tag("span.quiet", line.remark),
        ]

    return table([">Step", "Server", "Tool", f"0 to {duration(total_ms)}", ">Took", "Result", ""], map(row, lines))
