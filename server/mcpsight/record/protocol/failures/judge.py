"""Gives the verdict on each call and request of a session."""

from mcpsight.events import ERROR_OUTCOMES
from mcpsight.hashing import digest
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import ToolLists
from mcpsight.record.protocol.errors import Ending, classify
from mcpsight.record.protocol.failures.verdict import Mask, Verdict
from mcpsight.record.protocol.server import RecordedServer


class Judge:
    def __init__(self, server: RecordedServer, lists: ToolLists) -> None:
        self._server = server
        self._lists = lists

    def of_call(self, call: LiveCall, ending: Ending, mask: Mask) -> Verdict:
        if ending.outcome not in ERROR_OUTCOMES:
            if ending.outcome == "ok":
                self._server.note_success(call.tool_name)
            return Verdict(ending.outcome, size=ending.size)
        verdict = Verdict(ending.outcome, **classify(call, ending, self._lists.current, self._server))
        text = ending.text
        if call.raised and verdict.error_type == call.raised.name and call.raised.message not in text:
            text = f"{text}: {call.raised.message}"
        verdict.error_message = mask(text)
        is_callers = verdict.error_type in ("invalid_arguments", "unknown_tool")
        verdict.cause, verdict.blame = ("bad_request", "caller") if is_callers else ("unknown", "server")
        verdict.error_group = digest(f"{call.tool_name} {verdict.error_type}", 4)
        return verdict


def verdict_on_request(method: str, params: object, ending: Ending, mask: Mask) -> Verdict:
    """For any request but a tool call."""
    if ending.outcome not in ERROR_OUTCOMES:
        return Verdict(ending.outcome)
    return Verdict(ending.outcome, ending.outcome, mask(ending.text), "unknown", "server", digest(method, 4))
