"""Applies the capture level to one server's arguments, results and messages."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.hashing import digest
from mcpsight.privacy.captured import LOOKAHEAD, MaskedCopy
from mcpsight.privacy.memory import Recent, spelled, spelled_json
from mcpsight.privacy.names import masked_name, short_name
from mcpsight.privacy.secrets import may_hold_a_secret, secrets_in, values_in
from mcpsight.privacy.spans import Span, hide, occurrences_in, pattern
from mcpsight.settings import Capture

if TYPE_CHECKING:
    from mcpsight.privacy.vocabulary import Definitions

MESSAGE_LIMIT = 400
"""Characters kept, after masking."""

_KIB = 1024
_MESSAGE_READ = 1600
_MESSAGE_LOOKAHEAD = 400
_ARGUMENTS_READ = 256 * _KIB
_SHORTEST_SECRET = 4
_MOST_PLAIN_NAMES = 4096
_MOST_CREDENTIAL_SETS = 16
_MOST_SECRETS = 256
_LONGEST_SECRET = 4096
_MEMBERS_CHECKED_ALWAYS = 256
_MEMBERS_CHECKED_FOR_A_TEXT = 10_000
_COLOUR = r"(?:\x1b|\\u001b)\[[0-9;]*m"
# Stack frames hold source lines and paths, and would use up the room for the cause.
_FRAMES = r"(?m)^ +File \".*\n(?: {4}.*\n)*|\n[ \t]+at .*(?::(?:line )?\d+\)?|<anonymous>\)?|\))\r?$"


class MaskedError(NamedTuple):
    message: str | None
    wording: tuple[str, ...]

    def group(self, subject: str | None, exception: str | None = None) -> str:
        """The id that errors of one tool or method share. It has no key, so no value may go into it."""
        return digest(ascii((subject, exception, self.wording)), 6)


class Context:
    """The request that a text belongs to."""

    def __init__(
        self,
        arguments: Any = None,
        never_kept: Sequence[Any] = (),
        *,
        capture: Capture | None = None,
        names: Iterable[str] = (),
        whole: bool = True,
    ) -> None:
        """`never_kept` is masked at every level, and `names` are kept. Unless `whole`, some values were not seen."""
        self.arguments, self.never_kept = arguments, never_kept
        self.capture, self.names, self.whole = capture, names, whole
        self._read: tuple[list[str], set[str]] | None = None

    def values_and_secrets(self) -> tuple[list[str], set[str]]:
        if self._read is None:
            found = list(values_in(self.arguments, _MEMBERS_CHECKED_FOR_A_TEXT))
            secrets = {value for value, is_secret in found if is_secret}
            text = "\n".join([value[: MAX_LINE_BYTES + LOOKAHEAD] for value, _ in found])[: 2 * MAX_LINE_BYTES]
            secrets.update([text[start:end] for start, end in secrets_in(text)])
            self._read = (
                [value for value, _ in found],
                {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET},
            )
        return self._read

    def spelled_arguments(self) -> bytes:
        try:
            encoded = msgspec.json.encode([self.arguments, *self.never_kept])
        except RecursionError:
            return b""
        if len(encoded) > _ARGUMENTS_READ:
            encoded = b"%b %b" % (encoded[: _ARGUMENTS_READ // 2], encoded[-_ARGUMENTS_READ // 2 :])
        return spelled_json(encoded)


class Privacy:
    def __init__(self, capture: Capture, key: bytes, known_secrets: Iterable[str] = ()) -> None:
        self.capture = capture
        """The level for a text that belongs to no one tool."""
        self.key = key
        self._known_secrets = list(known_secrets)
        self._credentials: dict[tuple[str, ...], None] = {}
        self._earlier_secrets: dict[str, None] = {}
        # Held apart, so that one large result cannot push out every argument.
        self._recent_arguments, self._recent_results = Recent(256 * _KIB), Recent(512 * _KIB)
        self._plain_names: set[str] = set()
        self._tools: Mapping[str, Any] = {}
        self._definitions: Definitions | None = None

    def digest(self, data: bytes) -> str:
        """Keyed, because the plain hash of a short value can be guessed."""
        return digest(data, key=self.key)

    def learn(self, tools: Mapping[str, Any]) -> None:
        self._tools, self._definitions = tools, None

    @property
    def definitions(self) -> "Definitions":
        if self._definitions is None:
            from mcpsight.privacy.vocabulary import Definitions

            self._definitions = Definitions(self._tools.values())
        return self._definitions

    def argument_name(self, name: str) -> str:
        """As an event may hold it. A model can use data as a key."""
        if name in self._plain_names:
            return name
        masked = masked_name(name, is_suspect=name.isascii() or bool(self._tools)) or ""
        if masked == name and name.isascii() and len(self._plain_names) < _MOST_PLAIN_NAMES:
            self._plain_names.add(name)
        return masked if masked == name or name not in self.definitions.names else short_name(name) or ""

    def remember_arguments(self, arguments: Any, encoded: bytes) -> None:
        self._recent_arguments.add(encoded)
        is_flat = isinstance(arguments, dict) and b"[" not in encoded and encoded.find(b"{", 1) < 0
        if not is_flat or may_hold_a_secret(arguments):
            self._remember_secrets(value for value, secret in values_in(arguments, _MEMBERS_CHECKED_ALWAYS) if secret)

    def remember_result(self, encoded: bytes) -> None:
        self._recent_results.add(encoded)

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

    def message(self, text: str, context: Context, *, constants: Iterable[str] = ()) -> str | None:
        """A log record's text or the like, without its data."""
        return self.error(text, context, constants).message

    def error(self, text: str, context: Context, constants: Iterable[str] = ()) -> MaskedError:
        """An error's text without its data. `constants` are the strings of the code that raised it, where known."""
        from mcpsight.privacy.json_errors import flattened
        from mcpsight.privacy.message import JudgedText

        if text.startswith('"'):
            with suppress(ValueError):  # A message that was encoded as JSON once too often.
                text = msgspec.json.decode(text, type=str)
        sentence = _cleaned(flattened(text))
        if not sentence:
            return MaskedError(None, ())
        capture = (context.capture or self.capture) if context.whole else "shape"
        arguments = context.spelled_arguments()
        judged = JudgedText(sentence, context.names, context.values_and_secrets()[0], arguments)
        if capture == "full":
            text, spans = _cleaned(text), []
        else:
            text = sentence
            spans = judged.spans_to_mask(self.definitions, constants, (self._recent_arguments, self._recent_results))
        if capture == "arguments":
            spans = [span for span in spans if b" %b " % spelled(text[slice(*span)]) not in arguments]
        spans += secrets_in(text) + occurrences_in(text, self._secrets(context)) + _answers_in(text, context.never_kept)
        kept = hide(text, spans, _MESSAGE_READ)
        return MaskedError(kept if len(kept) <= MESSAGE_LIMIT else kept[:MESSAGE_LIMIT] + "…", judged.wording)

    def arguments(self, context: Context) -> Any:
        if (context.capture or self.capture) == "shape":
            return None
        self._remember_secrets(context.values_and_secrets()[1])
        return MaskedCopy(self._secrets(context)).of(context.arguments)

    def content(self, value: Any, context: Context) -> Any:
        """A result, or other text that a peer sent or printed."""
        return MaskedCopy(self._secrets(context)).of(value) if (context.capture or self.capture) == "full" else None

    def _secrets(self, context: Context) -> list[str]:
        own = context.values_and_secrets()[1]
        return [*self._known_secrets, *set().union(*self._credentials), *self._earlier_secrets, *own]


def _cleaned(text: str) -> str:
    text = text[: 16 * _MESSAGE_READ]
    if "[" in text:
        text = pattern(_COLOUR).sub("", text)
    if "\n" in text:
        text = pattern(_FRAMES).sub("", text)
    return unicodedata.normalize("NFC", text.strip()[: _MESSAGE_READ + _MESSAGE_LOOKAHEAD])


def _answers_in(text: str, never_kept: Sequence[Any]) -> list[Span]:
    """Where the text has a value that no capture level keeps, or an unlisted word of one."""
    if not never_kept:
        return []
    from mcpsight.privacy.vocabulary import is_common

    values = [value[:_LONGEST_SECRET] for value, _ in values_in(list(never_kept), _MEMBERS_CHECKED_ALWAYS)]
    words = {word for value in values for word in re.findall(r"\w+", value.lower()) if not is_common(word)}
    spans = [word.span() for word in re.finditer(r"\w+", text) if word[0].lower() in words]
    return spans + occurrences_in(text, [value for value in values if len(value) > 2 and not is_common(value)])
