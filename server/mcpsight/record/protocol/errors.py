"""Reads how a reply ended its request."""

import msgspec

from mcpsight.events import Blame, Cause, Outcome
from mcpsight.record.protocol.messages import Json, Message, canonical, object_at

CONNECTION_CLOSED = -32000
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
URL_ELICITATION_REQUIRED = -32042


class Ending(msgspec.Struct, gc=False):
    outcome: Outcome
    text: str = ""
    code: int | None = None
    result: Json | None = None
    size: int | None = None
    whole: bool = True
    cause: Cause | None = None
    blame: Blame | None = None
    """These two are set where the tap or importer knows better than the text can tell."""
    flaw: str | None = None
    """Why a strict client cannot read the reply."""


def ending_of(message: Message, is_call: bool) -> Ending:
    reply, size, flaw = message.body, message.size, message.flaw
    error = reply.get("error")
    if error is not None:
        details = error if isinstance(error, dict) else {"message": error}
        text, code = details.get("message"), details.get("code")
        code = code if type(code) is int and abs(code) < 2**53 else None
        return Ending("protocol_error", text if isinstance(text, str) else "", code, size=size)
    result = object_at(reply, "result")
    if is_call and result.get("isError") is True:
        return Ending("tool_error", _error_text(result), result=result, size=size)
    if flaw is None and type(reply.get("result")) is not dict:
        flaw = "The result is not an object"
    return Ending("ok", "", None, result, size, message.whole, None, None, flaw)


def texts_in(result: Json) -> list[str]:
    content = result.get("content")
    if not isinstance(content, list):
        return []
    return [block["text"] for block in content if isinstance(block, dict) and isinstance(block.get("text"), str)]


def _error_text(result: Json) -> str:
    if texts := texts_in(result):
        return texts[0]
    error = object_at(result, "structuredContent").get("error")
    return error if isinstance(error, str) else canonical(error).decode() if error else ""
