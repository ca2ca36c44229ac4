"""Decides what of a peer's data may enter an event. Nothing else in mcpsight does. See docs/privacy.md."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.hashing import digest
from mcpsight.privacy.masking import (
    MASK,
    Echoes,
    hide,
    is_secret_name,
    occurrences_in,
    personal_data_in,
    secrets_in,
)
from mcpsight.settings import Capture

NAME_LIMIT = 128
MESSAGE_LIMIT = 400
# The search runs this far past a cut, to recognise a secret that straddles it.
_LOOKAHEAD = 1024
_DEEPEST = 32
_SHORTEST_SECRET = 4
_MOST_REMEMBERED = 64
_LENGTHS_REMEMBERED = range(6, 4096)


class Context:
    """The JSON values that a text may repeat. They are searched once, however many texts there are."""

    def __init__(self, arguments: Sequence[Any] = (), never_kept: Sequence[Any] = ()) -> None:
        self._arguments, self._never_kept = arguments, never_kept
        self._echoes: Echoes | None = None

    def is_of(self, arguments: Sequence[Any], never_kept: Sequence[Any]) -> bool:
        return list(map(id, [*arguments, *never_kept])) == list(map(id, [*self._arguments, *self._never_kept]))

    @cached_property
    def secrets(self) -> set[str]:
        found: set[str] = set()
        for value, secret in _values(self._arguments):
            text = value[: MAX_LINE_BYTES + _LOOKAHEAD]
            found.update([value] if secret else (text[start:end] for start, end in secrets_in(text)))
        return found

    def echoes(self, capture: Capture) -> Echoes:
        if self._echoes is None:
            unwanted = [*self._never_kept, *(self._arguments if capture == "shape" else ())]
            self._echoes = Echoes([*self.secrets, *(value for value, _ in _values(unwanted))])
        return self._echoes


class Privacy:
    def __init__(self, capture: Capture, key: bytes, known_secrets: Iterable[str] = ()) -> None:
        self.capture = capture
        self._key = key
        self._known_secrets = list(known_secrets)
        self._earlier_secrets: dict[str, None] = {}

    def digest(self, data: bytes) -> str:
        """Keyed, because the plain hash of a short value can be guessed."""
        return digest(data, key=self._key)

    def remember_secrets(self, arguments: Any) -> None:
        """A server may repeat a login's password in the error of a later call."""
        for name, given in islice(arguments.items(), _MOST_REMEMBERED) if isinstance(arguments, dict) else ():
            if is_secret_name(name) and isinstance(given, str) and len(given) in _LENGTHS_REMEMBERED:
                self._earlier_secrets[given] = None
                if len(self._earlier_secrets) > _MOST_REMEMBERED:
                    del self._earlier_secrets[next(iter(self._earlier_secrets))]

    def message(self, text: str, context: Context) -> str | None:
        """An error's or a log record's text, less all that it repeats of the context."""
        text = text.strip()[: MESSAGE_LIMIT + _LOOKAHEAD]
        spans = secrets_in(text) + occurrences_in(text, [*self._known_secrets, *self._earlier_secrets])
        spans += context.echoes(self.capture).in_text(text[: MESSAGE_LIMIT + 16])
        if self.capture != "full":
            spans += personal_data_in(text)
        return hide(text, spans, MESSAGE_LIMIT) or None

    def arguments(self, arguments: Any) -> Any:
        return None if self.capture == "shape" else self._captured(arguments, Context([arguments]))

    def content(self, value: Any, context: Context) -> Any:
        """A result, or other text that a peer sent or printed."""
        return self._captured(value, context) if self.capture == "full" else None

    def _captured(self, value: Any, context: Context) -> Any:
        secrets = [secret for secret in context.secrets if len(secret) >= _SHORTEST_SECRET]
        return _MaskedCopy([*self._known_secrets, *self._earlier_secrets, *secrets]).of(value)


def short_name(name: object, limit: int = NAME_LIMIT) -> str | None:
    """A name or a definition that a peer chose, cut to a limit and without secrets."""
    if not isinstance(name, str) or not name:
        return None
    return _short_name(name[: limit + _LOOKAHEAD], limit)


@lru_cache(maxsize=1024)
def _short_name(name: str, limit: int) -> str:
    return hide(name, secrets_in(name), limit)


def recorded_name(server_name: str) -> str:
    """A server's name as its events give it."""
    return short_name(printable(server_name.strip()), 120) or "server"


def printable(text: str) -> str:
    """`text` with escapes, line breaks and direction marks spelled out, so that it can only be read."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _members(container: dict[str, Any] | list[Any]) -> Iterator[tuple[Any, Any, bool]]:
    """Each key or index, its value, and whether its place marks it as a secret."""
    if isinstance(container, dict):
        label = container.get("name", container.get("key"))
        labelled = isinstance(label, str) and is_secret_name(label)  # {"name": "password", "value": …}
        for key, value in container.items():
            yield key, value, is_secret_name(key) or (labelled and key == "value")
        return
    flagged = False  # ["--password", …]
    for index, value in enumerate(container):
        yield index, value, flagged
        flagged = isinstance(value, str) and value.startswith("-") and is_secret_name(value)


def _values(roots: Sequence[Any]) -> Iterator[tuple[str, bool]]:
    """Every value as text, and whether it is a secret. Keys below the top level can be data too."""
    stack = [(root, False, True) for root in roots]
    while stack:
        value, secret, top = stack.pop()
        if isinstance(value, dict | list):
            stack += [(member, secret or marked, False) for _, member, marked in _members(value)]
            if isinstance(value, dict) and not top:
                yield from ((key, False) for key in value)
        elif value is not None and not isinstance(value, bool):
            yield str(value), secret


class _MaskedCopy:
    """Copies a JSON value without its secrets, and stops where an event could hold no more."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._room = 2 * MAX_LINE_BYTES

    def of(self, value: Any, depth: int = 0) -> Any:
        self._room -= 2
        if isinstance(value, str):
            text = value[: MAX_LINE_BYTES + _LOOKAHEAD]
            self._room -= min(len(text), MAX_LINE_BYTES // 2)
            return hide(text, secrets_in(text) + occurrences_in(text, self._secrets), MAX_LINE_BYTES)
        if not isinstance(value, dict | list):
            return value
        if depth >= _DEEPEST:
            return "…"
        copy = {}
        for key, member, secret in _members(value):
            if self._room <= 0:
                break
            copy[self.of(key)] = MASK if secret else self.of(member, depth + 1)
        return copy if isinstance(value, dict) else list(copy.values())
