"""Applies the capture level to one server's arguments, results and messages."""

import re
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.hashing import digest
from mcpsight.privacy.captured import LOOKAHEAD, MaskedCopy
from mcpsight.privacy.memory import Memory, Recent
from mcpsight.privacy.names import masked_name, short_name
from mcpsight.privacy.secrets import is_secret_name, secrets_in, values_in
from mcpsight.privacy.spans import Span, hide, occurrences_in
from mcpsight.settings import Capture

if TYPE_CHECKING:
    from mcpsight.privacy.vocabulary import Vocabulary

MESSAGE_LIMIT = 400
"""Characters kept, after masking."""

_MIB = 1024 * 1024
_MESSAGE_READ = 1600
_MESSAGE_LOOKAHEAD = 400
_SHORTEST_SECRET = 4
_MOST_PLAIN_NAMES = 4096
_MOST_CREDENTIAL_SETS = 16
_MOST_SECRETS = 256
_LONGEST_SECRET = 4096
_MEMBERS_CHECKED_ALWAYS = 256
_MEMBERS_CHECKED_FOR_A_TEXT = 10_000
_QUOTES = ("'", '"', "“", "«", "「")
_COLOUR = re.compile(r"(?:\x1b|\\u001b)\[[0-9;]*m")
# Stack frames hold source lines and paths, and would use up the room for the cause.
_FRAMES = re.compile(r"(?m)^ +File \".*\n(?: {4}.*\n)*|\n[ \t]+at .*(?::(?:line )?\d+\)?|<anonymous>\)?|\))\r?$")


class Context:
    """The request that a text belongs to. It is searched once, however many texts there are."""

    def __init__(
        self,
        arguments: Any = None,
        never_kept: Sequence[Any] = (),
        *,
        capture: Capture | None = None,
        names: Container[str] = (),
        whole: bool = True,
        session: Memory | None = None,
    ) -> None:
        """`never_kept` is masked at every level, and `names` are kept. Unless `whole`, some values were not seen."""
        self.arguments, self.never_kept = arguments, never_kept
        self.capture, self.names, self.whole, self.session = capture, names, whole, session

    @cached_property
    def values(self) -> list[tuple[str, bool]]:
        return list(values_in(self.arguments, _MEMBERS_CHECKED_FOR_A_TEXT))

    @cached_property
    def secrets(self) -> set[str]:
        found = {value for value, is_secret in self.values if is_secret}
        text = "\n".join(value[: MAX_LINE_BYTES + LOOKAHEAD] for value, _ in self.values)[: 2 * MAX_LINE_BYTES]
        found.update(text[start:end] for start, end in secrets_in(text))
        return {secret for secret in found if len(secret) >= _SHORTEST_SECRET}

    @cached_property
    def searchable(self) -> Recent:
        return _searchable([self.arguments, *self.never_kept], self.whole)

    @cached_property
    def searchable_never_kept(self) -> Recent:
        return _searchable(self.never_kept, whole=True)


def _searchable(values: Sequence[Any], whole: bool) -> Recent:
    recent = Recent(2 * _MIB)
    with suppress(RecursionError):
        recent.add(msgspec.json.encode(values), whole)
        return recent
    recent.add(b"", whole=False)
    return recent


