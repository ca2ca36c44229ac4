"""Copies arguments and results for the capture levels that keep them."""

from typing import Any

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.privacy.secrets import members, secrets_in
from mcpsight.privacy.spans import MASK, hide, occurrences_in

LOOKAHEAD = 1024
"""A search runs this far past a cut, to recognise a secret that straddles it."""
_DEEPEST = 32


class MaskedCopy:
    """Copies a JSON value without its secrets, and stops where an event could hold no more."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._room = 2 * MAX_LINE_BYTES

    def of(self, value: Any, depth: int = 0) -> Any:
        self._room -= 2
        if isinstance(value, str):
            text = value[: MAX_LINE_BYTES + LOOKAHEAD]
            self._room -= min(len(text), MAX_LINE_BYTES // 2)
            return hide(text, secrets_in(text) + occurrences_in(text, self._secrets), MAX_LINE_BYTES)
        if not isinstance(value, dict | list):
            return value
        if depth >= _DEEPEST:
            return "…"
        copy = {}
        for key, member, secret in members(value):
            if self._room <= 0:
                break
            copy[self.of(key)] = MASK if secret else self.of(member, depth + 1)
        return copy if isinstance(value, dict) else list(copy.values())
