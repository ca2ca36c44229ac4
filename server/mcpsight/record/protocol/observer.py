"""What a session tells its detectors."""

from typing import Literal, NamedTuple

from mcpsight.events import Moment
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import Catalog
from mcpsight.record.protocol.pairing import Request

Rule = Literal[
    "text_on_stdout",
    "text_on_stdin",
    "id_in_use",
    "id_reused",
    "id_type_changed",
    "reply_to_nothing",
    "reply_to_notification",
    "client_reply_to_nothing",
    "undeclared_list_changed",
]


class Origin(NamedTuple):
    """Where a session is being watched from."""

    session_id: str
    tap: str
    transport: str
    agent_id: str | None = None
    nonce: str = ""
    """Something random, where other processes record under the same `session_id`. It keeps their span ids apart."""


class Exit(NamedTuple):
    """How a server ended."""

    code: int | None = None
    stderr: str = ""
    """What it printed in its last moments."""
    started: bool = True


class Observer:
    def client_identified(self, client: str | None) -> None:
        pass

    def client_may_be_new(self) -> None:
        pass

    def call_started(self, call: LiveCall, beside: LiveCall | None) -> None:
        """`beside` is the latest other call that is still open."""

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        pass

    def time_passed(self, open_calls: list[LiveCall], at: Moment) -> None:
        pass

    def request_unanswered(self, request: Request, silence: float, at: Moment, was_given_up: bool) -> None:
        """A handshake or a listing has had no reply for `hung_after` or longer. Called again as time passes."""

    def tools_listed(self, before: Catalog | None, now: Catalog, announced: bool, at: Moment) -> None:
        pass

    def rule_broken(self, rule: Rule, text: bytes, call: LiveCall | None, at: Moment) -> None:
        pass

    def server_exited(self, how: Exit, lost: list[LiveCall], at: Moment) -> None:
        """Called only if the client was still there."""
