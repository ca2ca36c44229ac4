"""What a view is given, and what it gives back."""

from typing import NamedTuple

from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings
from mcpsight.views.web.address import Address


class Visit(NamedTuple):
    here: Address
    recordings: Recordings
    settings: Settings


class View:
    def __init__(self, template: str, title: str, covers: Selection | None = None, **shown: object) -> None:
        """`covers` is what the view is about, where that is not what the filters select."""
        self.covers = covers
        self.template = template
        self.title = title
        self.shown = shown


class MovedError(Exception):
    """What the address names has a view of its own, whose address is the message."""
