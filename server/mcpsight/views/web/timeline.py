"""One agent's work across all the servers that it used."""

import streamlit as st

from mcpsight.model.calls import Call
from mcpsight.model.documents import timestamp
from mcpsight.query import series
from mcpsight.query.recordings import Recordings
from mcpsight.views.web.markup import Html, address, put, section, table, tag
from mcpsight.views.web.waterfall import Line, waterfall
from mcpsight.wording import counted, local_time

_MOST_CALLS = 300
_MOST_AGENTS = 8
# A longer pause would squeeze the calls around it into lines.
_PAUSE_SECONDS = 30


def show(recordings: Recordings) -> None:
    agents = series.agents(recordings)
    if not agents:
        put(tag("p.quiet", "No calls match. Try a longer time, or fewer filters."))
        return
    chosen = st.query_params.get("agent") or agents[0].agent
    rows = [
        [
            tag(
                "a.id" + ".chosen" * (row.agent == chosen),
                row.agent[:8],
                href=address("timeline", agent=row.agent),
            ),
            ", ".join(row.servers),
            f"{row.calls:,}",
            f"{row.errors:,}",
            local_time(timestamp(row.last)),
        ]
        for row in agents[:_MOST_AGENTS]
    ]
    note = "the newest; an agent is one client process, or over HTTP one session"
    put(section("Agents", table(["Agent", "Servers", ">Calls", ">Failed", ">Last call"], rows), note=note))
    calls = series.work_of(recordings, chosen, _MOST_CALLS)
    cut = f"These are its newest {_MOST_CALLS} calls. For others, choose dates." if len(calls) == _MOST_CALLS else None
    put(*map(_burst, reversed(_bursts(calls))), tag("p.quiet", cut))


def _bursts(calls: list[Call]) -> list[list[Call]]:
    bursts: list[list[Call]] = []
    busy_until = float("-inf")
    for call in calls:
        if call.started - busy_until > _PAUSE_SECONDS:
            bursts.append([])
        bursts[-1].append(call)
        busy_until = max(busy_until, call.ended)
    return bursts


def _burst(calls: list[Call]) -> Html:
    start, end = calls[0].started, max(call.ended for call in calls)
    shown = waterfall([Line(call, call.step, (call.chain_id or "")[:8]) for call in calls], start, (end - start) * 1000)
    return section(f"From {local_time(timestamp(start))}", shown, note=counted(len(calls), "call"))
