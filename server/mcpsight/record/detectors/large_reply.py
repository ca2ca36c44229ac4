"""`large_reply`: a result that is too large for a model's context."""

from mcpsight.events import Moment, Severity
from mcpsight.record.detectors.base import Detector, named
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin
from mcpsight.wording import size


class LargeReplies(Detector):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        super().__init__(server, origin)
        self._warned_of: set[str | None] = set()

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        if call.verdict is None or not call.verdict.is_too_large or call.is_from_app:
            return
        label = call.ids.tool_label or call.tool_name
        severity: Severity = "info" if label in self._warned_of else "warning"
        self._warned_of.add(label)
        summary = (
            f"{named(call.public_name)} returned {size(call.verdict.size)}, which a client may refuse or cut. "
            "Give the tool paging, a filter or a smaller default."
        )
        self.report(
            "large_reply", severity, summary, call, at, count=call.verdict.tokens, content_length=call.verdict.size
        )
