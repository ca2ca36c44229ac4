"""`violation`: a peer broke a rule of the protocol."""

from collections import Counter

from mcpsight.events import Moment, Severity
from mcpsight.privacy import Context
from mcpsight.record.detectors.base import Detector, named
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.observer import Rule
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

_RULES: dict[Rule, tuple[Severity, str, str]] = {
    "text_on_stdout": (
        "warning",
        "The server wrote a line to stdout that is not JSON-RPC",
        "That can break a client: find the stray print() or console.log(), and log to stderr.",
    ),
    "text_on_stdin": (
        "info",
        "The client sent a line that is not JSON-RPC",
        "Servers ignore or refuse it: check what else writes to the server's stdin.",
    ),
    "id_in_use": (
        "warning",
        "A request took the id of one that is still open",
        "A reply can reach the wrong caller: give every request an id of its own.",
    ),
    "id_reused": (
        "info",
        "A request took the id of an earlier one in the session",
        "Most peers accept that, but this protocol revision asks for a new id each time.",
    ),
    "id_type_changed": (
        "info",
        "A reply changed its request's id from a number to a string, or the reverse",
        "A strict client would wait for ever: send the id back exactly as it came.",
    ),
    "reply_to_nothing": (
        "warning",
        "The server replied to a request that is not open",
        "A client may treat that as an error: look for a handler that answers twice or changes the id.",
    ),
    "reply_to_notification": (
        "warning",
        "The server replied to a notification",
        "A strict client hangs up on a reply whose id is null: send nothing for a message that has no id.",
    ),
    "client_reply_to_nothing": (
        "info",
        "The client replied to a request that is not open",
        "Servers ignore it: look for a handler in the client that answers twice or changes the id.",
    ),
    "undeclared_list_changed": (
        "info",
        "The server sent list_changed, though its capabilities say that it sends none",
        "Clients may ignore it: declare listChanged.",
    ),
}
# A server that prints once usually prints all the time. Later findings only say how often.
_REPORTED_AT = {"warning": {1, 2, 3, *(10**power for power in range(1, 10))}, "info": {1}}


class Violations(Detector):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        super().__init__(server, origin)
        self._counts: Counter[Rule] = Counter()

    def rule_broken(self, rule: Rule, text: bytes, call: LiveCall | None, at: Moment) -> None:
        severity, what, advice = _RULES[rule]
        self._counts[rule] += 1
        count = self._counts[rule]
        if count not in _REPORTED_AT[severity]:
            return
        during = f", during a call to {named(call.public_name)}" if call else ""
        often = f" ({count} times in this session)" if count > 1 else ""
        kept = self.server.privacy.content(text[:4096].decode(errors="replace"), call.context if call else Context())
        summary = f"{what}{during}{often}. {advice}"
        self.report("violation", severity, summary, call, at, rule=rule, count=count, text=kept or None)
