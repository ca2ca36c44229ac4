"""A tool call, from its first request to its one end."""

from typing import Any

import msgspec

from mcpsight.events import Moment, Outcome
from mcpsight.settings import ToolSettings


class Raised(msgspec.Struct):
    """An exception, which only a tap inside the server can see."""

    name: str
    message: str


class LiveCall(msgspec.Struct, eq=False):
    tool_name: str | None
    ids: dict[str, Any]
    """The fields of `events.AboutCall`."""
    started: Moment
    last_heard: float
    thresholds: ToolSettings
    arguments: Any
    args_hash: str | None
    args_shape: dict[str, str] | None
    whole: bool
    after: tuple[str | None, Outcome | None] | None
    """The step before it in its chain, and how that stood when this one began."""
    parent_span_id: str | None = None
    never_kept: list[Any] = []
    """What the user answered meanwhile, held only to mask it in messages."""
    raised: Raised | None = None
    progress: int = 0
    waits: int = 0
    """The reasons for which silence is now expected: an open question, a round, a task."""
    waited: bool = False
    outcome: Outcome | None = None
    answer: int | None = None
    """Equal for equal results, within this process. None if the result was too large to compare."""
    error_type: str | None = None

    def wait(self) -> None:
        self.waits += 1
        self.waited = True

    def resume(self, at: Moment) -> None:
        self.waits = max(0, self.waits - 1)
        self.last_heard = at.mono

    def hide(self, value: Any) -> None:
        if value is not None:
            self.never_kept = [*self.never_kept[-31:], value]
