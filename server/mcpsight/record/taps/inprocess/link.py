"""What the server's side and the tap's thread share: a conversation, and a request that is running."""

from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from mcpsight.privacy import Context
from mcpsight.record.protocol.calls import LiveCall, Raised
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.threaded import Link

if TYPE_CHECKING:
    from mcpsight.record.taps.inprocess.tap import Tap

_SDKS = ("mcp", "fastmcp")


class WrappedLink(Link):
    """A conversation that `mcpsight wrap` records already, under this session id and name."""

    def __init__(self, note: tuple[str, str, str]) -> None:
        super().__init__("stdio")
        self.session_id, _, self.name = note


class Running:
    """A request that is being handled. The tap's thread fills in the rest."""

    def __init__(self, tap: "Tap", link: Link, params: Any) -> None:
        self.tap, self.link, self.params = tap, link, params
        self.call: LiveCall | None = None
        self.log_context = Context()

    def raised(self, error: BaseException) -> None:
        with harmless:
            self.tap.submit(partial(self._note, raised_by(error)))

    def _note(self, raised: Raised) -> None:
        if self.call:
            self.call.raised = raised


RUNNING: ContextVar[Running | None] = ContextVar("mcpsight_running", default=None)


def raised_by(error: BaseException) -> Raised:
    # The SDKs wrap a tool's exception in their own.
    while error.__cause__ and type(error).__module__.partition(".")[0] in _SDKS:
        error = error.__cause__
    return Raised(type(error).__name__, str(error)[:4096].encode(errors="replace").decode())
