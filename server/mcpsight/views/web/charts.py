"""The overview's charts, as Vega-Lite. They hold figures only."""

from typing import Any

import streamlit as st

from mcpsight.query.database import Row
from mcpsight.query.series import LATENCY_BOUNDS_MS

_COLOUR = {
    "field": "kind",
    "scale": {"domain": ["failed", "other"], "range": ["#e0484d", "#3b7ddd"]},
    "legend": None,
}
_TOOLTIP = [{"field": "calls", "title": "Calls"}, {"field": "errors", "title": "Failed"}]


def _bars(rows: list[Row], **across: Any) -> None:
    # Failures are drawn over all calls, so that they start at the axis.
    values = [row | {"kind": "other", "top": row["calls"]} for row in rows]
    values += [row | {"kind": "failed", "top": row["errors"]} for row in rows if row["errors"]]
    height = {"field": "top", "type": "quantitative", "stack": None, "title": None, "axis": {"tickMinStep": 1}}
    encoding = {**across, "y": height, "y2": {"datum": 0}, "color": _COLOUR, "tooltip": _TOOLTIP}
    st.vega_lite_chart(values, {"mark": "bar", "encoding": encoding}, height=190, width="stretch")


def calls_over_time(step: int, rows: list[Row]) -> None:
    spans = [row | {"start": row["start"] * 1000, "end": (row["start"] + step * 0.9) * 1000} for row in rows]
    clock = "%H:%M:%S" if step < 60 else "%H:%M" if step < 1800 else "%b %d %H:%M" if step < 21_600 else "%b %d"
    axis = {"format": clock, "tickCount": 5}
    _bars(spans, x={"field": "start", "type": "temporal", "title": None, "axis": axis}, x2={"field": "end"})


def latencies(rows: list[Row]) -> None:
    bounds = [f"{bound / 1000:g}s" if bound >= 1000 else f"{bound:g}ms" for bound in LATENCY_BOUNDS_MS]
    labels = [f"≤{bound}" for bound in bounds] + [f">{bounds[-1]}"]
    shown = labels[rows[0]["bucket"] : rows[-1]["bucket"] + 1] if rows else []
    across = {"field": "took", "type": "ordinal", "title": None, "scale": {"domain": shown}, "axis": {"labelAngle": 0}}
    _bars([row | {"took": labels[row["bucket"]]} for row in rows], x=across)
