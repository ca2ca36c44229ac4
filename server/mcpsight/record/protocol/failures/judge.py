"""Gives the verdict on each call and request of a session."""

import re

from mcpsight.events import ERROR_OUTCOMES
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import ToolLists
from mcpsight.record.protocol.errors import Ending, texts_in
from mcpsight.record.protocol.failures.causes import UNKNOWN, Reason, reason_for
from mcpsight.record.protocol.failures.error_types import explained_by_list
from mcpsight.record.protocol.failures.groups import group_id, rules_in, wording_of
from mcpsight.record.protocol.failures.results import LONGEST_READ, error_in, is_empty, tokens_in
from mcpsight.record.protocol.failures.retries import Retries
from mcpsight.record.protocol.failures.tool_kinds import in_view_of, kind_of
from mcpsight.record.protocol.failures.values import values_in
from mcpsight.record.protocol.failures.verdict import Mask, Verdict
from mcpsight.record.protocol.schema import unknown_names
from mcpsight.record.protocol.server import RecordedServer

_TEXT_KEPT = 2000
_SLIP = re.compile(r"\b(?:Name|Type|Reference|Attribute|Index|Key|ZeroDivision)Error: ")


class Judge:
    def __init__(self, server: RecordedServer, lists: ToolLists) -> None:
        self._server = server
        self._lists = lists
        self._retries = Retries()

    def of_call(self, call: LiveCall, ending: Ending, mask: Mask) -> Verdict:
        if ending.outcome == "ok":
            verdict = self._of_result(call, ending, mask)
        elif ending.outcome in ERROR_OUTCOMES:
            verdict = self._of_failure(call, ending, mask)
        else:
            verdict = Verdict(ending.outcome)
        if changed := self._retries.changed_by(call):
            verdict.changed_arguments = list(map(self._server.privacy.argument_name, changed))
        if verdict.cause:
            self._retries.note_failure(call, verdict)
        catalog = self._lists.current or self._server.catalog
        if call.args_shape and catalog and (tool := catalog.tools.get(call.tool_name)):
            verdict.unknown_arguments = unknown_names(tool.get("inputSchema"), call.args_shape)
        return verdict

    def _of_result(self, call: LiveCall, ending: Ending, mask: Mask) -> Verdict:
        result, size = ending.result, ending.size or 0
        texts = texts_in(result) if result else []
        verdict = Verdict("ok", text=texts[0][:_TEXT_KEPT] if texts else "", size=ending.size)
        if result is not None and ending.whole and (size < LONGEST_READ or 0 < sum(map(len, texts)) < LONGEST_READ):
            kind, error = kind_of(call.tool_name), None
            try:
                error = error_in(result, texts, kind, call.arguments) if call.thresholds.unflagged_errors else None
                verdict.empty = is_empty(result, texts, call.arguments)
            except RecursionError:  # What nests so deeply is data.
                pass
            if error:
                return self._of_failure(call, ending._replace(outcome="unflagged_error", text=error), mask)
        # Only a client's own log gives a size with no result, where the client refused the reply for its size.
        was_refused = result is None and size > 0
        if was_refused or size > call.thresholds.large_reply:
            tokens = tokens_in(ending, texts)
            verdict.excess_tokens = tokens if was_refused or tokens > call.thresholds.large_reply else None
        self._server.labels.note_success(call.tool_name)
        return verdict

    def _of_failure(self, call: LiveCall, ending: Ending, mask: Mask) -> Verdict:
        values, raised = values_in(call.arguments), call.raised
        text = ending.text
        if raised and raised.message not in text:
            text = f"{text}: {raised.message}"
        reason = _reason(ending, text, values, raised.name if raised else "")
        if reason.cause == "bug" and not raised and _is_from_the_callers_code(call, text):
            reason = Reason("bad_request", "caller")
        verdict = None
        if ending.outcome != "transport_error":
            verdict = explained_by_list(call, ending, reason, self._lists.current, self._server)
        if verdict is None:
            error_type = raised.name if raised else ending.outcome
            verdict = Verdict(ending.outcome, error_type, mask(text), reason.cause, reason.blame)
        else:
            verdict.error_message = mask(ending.text)
        verdict.text = text[:_TEXT_KEPT]
        wording = rules_in(verdict.invalid_fields or {}) or wording_of(verdict.error_message or "", values)
        status = None if verdict.invalid_fields else reason.status
        verdict.error_group = group_id(call.tool_name, verdict.error_type, verdict.cause, status, wording)
        return verdict


def verdict_on_request(method: str, params: object, ending: Ending, mask: Mask) -> Verdict:
    """For any request but a tool call."""
    if ending.outcome not in ERROR_OUTCOMES:
        return Verdict(ending.outcome)
    values, message = values_in(params), mask(ending.text)
    cause, blame, status = _reason(ending, ending.text, values)
    group = group_id(method, cause, status, wording_of(message or "", values))
    return Verdict(ending.outcome, ending.outcome, message, cause, blame, group)


def _is_from_the_callers_code(call: LiveCall, text: str) -> bool:
    return (
        _SLIP.search(text[-_TEXT_KEPT:]) is not None and in_view_of(call.arguments, kind_of(call.tool_name)).runs_code
    )


def _reason(ending: Ending, text: str, values: list[str], exception: str = "") -> Reason:
    reason = reason_for(text, values, ending.code, exception)
    if ending.blame:
        return Reason(ending.cause or ("bad_request" if ending.blame == "caller" else reason.cause), ending.blame)
    if ending.outcome != "transport_error":
        return reason
    if not text:  # Nothing broke on the way: the server's own process ended.
        return Reason("bug", "server")
    # No tool ran, so no other arguments would have helped.
    return Reason("upstream", "server") if reason is UNKNOWN else reason._replace(blame="server")
