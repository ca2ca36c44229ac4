"""Builds the pages' HTML. Whatever is not already `Html` is escaped, so recorded text stays text.

Streamlit's own text elements read Markdown, and so never get recorded text.
"""

import html
from collections.abc import Iterable, Sequence
from urllib.parse import urlencode

import streamlit as st

from mcpsight.model.calls import Call
from mcpsight.privacy import printable

FILTERS = ("since", "until", "server", "tool")
_LONGEST = 4000


class Html(str):
    __slots__ = ()


def _escaped(value: object) -> str:
    return value if isinstance(value, Html) else html.escape(printable(str(value)[:_LONGEST]))


def tag(element: str, *children: object, **attributes: object) -> Html:
    """`element` is a name and classes, as in "div.card.warning"."""
    name, *classes = element.split(".")
    attributes |= {"class": " ".join(classes)}
    written = "".join(f' {key}="{_escaped(value)}"' for key, value in attributes.items() if value)
    return Html(f"<{name}{written}>{''.join(_escaped(child) for child in children if child is not None)}</{name}>")


def address(view: str, **more: object) -> Html:
    """A view's URL, with the filters kept."""
    kept = {name: st.query_params[name] for name in FILTERS if name in st.query_params}
    parameters = {name: value for name, value in {"view": view, **kept, **more}.items() if value is not None}
    return Html(html.escape(f"?{urlencode(parameters)}"))


def chain_link(chain_id: str | None, step: int | None = None) -> Html | None:
    if not chain_id:
        return None
    label = chain_id[:8] + (f" step {step}" if step else "")
    return tag("a.id", label, href=address("chain", chain=chain_id, step=step))


def tone(call: Call) -> str:
    return "bad" if call.is_error else "good" if call.outcome == "ok" else "unsure"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """A heading that starts with > is over numbers."""
    kinds = [".number" * heading.startswith(">") for heading in headings]
    head = tag("tr", *(tag(f"th{kind}", text.lstrip(">")) for kind, text in zip(kinds, headings, strict=True)))
    body = (tag("tr", *(tag(f"td{kind}", cell) for kind, cell in zip(kinds, row, strict=True))) for row in rows)
    return tag("div.scroll", tag("table", tag("thead", head), tag("tbody", *body)))


def section(title: str, *children: object, note: str | None = None) -> Html:
    return tag("section", tag("h3", title, note and tag("span.quiet", note)), *children)


def put(*parts: object) -> None:
    st.html(tag("div.mcpsight", *parts))
