"""One agent's work across all the servers that it used."""

import streamlit as st

from mcpsight.events import Moment
from mcpsight.query import series
from mcpsight.query.database import Database, Row
from mcpsight.views.web.markup import Html, address, put, section, table, tag
from mcpsight.views.web.waterfall import waterfall
from mcpsight.wording import counted, local_time

_MOST_CALLS = 300
_MOST_AGENTS = 8
# A longer pause would squeeze the calls around it into lines.
_PAUSE_SECONDS = 30


def show(database: Database) -> None:
    agents = series.agents(database)
    if not agents:
        put(tag("p.quiet", "No calls match. Try a longer time, or fewer filters."))
        return
    chosen = st.query_params.get("agent") or agents[0]["agent"]
    rows = [
        [
            tag(
                "a.id" + ".chosen" * (row["agent"] == chosen),
                row["agent"][:8],
                href=address("timeline", agent=row["agent"]),
            ),
            ", ".join(row["servers"]),
            f"{row['calls']:,}",
            f"{row['errors']:,}",
            local_time(row["last"]),
        ]
        for row in agents[:_MOST_AGENTS]
    ]
    note = "the newest; an agent is one client process, or over HTTP one session"
    put(section("Agents", table(["Agent", "Servers", ">Calls", ">Failed", ">Last call"], rows), note=note))
    calls = series.work_of(database, chosen, _MOST_CALLS)
    cut = f"These are its newest {_MOST_CALLS} calls. For others, choose dates." if len(calls) == _MOST_CALLS else None
    put(*map(_burst, reversed(_bursts(calls))), tag("p.quiet", cut))


def _end(call: Row) -> float:
    return float(call["start"] + (call["duration_ms"] or 0) / 1000)


def _bursts(calls: list[Row]) -> list[list[Row]]:
    bursts: list[list[Row]] = []
    busy_until = float("-inf")
    for call in calls:
        if call["start"] - busy_until > _PAUSE_SECONDS:
            bursts.append([])
        bursts[-1].append(call)
        busy_until = max(busy_until, _end(call))
    return bursts


def _burst(calls: list[Row]) -> Html:
    start = calls[0]["start"]
    rows = [
        call
        | {"label": call["step"], "offset_ms": (call["start"] - start) * 1000, "remark": (call["chain_id"] or "")[:8]}
        for call in calls
    ]
    shown = waterfall(rows, (max(map(_end, calls)) - start) * 1000)
    return section(f"From {local_time(Moment(max(0, start), 0).timestamp)}", shown, note=counted(len(calls), "call"))
