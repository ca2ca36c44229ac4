"""Gives the verdict on each call and request of a session."""

import re

from msgspec.structs import replace

from mcpsight.events import ERROR_OUTCOMES
from mcpsight.hashing import digest
from mcpsight.privacy import Context, masked_name
from mcpsight.privacy.json_errors import flattened
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import ToolLists
from mcpsight.record.protocol.errors import METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED, Ending, texts_in
from mcpsight.record.protocol.failures.blame import ToolHistory, blame_for, repeated_values
from mcpsight.record.protocol.failures.causes import UNKNOWN, Reason, logged_exception, reason_for
from mcpsight.record.protocol.failures.error_types import explained_by_list
from mcpsight.record.protocol.failures.invalid_results import flaw_in_introduction, flaw_in_result
from mcpsight.record.protocol.failures.results import is_empty, tokens_in
from mcpsight.record.protocol.failures.retries import Retries
from mcpsight.record.protocol.failures.tool_kinds import kind_of_call
from mcpsight.record.protocol.failures.unflagged import Suspect, suspect_in
from mcpsight.record.protocol.failures.values import values_in
from mcpsight.record.protocol.failures.verdict import Verdict
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.pairing import BEFORE_ANY_TOOL
from mcpsight.record.protocol.schema import unknown_names
from mcpsight.record.protocol.server import RecordedServer

_TEXT_KEPT = 2000
_LONGEST_READ = 16_000
"""Errors and empty answers are short, so a longer text is never looked into."""
_TOKENS_ESTIMATED_FROM = 2000
_SLIP = re.compile(r"\b(?:Name|Type|Reference|Attribute|Index|Key|ZeroDivision)Error: |has no attribute|is not defined")
_SAYS_NOTHING = re.compile(r"(?i)(?:error \w+ tool \S+ ?)?(?:internal (?:server )?error)?")
_ABOUT_THE_CLIENT = re.compile(
    r"(?i)protocol.?version|cursor|session.(?:id|not)|(?:already|before) initiali|must accept"
)


