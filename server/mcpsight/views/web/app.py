"""The frame around every view: the tabs, the filters, and refreshing."""

import re
from datetime import date, timedelta
from importlib.resources import files
from typing import Any

import streamlit as st

from mcpsight.log.files import ReadError
from mcpsight.privacy import printable
from mcpsight.query import figures, series
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.views.web import chain, findings, overview, timeline
from mcpsight.views.web.markup import FILTERS, Html, address, put, tag
from mcpsight.views.web.source import Filters, Source

_TABS = {"overview": overview.show, "findings": findings.show, "chains": chain.show_list, "timeline": timeline.show}
_VIEWS = _TABS | {"chain": chain.show}
_AGES = {"15m": "Last 15 minutes", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days"}
_REFRESH_SECONDS = 3


def show(source: Source) -> None:
    st.set_page_config("mcpsight", layout="wide")
    st.html(tag("style", Html(files("mcpsight.views.web").joinpath("style.css").read_text(encoding="utf-8"))))
    view = st.query_params.get("view", "") if st.query_params.get("view") in _VIEWS else "overview"
    here = {"chain": "chains"}.get(view, view)
    tabs = (tag("a" + ".here" * (name == here), name.title(), href=address(name)) for name in _TABS)
    put(tag("nav", tag("b", "mcpsight"), *tabs))
    since, until, server, tool = (st.query_params.get(name) or None for name in FILTERS)
    filters: Filters = (since, until, None, None) if view == "chain" else (since, until, server, tool)
    version = source.version(filters)
    try:
        Selection.parse(*filters)
    except ValueError as problem:
        _say_what_is_wrong(problem)
        return
    try:
        with st.spinner("Reading the recordings"), source.opened(filters) as recordings:
            _show_view(view, recordings, source)
    except ReadError as problem:
        _say_what_is_wrong(problem)

    @st.fragment(run_every=_REFRESH_SECONDS)
    def refresh() -> None:
        if source.version(filters) != version:
            st.rerun()

    refresh()


def _say_what_is_wrong(problem: Exception) -> None:
    put(tag("div.card.bad", tag("p", problem), tag("a", "Start again", href="?")))


def _show_view(view: str, recordings: Recordings, source: Source) -> None:
    names = series.names(recordings)
    if not (names or any(recordings.selection) or figures.totals(recordings).events):
        put(
            tag("h2", "No calls are recorded yet"),
            tag("p.quiet", f"This page is following {source.logs}, and fills by itself."),
            tag("p", "Record the servers of Claude, Cursor, VS Code, Codex or Gemini CLI:"),
            tag("pre", "mcpsight install"),
            tag("p", "Or put this in front of any server's command:"),
            tag("pre", "mcpsight wrap -- COMMAND"),
            tag("p", "Or watch a scripted agent have every kind of incident:"),
            tag("pre", "mcpsight demo"),
        )
        return
    if view != "chain":
        _filters(names)
    _VIEWS[view](recordings)


def _filters(names: list[series.ToolName]) -> None:
    age, days, server, tool = st.columns(4)
    chosen = st.query_params.get("server")
    with age:
        _choice("Time", "since", list(_AGES), "All recorded", clears="until")
    with days:
        _dates()
    with server:
        _choice("Server", "server", sorted({row.server for row in names}), "All servers", clears="tool")
    with tool:
        tools = {row.tool_name for row in names if row.tool_name and chosen in (None, row.server)}
        _choice("Tool", "tool", sorted(tools), "All tools")


def _set(**parameters: str | None) -> None:
    for name, value in parameters.items():
        if value:
            st.query_params[name] = value
        else:
            st.query_params.pop(name, None)


def _choice(label: str, name: str, options: list[str], everything: str, clears: str = "agent") -> None:
    now = st.query_params.get(name, "")
    choices, key = list(dict.fromkeys(["", *options, now])), f"{name} {now}"

    def shown(value: str) -> str:
        if name == "since" and value:
            return _AGES.get(value, f"Since {printable(value)}")
        return printable(value[:128]) or everything

    def changed() -> None:
        _set(**{name: st.session_state[key], clears: None})

    st.selectbox(label, choices, choices.index(now), shown, key=key, on_change=changed)


def _dates() -> None:
    """`until` is the day after the last one chosen."""
    typed = [st.query_params.get(name, "") for name in ("since", "until")]
    days = [date.fromisoformat(text) for text in typed if re.fullmatch(r"\d{4}-\d\d-\d\d", text)]
    key = f"dates {typed}"

    def changed() -> None:
        match st.session_state[key]:
            case (first, last):
                _set(since=first.isoformat(), until=(last + timedelta(days=1)).isoformat())
            case ():
                _set(since=None, until=None)

    value: list[Any] = [days[0], days[1] - timedelta(days=1)] if days[1:] else []
    st.date_input("Dates", value, key=key, on_change=changed, format="YYYY-MM-DD")
