"""Names and ids that a peer chooses. Most are plain and stay as they are, but a model can put a whole call into one."""

import re
from functools import lru_cache

from mcpsight.privacy.captured import LOOKAHEAD
from mcpsight.privacy.secrets import secrets_in
from mcpsight.privacy.spans import MASK, Span, hide, spans_of

NAME_LIMIT = 128

_PLAIN = re.compile(r"[A-Za-z0-9_$][A-Za-z0-9_$.:-]*+(?:/[A-Za-z_-]++){0,3}")
_MODELS_ID = re.compile(r"(?:toolu_(?:vrtx_|bdrk_)?|call_)[A-Za-z0-9]{1,32}")
_PHONE_OR_SSN = r"(?<![A-Za-z0-9-])\d{3}[-. ]\d{2,3}[-. ]\d{4}(?![A-Za-z0-9-])"
_LONG_NUMBER = r"\d(?:[-_. ]?\d){5,}"
_VALUE_OR_OWNER = r"=(.+)|\"([^\"]+)|(\w+(?: [A-Z]\w+)?)['\u2019]s\b"
_CALL_SYNTAX = r"(?s)[(\[{](.+?)[)\]}]?\Z|[=?](.+)"


def short_name(name: object, limit: int = NAME_LIMIT) -> str | None:
    """What a server defines or a user configures, cut to a limit and without secrets."""
    if not isinstance(name, str) or not name:
        return None
    return _short_name(name[: limit + LOOKAHEAD], limit)


@lru_cache(maxsize=1024)
def _short_name(name: str, limit: int) -> str:
    return hide(name, secrets_in(name), limit)


def masked_name(name: object, *, is_suspect: bool = False) -> str | None:
    """The name of a tool, an argument, a method or a logger that no tool definition vouches for.

    One that `is_suspect` is known to be none of the server's, and also loses what looks like a person's name.
    """
    return _masked_name(name[: NAME_LIMIT + LOOKAHEAD], is_suspect) if isinstance(name, str) and name else None


@lru_cache(maxsize=1024)
def _masked_name(name: str, is_suspect: bool) -> str:
    spans = secrets_in(name) + spans_of(_LONG_NUMBER, name)
    if not _PLAIN.fullmatch(name):
        spans += spans_of(_CALL_SYNTAX, name) + _places_in(name)
    head = re.split(r"[(\[{]", name, maxsplit=1)[0]
    if " " in head or (is_suspect and not (head.isascii() and head.islower())):
        spans += _proper_names_in(head)
    return hide(name, spans, NAME_LIMIT)


def masked_id(text: object) -> str | None:
    """An id that a client gave to a request or a call."""
    if not isinstance(text, str) or not text:
        return None
    if _MODELS_ID.fullmatch(text):
        return text
    return _masked_id(text[: NAME_LIMIT + LOOKAHEAD])


@lru_cache(maxsize=1)  # An imported call's id is also its request's.
def _masked_id(text: str) -> str:
    if _PLAIN.fullmatch(text) and "/" not in text:
        return hide(text, secrets_in(text) + spans_of(_PHONE_OR_SSN, text), NAME_LIMIT)
    return MASK if len(text) > 2 else text


def masked_product(text: object) -> str | None:
    """A program's name or version, which may well hold spaces, brackets and long numbers."""
    return _masked_product(text[: NAME_LIMIT + LOOKAHEAD]) if isinstance(text, str) and text else None


@lru_cache(maxsize=256)
def _masked_product(text: str) -> str:
    spans = secrets_in(text) + spans_of(_PHONE_OR_SSN, text)
    if not re.fullmatch(r"[\w .()+-]*", text):
        from mcpsight.privacy.places import ABSOLUTE_PATH, EMAIL, URL

        for source in (EMAIL, URL, ABSOLUTE_PATH, _VALUE_OR_OWNER):
            spans += spans_of(source, text)
    return hide(text, spans, NAME_LIMIT)


def _places_in(name: str) -> list[Span]:
    from mcpsight.privacy.places import data_in, quotations_in

    return data_in(name) + list(quotations_in(name))


def _proper_names_in(name: str) -> list[Span]:
    """From the first uncommon word that is capitalised, is not ASCII or follows a space, to the end."""
    from mcpsight.privacy.common_words import GIVEN_NAMES
    from mcpsight.privacy.vocabulary import is_common

    for word in re.finditer(
        r"(?<![^\W_])[A-Z][a-z]++(?![^\W_])|(?<= )[^\W_]+|[^\W_]*?[^\x00-\x7f]\w*|\A[A-Z]+(?= )", name
    ):
        if not is_common(word[0]) or (word[0].istitle() and word[0].lower() in GIVEN_NAMES):
            return [(word.start(), len(name))]
    return []


def recorded_name(server_name: str) -> str:
    """A server's name as its events give it."""
    return short_name(printable(server_name.strip()), 120) or "server"


def printable(text: str) -> str:
    """`text` with escapes, line breaks and direction marks spelled out, so that it can only be read."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
