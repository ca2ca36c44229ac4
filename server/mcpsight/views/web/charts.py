"""The overview's charts, as Vega-Lite. They hold figures only."""

from typing import Any

import streamlit as st

from mcpsight.query.series import LATENCY_BOUNDS_MS, Bar

_COLOUR = {
    "field": "kind",
    "scale": {"domain": ["failed", "other"], "range": ["#e0484d", "#3b7ddd"]},
    "legend": None,
}
_TOOLTIP = [{"field": "calls", "title": "Calls"}, {"field": "errors", "title": "Failed"}]


def _bars(bars: list[Bar], places: list[dict[str, object]], **across: Any) -> None:
    # Failures are drawn over all calls, so that they start at the axis.
    values = [
        place | {"calls": bar.calls, "errors": bar.errors, "kind": kind, "top": top}
        for bar, place in zip(bars, places, strict=True)
        for kind, top in (("other", bar.calls), ("failed", bar.errors))
        if top
    ]
    height = {"field": "top", "type": "quantitative", "stack": None, "title": None, "axis": {"tickMinStep": 1}}
    encoding = {**across, "y": height, "y2": {"datum": 0}, "color": _COLOUR, "tooltip": _TOOLTIP}
    st.vega_lite_chart(values, {"mark": "bar", "encoding": encoding}, height=190, width="stretch")


def calls_over_time(step: int, bars: list[Bar]) -> None:
    spans: list[dict[str, object]] = [
        {"start": bar.place * 1000, "end": (bar.place + step * 0.9) * 1000} for bar in bars
    ]
    clock = "%H:%M:%S" if step < 60 else "%H:%M" if step < 1800 else "%b %d %H:%M" if step < 21_600 else "%b %d"
    axis = {"format": clock, "tickCount": 5}
    _bars(bars, spans, x={"field": "start", "type": "temporal", "title": None, "axis": axis}, x2={"field": "end"})


def latencies(bars: list[Bar]) -> None:
    bounds = [f"{bound / 1000:g}s" if bound >= 1000 else f"{bound:g}ms" for bound in LATENCY_BOUNDS_MS]
    labels = [f"≤{bound}" for bound in bounds] + [f">{bounds[-1]}"]
    shown = labels[bars[0].place : bars[-1].place + 1] if bars else []
    across = {"field": "took", "type": "ordinal", "title": None, "scale": {"domain": shown}, "axis": {"labelAngle": 0}}
    _bars(bars, [{"took": labels[bar.place]} for bar in bars], x=across)
