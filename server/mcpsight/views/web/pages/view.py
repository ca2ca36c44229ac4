"""What a view is given, and what it gives back."""

import time
from dataclasses import dataclass
from functools import cached_property

from mcpsight.model.calls import UNENDED, Call
from mcpsight.query.browsing.open_calls import OpenCall, open_calls
from mcpsight.query.groups import FindingGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings
from mcpsight.silences import Silence, active, covering
from mcpsight.views.web.address import Address
from mcpsight.views.web.background import Background


@dataclass
class Visit:
    """One request for a view. Templates have it too, and ask it which calls are open only if they show such a call."""

    here: Address
    recordings: Recordings
    settings: Settings
    background: Background

    @cached_property
    def silences(self) -> list[Silence]:
        return active(self.settings.home, time.time())

    def silence_of(self, server: str, tool: str | None, rule: str) -> Silence | None:
        return covering(self.silences, server, tool, rule)

    @cached_property
    def open_calls(self) -> list[OpenCall]:
        return open_calls(self.recordings, self.settings, time.time())

    def is_open(self, call: Call) -> bool:
        return call.outcome == UNENDED and any(_key(each.call) == _key(call) for each in self.open_calls)

    def is_open_span(self, span_id: str | None) -> bool:
        return any(each.call.span_id == span_id for each in self.open_calls)

    def is_open_chain(self, chain_id: str) -> bool:
        return any(each.call.chain_id == chain_id for each in self.open_calls)

    def still_hanging(self, group: FindingGroup) -> list[Call]:
        """The open calls that a group of `hung_call` findings is about."""
        since, until = self.recordings.selection.span
        return [
            call
            for call, hangs in self.open_calls
            if (call.server, call.tool_name) == (group.server, group.tool_name)
            and any(hang.severity == group.severity and since <= at < until for at, hang in hangs)
        ]


def _key(call: Call) -> tuple[object, ...]:
    return call.server, call.span_id or call.request_id, call.started


class View:
    def __init__(self, template: str, title: str, covers: Selection | None = None, **shown: object) -> None:
        """`covers` is what the view is about, where that is not what the filters select."""
        self.covers = covers
        self.template = template
        self.title = title
        self.shown = shown


class MovedError(Exception):
    """What the address names has a view of its own, whose address is the message."""
