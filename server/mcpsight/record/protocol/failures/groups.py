"""The id that failures share when their messages differ only in their values."""

import re

from mcpsight.hashing import digest
from mcpsight.record.protocol.failures.values import own_words

_MOST_WORDS = 16
_ENOUGH_WORDS = 3
_WRAPPERS = re.compile(r"(?:MCP error \S+ |Error (?:executing|calling) tool \S+ |Error: )*")
_MISSING_ARGUMENT = re.compile(r"'(\w+)' is a required property")
_SENTENCE_END = re.compile(r"[.!?] |[\n。;]|(?i:\b(?:available|did you mean|valid options)\b)")
_NOT_A_WORD = re.compile(
    # A token with a digit or a mask in it, a dotted name, a list, or a name in the middle of a sentence.
    r"(?<![\w*.@-])(?a:[\w.@-]*?[\d*@][\w*.@-]*|\w+(?:\.\w+)+)|\[[^\]]*\]|(?<=[a-z,] )[A-Z][a-z]+\b"
)
_OF_ONE_CALL = r"\d+|, got \w+$"
_WORD = re.compile(r"[^\W\d]+")


def group_id(*marks: object) -> str:
    return digest(ascii(marks), 4)


def rules_in(invalid_fields: dict[str, str]) -> list[str]:
    """Which argument broke which rule, in whichever item of a list and with whichever value."""
    return sorted(f"{name} {re.sub(_OF_ONE_CALL, '', rule)}" for name, rule in invalid_fields.items())


def wording_of(message: str, values: list[str]) -> list[str]:
    """The first words of a message that no value changes.

    The id has no key and leaves the machine, so `message` must be masked already: a hash of a secret can be guessed.
    """
    words = _MISSING_ARGUMENT.findall(message)
    message = own_words(_WRAPPERS.sub("", message, count=1), values)
    for sentence in _SENTENCE_END.split(_without_named_part(message, values)):
        words += _WORD.findall(_NOT_A_WORD.sub(" ", sentence).lower())
        if len(words) >= _ENOUGH_WORDS:
            break
    return words[:_MOST_WORDS]


def _without_named_part(message: str, values: list[str]) -> str:
    """A message may end by naming a part of a value, as "no such table: orders" does of a query."""
    start, colon, last = message.strip().rpartition(": ")
    return start if colon and " " not in last and any(last in value for value in values) else message