class Privacy:
    def __init__(self, capture: Capture, key: bytes, known_secrets: Iterable[str] = ()) -> None:
        self.capture = capture
        """The level for a text that belongs to no one tool."""
        self._key = key
        self._known_secrets = list(known_secrets)
        self._credentials: dict[tuple[str, ...], None] = {}
        self._earlier_secrets: dict[str, None] = {}
        self._memory = Memory(_MIB, 2 * _MIB)
        self._plain_names: set[str] = set()
        self._tools: Mapping[str, Any] = {}
        self._vocabulary: Vocabulary | None = None

    def digest(self, data: bytes) -> str:
        """Keyed, because the plain hash of a short value can be guessed."""
        return digest(data, key=self._key)

    def learn(self, tools: Mapping[str, Any]) -> None:
        self._tools, self._vocabulary = tools, None

    @property
    def vocabulary(self) -> "Vocabulary":
        if self._vocabulary is None:
            from mcpsight.privacy.vocabulary import Vocabulary

            self._vocabulary = Vocabulary(self._tools.values())
        return self._vocabulary

    def argument_name(self, name: str) -> str:
        """As an event may hold it. A model can use data as a key."""
        if name in self._plain_names:
            return name
        masked = masked_name(name, is_suspect=name.isascii() or bool(self._tools)) or ""
        if masked == name and name.isascii() and len(self._plain_names) < _MOST_PLAIN_NAMES:
            self._plain_names.add(name)
        return masked if masked == name or name not in self.vocabulary.names else short_name(name) or ""

    def remember_arguments(self, arguments: Any, encoded: bytes, whole: bool, session: Memory | None) -> None:
        self._memory.arguments.add(encoded, whole)
        if session:
            session.arguments.add(encoded)
        is_flat = isinstance(arguments, dict) and b"[" not in encoded and encoded.find(b"{", 1) < 0
        if not is_flat or "value" in arguments or "text" in arguments or any(map(is_secret_name, arguments)):
            self._remember_secrets(value for value, secret in values_in(arguments, _MEMBERS_CHECKED_ALWAYS) if secret)

    def remember_result(self, encoded: bytes, whole: bool, session: Memory | None) -> None:
        self._memory.results.add(encoded, whole)
        if session:
            session.results.add(encoded)

    def missed_some_values(self) -> None:
        """For a while, messages then keep only the words that are known as the server's own."""
        self._memory.results.add(b"", whole=False)

    def remember_credentials(self, credentials: tuple[str, ...]) -> None:
        """Takes those of one HTTP request, which are then masked at every level."""
        self._credentials.pop(credentials, None)
        self._credentials[credentials] = None
        if len(self._credentials) > _MOST_CREDENTIAL_SETS:
            del self._credentials[next(iter(self._credentials))]

    def _remember_secrets(self, secrets: Iterable[str]) -> None:
        """Secrets are remembered for longer than other values, and are masked at every level."""
        for secret in secrets:
            if (6 if secret.isalpha() else _SHORTEST_SECRET) <= len(secret) <= _LONGEST_SECRET:
                self._earlier_secrets.pop(secret, None)
                self._earlier_secrets[secret] = None
                if len(self._earlier_secrets) > _MOST_SECRETS:
                    del self._earlier_secrets[next(iter(self._earlier_secrets))]

    def message(self, text: str, context: Context, *, trusted: bool = True, wording: Container[str] = ()) -> str | None:
        """An error's or a log record's text, without its data.

        A text is `trusted` if it is known to be a message. Any other keeps only known words, and those of `wording`.
        """
        text = _FRAMES.sub("", _COLOUR.sub("", text[: 16 * _MESSAGE_READ])).strip()[
            : _MESSAGE_READ + _MESSAGE_LOOKAHEAD
        ]
        text = unicodedata.normalize("NFC", text)
        if text.startswith('"'):
            with suppress(ValueError):  # A message that was encoded as JSON once too often.
                text, trusted = msgspec.json.decode(text, type=str), False
        if not text:
            return None
        spans = secrets_in(text) + occurrences_in(text, self._secrets(context))
        spans += self._data_in(text, context, trusted, wording)
        kept = hide(text, spans, _MESSAGE_READ)
        # An error is not remembered as a result, or its wording would be masked the next time. What it quotes is.
        quoted = " ".join(text[start:end] for start, end in spans if text[start - 1 : start] in _QUOTES).lower()
        if words := set(quoted.split()) - set(re.findall(r"\w+", kept.lower())):
            self.remember_result(
                msgspec.json.encode(" ".join(sorted(filter(str.isalnum, words)))), True, context.session
            )
        return kept if len(kept) <= MESSAGE_LIMIT else kept[:MESSAGE_LIMIT] + "…"

    def _data_in(self, text: str, context: Context, trusted: bool, wording: Container[str]) -> list[Span]:
        from mcpsight.privacy.message import Message, literal_echoes
        from mcpsight.privacy.words import spelled

        capture = context.capture or self.capture
        message = Message(text, self.vocabulary, context.names, wording)
        spans = message.echoes(context.searchable_never_kept) if context.never_kept else []
        if capture == "full" and context.whole:
            return spans
        own, earlier = context.searchable, [self._memory.arguments, self._memory.results]
        # Of values that were not kept, it cannot be told whether the text repeats them.
        trusted = trusted and not any(recent.is_incomplete for recent in (own, *earlier))
        if context.session:
            earlier = [context.session.arguments, context.session.results, *earlier]
        data = message.data(own, earlier, trusted=trusted) + literal_echoes(
            text, [value for value, _ in context.values]
        )
        if capture != "shape" and context.whole:
            data = [span for span in data if not own.holds(b" %b " % spelled(text[slice(*span)]))]
        return spans + data

    def arguments(self, context: Context) -> Any:
        if (context.capture or self.capture) == "shape":
            return None
        self._remember_secrets(context.secrets)
        return MaskedCopy(self._secrets(context)).of(context.arguments)

    def content(self, value: Any, context: Context) -> Any:
        """A result, or other text that a peer sent or printed."""
        return MaskedCopy(self._secrets(context)).of(value) if (context.capture or self.capture) == "full" else None

    def _secrets(self, context: Context) -> list[str]:
        return [*self._known_secrets, *set().union(*self._credentials), *self._earlier_secrets, *context.secrets]
