"""Holds arguments and results, within bounds, for as long as a message may need masking against them."""

from typing import Any

from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.messages import Json, canonical, outline_of
from mcpsight.record.protocol.server import RecordedServer

_KIB = 1024
_ALWAYS_HELD = 4 * _KIB
_MOST_HELD = 8 * _KIB * _KIB
"""Of the arguments of all open calls to one server, as JSON. Of further ones, only the outline is held."""
_LARGE_RESULT = 16 * _KIB


class SessionValues:
    def __init__(self, server: RecordedServer) -> None:
        self._server = server

    def call_started(self, call: LiveCall, encoded_arguments: bytes) -> None:
        server, size = self._server, len(encoded_arguments)
        server.privacy.remember_arguments(call.arguments, encoded_arguments)
        if call.thresholds.capture != "shape":
            call.captured = server.privacy.arguments(call.context) or None
        if size <= _ALWAYS_HELD:
            return
        if server.bytes_held + size > _MOST_HELD:
            call.keep_only(outline_of(call.arguments))
        else:
            call.bytes_held = size
            server.bytes_held += size

    def release(self, call: LiveCall) -> None:
        if call.bytes_held:
            self._server.bytes_held -= call.bytes_held
            call.bytes_held = 0
            call.keep_only(outline_of(call.arguments))

    def user_answered(self, call: LiveCall, answer: Any) -> None:
        if answer is not None:
            call.hide(answer)
            self.remember_arguments(answer)

    def remember_arguments(self, arguments: Any) -> None:
        self._server.privacy.remember_arguments(arguments, canonical(arguments))

    def remember_result(self, result: Json, encoded: bytes) -> None:
        if len(encoded) > _LARGE_RESULT:
            # No message repeats a picture, which would push much text out of memory.
            rest = {key: _without_binary(member) for key, member in result.items()}
            if rest != result and (b'"data":"' in encoded or b'"blob":"' in encoded):
                encoded = canonical(rest)
        self._server.privacy.remember_result(encoded)


def _without_binary(blocks: Any) -> Any:
    return [block for block in blocks if not _is_binary(block)] if isinstance(blocks, list) else blocks


def _is_binary(block: Any) -> bool:
    return isinstance(block, dict) and "mimeType" in block and ("data" in block or "blob" in block)
