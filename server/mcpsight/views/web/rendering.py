"""Fills the templates. Whatever they show is escaped, so recorded text stays text."""

import jinja2
import msgspec
from markupsafe import Markup, escape

from mcpsight import wording
from mcpsight.events import AUTH_REJECTED
from mcpsight.model.calls import UNENDED, Call
from mcpsight.query.browsing.calls import key_of_group
from mcpsight.query.compare.verdicts import ENOUGH_CALLS
from mcpsight.rules.findings import rule_of
from mcpsight.views.web import differences, text, times
from mcpsight.views.web.address import FILTERS


def _tone(call: Call) -> str:
    """The class that gives a call its colour."""
    if call.is_error:
        return "caller" if call.blame == "caller" else "bad"
    return {"ok": "calm" if call.empty else "good"}.get(call.outcome, "unsure")


def _readable(value: object) -> object:
    if value is None:
        return ""
    return text.readable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("mcpsight.views.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_readable,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    age=times.age,
    counted=wording.counted,
    fields=msgspec.to_builtins,
    in_words=wording.in_words,
    key=key_of_group,
    label=wording.label,
    laid_out=text.laid_out,
    lasted=times.lasted,
    number="{:,}".format,
    result_text=text.result_text,
    seconds=times.seconds,
    share=wording.share,
    shown=times.shown,
    size=wording.size,
    tone=_tone,
    verbatim=escape,  # For a form's value, which must come back as it was recorded.
)
_templates.globals.update(
    AUTH_REJECTED=AUTH_REJECTED,
    UNENDED=UNENDED,
    ENOUGH_CALLS=ENOUGH_CALLS,
    FILTERS=FILTERS,
    difference=differences.difference,
    rule_of=rule_of,
    wording=wording,
)


def render(template: str, **shown: object) -> str:
    return _templates.get_template(f"{template}.html").render(shown)


def compile_templates() -> None:
    """So that the first request for each view does not wait for its template."""
    for name in _templates.list_templates():
        _templates.get_template(name)
