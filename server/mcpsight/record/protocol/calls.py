"""A tool call, from its first request to its one end."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec

from mcpsight.events import OTHER_TOOL, AboutCall, CallEvent, FindingEvent, Moment, Outcome, RpcEvent
from mcpsight.privacy import Context
from mcpsight.record.protocol.failures.verdict import Verdict
from mcpsight.settings import Capture, ToolSettings

_About = TypeVar("_About", bound=AboutCall)


class Raised(msgspec.Struct):
    """An exception, which only a tap inside the server can see."""

    name: str
    message: str
    where: str | None = None
    """The module, function and line that raised it."""
    stack: list[str] = []
    """Its frames in the server's own code, in the form of `where`, innermost last."""
    constants: list[str] = []
    """The string constants of the code that raised it, whose words are the server's own."""


class Caller(msgspec.Struct, frozen=True):
    """Who sent a request, as far as its tap can tell."""

    user: str | None = None
    tenant: str | None = None
    tags: dict[str, str] | None = None
    subject: str | None = None
    """A verified token's subject. Without a `user`, its keyed hash is stored as one."""
    is_probe: bool = False
    """Its User-Agent is `PROBE_CLIENT`."""


class Attribution(NamedTuple):
    """Who sent a request, as events store it."""

    user: str | None = None
    tenant: str | None = None
    client: str | None = None
    tags: dict[str, str] | None = None

    def put_on(self, event: CallEvent | RpcEvent | FindingEvent) -> None:
        event.user, event.tenant, event.client, event.tags = self


class CallIds(msgspec.Struct):
    """What every event about a call repeats."""

    tool_name: str | None
    tool_label: str | None
    request_id: str
    trace_id: str
    span_id: str
    chain_id: str
    step: int
    agent_id: str | None

    def put_on(self, event: _About) -> _About:
        event.tool_name, event.tool_label, event.request_id = self.tool_name, self.tool_label, self.request_id
        event.trace_id, event.span_id, event.chain_id = self.trace_id, self.span_id, self.chain_id
        event.step, event.agent_id = self.step, self.agent_id
        return event


class LiveCall(msgspec.Struct, eq=False):
    tool_name: str | None
    session_id: str
    ids: CallIds
    attribution: Attribution
    started: Moment
    last_heard: float
    thresholds: ToolSettings
    arguments: Any
    args_hash: str | None
    args_shape: dict[str, str] | None
    start_event: CallEvent
    """The end event repeats its fields. It is open to correction until the recorder flushes it."""
    whole: bool
    """False where `arguments` are only an outline of what was sent."""
    is_listed: bool
    """Whether any tool list of the server's has named its tool."""
    after: tuple[str | None, Outcome | None] | None
    """The previous step's public name, and its outcome when this call started (None if it was still open)."""
    is_from_app: bool = False
    """An MCP App's panel sent it, and no model reads the answer."""
    conversation: int = 0
    """A hash of the chat or sub-agent that the client says it belongs to."""
    captured: Any = None
    """The arguments as events may hold them."""
    bytes_held: int = 0
    never_kept: list[Any] = []
    """What the user answered meanwhile, held only to mask it in messages."""
    raised: Raised | None = None
    stderr: list[bytes] = []
    """The last errors that the server printed while this call was open."""
    slow_at: str | None = None
    slow_in: str | None = None
    blocked_ms: float | None = None
    traced: bool = False
    """These four are set by a tap inside the server, and mean what they do on the event."""
    progress: int = 0
    waits: int = 0
    """The reasons for which silence is now expected: an open question, a round, a task."""
    waited: bool = False
    outcome: Outcome | None = None
    answer: int | None = None
    """Equal for equal results, within this process. None if the result was too large to compare."""
    verdict: Verdict | None = None
    ended: Moment | None = None
    turn: str | None = None
    """The model's turn, which only an imported transcript tells. Calls of one turn are a batch."""

    _context: Context | None = None

    @property
    def public_name(self) -> str | None:
        """The tool's name for a summary, which leaves the machine: never one that a model made up."""
        return self.tool_name if self.is_listed or not self.ids.tool_label else OTHER_TOOL

    @property
    def context(self) -> Context:
        """For masking a text that belongs to this call."""
        if self._context is None:
            names = {self.tool_name or "", *(self.args_shape or ())}
            capture = self.thresholds.capture
            self._context = Context(self.arguments, self.never_kept, capture=capture, names=names, whole=self.whole)
        return self._context

    def join_trace(self, trace_id: str) -> None:
        """The server's own tracer has a span for this call, in that trace."""
        self.ids.trace_id = self.start_event.trace_id = trace_id
        self.traced = True

    def keep_only(self, outline: Any) -> None:
        """Frees the memory of large arguments."""
        self.arguments, self.whole, self._context = outline, False, None

    def progressed(self, at: Moment) -> None:
        self.progress += 1
        self.last_heard = at.mono

    def wait(self) -> None:
        self.waits += 1
        self.waited = True

    def resume(self, at: Moment) -> None:
        self.waits = max(0, self.waits - 1)
        self.last_heard = at.mono

    def hide(self, value: Any) -> None:
        if value is not None:
            self.never_kept, self._context = [*self.never_kept[-31:], value], None


def context_of(calls: Sequence[LiveCall]) -> Context:
    """For a text that may belong to any of these calls, so that the strictest capture level holds."""
    if not calls:
        return Context()
    return Context(
        [call.arguments for call in calls],
        [answer for call in calls for answer in call.never_kept],
        capture=min((call.thresholds.capture for call in calls), key=get_args(Capture).index),
        names={call.tool_name or "" for call in calls},
        whole=all(call.whole for call in calls),
    )
