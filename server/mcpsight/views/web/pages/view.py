"""What a view is given, and what it gives back."""

from typing import NamedTuple

from mcpsight.query.recordings import Recordings
from mcpsight.settings import Settings
from mcpsight.views.web.address import Address


class Visit(NamedTuple):
    here: Address
    recordings: Recordings
    settings: Settings


class View:
    def __init__(self, template: str, title: str, **shown: object) -> None:
        self.template = template
        self.title = title
        self.shown = shown


class MovedError(Exception):
    """What the address names has a view of its own, whose address is the message."""