class Judge:
    def __init__(self, server: RecordedServer, lists: ToolLists, *, sees_the_wire: bool) -> None:
        """Unless it `sees_the_wire`, results are as a client logged them, in a form of the client's own."""
        self._server = server
        self._lists = lists
        self._sees_the_wire = sees_the_wire
        self._retries = Retries()

    def of_call(self, call: LiveCall, ending: Ending) -> Verdict:
        catalog = self._lists.latest or self._server.catalog
        tool = catalog.tools.get(call.tool_name) if catalog else None
        if ending.outcome == "ok":
            verdict = self._of_result(call, ending, tool)
        elif ending.code == URL_ELICITATION_REQUIRED:  # The user must sign in first, which is nobody's mistake.
            verdict = Verdict("refused")
        elif ending.outcome in ERROR_OUTCOMES:
            verdict = self._of_failure(call, ending)
        else:
            verdict = Verdict(ending.outcome)
        if retry := self._retries.retry_in(call):
            verdict.changed_arguments = list(map(self._server.privacy.argument_name, retry.failed_values))
            if verdict.outcome == "ok" and retry.failed_values:
                self._history_of(call).note_fix(retry.error_group, retry.failed_values, call)
        if verdict.cause:
            self._retries.note_failure(call, verdict)
        if tool and call.args_shape:
            verdict.unknown_arguments = unknown_names(tool.get("inputSchema"), call.args_shape)
        return verdict

    def of_request(self, method: str, params: Json, ending: Ending, context: Context) -> Verdict:
        """For any request but a tool call."""
        is_checked = method in BEFORE_ANY_TOOL and ending.outcome == "ok" and self._sees_the_wire and ending.whole
        if is_checked and (flaw := ending.flaw or flaw_in_introduction(method, ending.result or {})):
            return _invalid(method, flaw)
        if ending.outcome not in ERROR_OUTCOMES or ending.code == URL_ELICITATION_REQUIRED:
            return Verdict("refused" if ending.code else ending.outcome)
        masked = self._server.privacy.error(ending.text, context)
        cause, blame, _ = reason = _reason(ending, ending.text, values_in(params))
        if method in BEFORE_ANY_TOOL:
            blame = "caller" if _is_the_clients_own(method, ending, reason) else "server"
        return Verdict(ending.outcome, ending.outcome, masked.message, cause, blame, masked.group(method))

    def _of_result(self, call: LiveCall, ending: Ending, tool: Json | None) -> Verdict:
        result, size = ending.result, ending.size or 0
        texts = texts_in(result) if result else []
        verdict = Verdict("ok", text=texts[0][:_TEXT_KEPT] if texts else "", size=ending.size)
        if result is not None and ending.whole:
            try:
                if (size < _LONGEST_READ or 0 < sum(map(len, texts)) < _LONGEST_READ) and not ending.flaw:
                    suspect = call.thresholds.unflagged_errors and suspect_in(
                        result, texts, call.tool_name, call.arguments
                    )
                    if suspect and self._is_an_error(call, suspect):
                        return self._of_failure(call, replace(ending, outcome="unflagged_error", text=suspect.error))
                    verdict.empty = is_empty(result, texts, call.arguments)
            except RecursionError:  # What nests so deeply is data.
                pass
            schema = tool.get("outputSchema") if tool and not self._lists.is_outdated else None
            if self._sees_the_wire and (flaw := ending.flaw or flaw_in_result(result, schema, size)):
                return _invalid(call.tool_name, flaw)
        # Only a client's own log gives a size with no result, where the client refused the reply for its size.
        was_refused = result is None and size > 0
        if was_refused or size >= min(_TOKENS_ESTIMATED_FROM, call.thresholds.large_reply):
            verdict.tokens = tokens_in(ending, texts)
            verdict.is_too_large = was_refused or verdict.tokens > call.thresholds.large_reply
        self._server.labels.note_success(call.tool_name)
        if history := self._server.histories.get(call.tool_name):
            history.note_success()
        return verdict

    def _is_an_error(self, call: LiveCall, suspect: Suspect) -> bool:
        return not suspect.is_doubtful or self._history_of(call).proves_error(suspect.error, call)

    def _history_of(self, call: LiveCall) -> ToolHistory:
        name, server = call.tool_name, self._server
        return server.histories.get(name) or server.histories.begin(name, name in server.labels.working)

    def _of_failure(self, call: LiveCall, ending: Ending) -> Verdict:
        values, raised = values_in(call.arguments), call.raised
        text = ending.text
        if raised and raised.message not in text:
            text = f"{text}: {raised.message}"
        exception = raised.name if raised else ""
        sentence = flattened(text)
        reason = _reason(ending, sentence, values, exception)
        if reason is UNKNOWN and sentence is not text:
            reason = _reason(ending, text, values, exception)
        if reason is UNKNOWN and call.stderr:
            exception, reason = logged_exception(b"".join(call.stderr).decode(errors="replace"), values)
            exception = masked_name(exception) or ""
        if reason.cause == "bug" and not raised and _is_from_the_callers_code(call, text):
            reason = Reason("bad_request", "caller")
        is_settled = ending.outcome == "transport_error" or ending.blame is not None
        verdict = None if is_settled else explained_by_list(call, ending, reason, self._lists.current, self._server)
        is_settled |= verdict is not None
        verdict = verdict or Verdict(ending.outcome, exception or ending.outcome, None, reason.cause, reason.blame)
        masked = self._server.privacy.error(text, call.context, raised.constants if raised else ())
        verdict.error_message, verdict.text = masked.message, text[:_TEXT_KEPT]
        # Every tap sees the reply, so the reply makes the group. Only where it says nothing does the exception.
        withheld = raised.name if raised and _SAYS_NOTHING.fullmatch(ending.text) else None
        if text is not ending.text and not withheld:
            masked = self._server.privacy.error(ending.text, call.context)
        group = verdict.error_group = masked.group(call.tool_name, withheld)
        repeated = repeated_values(sentence, values, reason.status)
        verdict.repeats_argument = bool(repeated)
        if not is_settled:
            history = self._history_of(call)
            history.note_failure(group, call)
            verdict.blame = blame_for(call, reason, sentence, repeated, group, history)
        return verdict


def _invalid(name: str | None, flaw: str) -> Verdict:
    """`flaw` is in our own words, with names from the tool's schema."""
    group = digest(ascii([name, re.sub(r"\d+|, got \w+$", "", flaw)]), 6)
    return Verdict("invalid_result", "invalid_result", flaw, "bug", "server", group, text=flaw)


def _is_the_clients_own(method: str, ending: Ending, reason: Reason) -> bool:
    """A handshake or a listing has no arguments to get wrong, so only a few refusals are the client's fault."""
    if ending.blame:
        return ending.blame == "caller"
    if reason.cause in ("rate_limited", "timeout", "upstream"):
        return False
    if method == "server/discover":  # An older server refuses it, and the client then sends `initialize`.
        return bool(ending.text) or ending.outcome != "transport_error"
    if method == "tools/list" and ending.code == METHOD_NOT_FOUND:  # The server has only prompts or resources.
        return True
    return reason.cause != "bug" and _ABOUT_THE_CLIENT.search(ending.text[:_TEXT_KEPT]) is not None


def _is_from_the_callers_code(call: LiveCall, text: str) -> bool:
    return _SLIP.search(text[-_TEXT_KEPT:]) is not None and kind_of_call(call.tool_name, call.arguments).runs_code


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
