"""The shape of an entry in the registry."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mcpsight.model.calls import Call
from mcpsight.rules.figures import ServerFigures
from mcpsight.settings import Settings

BY_SERVER, BY_TOOL = ("server",), ("server", "tool_name")


class Breach(NamedTuple):
    """What a rule's test found."""

    subject: str | None
    """A tool's label or a method. None for the whole server."""
    summary: str
    value: float
    limit: float | None = None
    usual: float | None = None
    cause: str | None = None
    calls: Sequence[Call] = ()
    """Those that failed or were slow. They tell who is hit, and at which line. The last is the example."""
    users_seen: Callable[[], int] = int
    """Counts all who called, also with success."""
    is_of_window: bool = True
    """Its figures are those of the alert window."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    """Its uid in Grafana."""
    title: str
    labels: tuple[str, ...]
    """The labels that tell one of its alerts from another."""
    when: str
    """With `steps`, its runbook, in Markdown."""
    steps: tuple[str, ...]
    severity: Literal["warning", "critical"] = "warning"
    unit: Literal["share", "ms", "number"] = "number"
    """Of its value and its limit."""
    test: Callable[[ServerFigures, Settings], Iterable[Breach]] | None = None
    """A rule about findings has `kinds` instead, and availability.py decides those about outages."""
    kinds: tuple[str, ...] = ()
    tells_of_event: bool = False
    """It tells of something that happened, not of a state, so it is never resolved."""
    ending: Callable[[ServerFigures, str | None, Settings], str | None] = lambda *_: None
    """Says why an alert about that subject no longer holds. None if the window does not show that it is mended."""

    @property
    def name(self) -> str:
        """As `check` prints it."""
        return self.id.removeprefix("mcp-").replace("-", "_")
