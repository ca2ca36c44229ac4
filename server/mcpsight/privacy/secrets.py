"""Finds secrets, by their form and by the name that they stand under. Every pattern runs in linear time."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from mcpsight.privacy.spans import Span, cued_spans

_SECRET_WORDS = (
    r"pass(?:word|wd|phrase|code)s?|secrets?|token|credentials?|authorization|cookies?|signature"
    r"|(?:api|access|account|private|secret|signing|encryption|license|session|master|ssh)[-_ ]?keys?"
    r"|connection[-_ ]?string|(?<![a-z])(?:pass|pwd|pw|auth|bearer|jwt|dsn|pin|otp|cvv|cvc|sig)"
)
_SECRET_WORD_CUES = tuple("pass secret token cred auth cookie sig key string pw bearer jwt dsn pin otp cv".split())  # noqa: SIM905
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS})(?![a-z])")
# Where a browser tool says what it types into: {"element": "Password field", "text": …}
_FORM_FIELD = ("element", "selector", "label", "field")
_LABELS = ("name", "key", *_FORM_FIELD)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")

# "Invalid token: expired" names no token.
_NO_WORDING = (
    r"(?!(?:expired|invalid|missing|required|not|no|none|null|the|is|please|must|failed|set|use|check|you|your|access"
    r"|permission|unauthorized|bad|token|error)(?![^\s.,;:]))"
)

_SIGN_OF_A_SECRET = re.compile(r"[-_:=./]|AIza|eyJ|A[KS]IA|[Bb](?i:earer|asic) ")
_KEY_CUES = (
    *("k-", "k_", "gh", "gl", "xox", "xapp-", "whsec_", "shpat_", "_pat_", "aiza", "ya29.", "sg.", "eyj", "hf_"),
    *("npm_", "xai-", "pypi-", "dop_", "ntn_", "_api_", "akia", "asia", "-----"),
)
_SECRET_FORMS = [
    (
        _KEY_CUES,
        r"(?<![A-Za-z0-9])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|glsa_|xox[a-z]-|xapp-|whsec_|shpat_"
        r"|AIza|ya29\.|SG\.|eyJ)[\w.+/=-]{8,}+"
        r"|(?<![A-Za-z0-9])(?:hf_|npm_|gsk_|xai-|pypi-|dop_v1_|ntn_|lin_api_)[A-Za-z0-9]{24}[\w-]*+"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)",
    ),
    (
        ("bearer ", "basic "),
        r"(?i)\b(?:bearer|basic) ++(?!(?:tokens?|auth[a-z]*|credentials|information|format|scheme|header)(?![\w+/=-]))"
        r"([\w.~+/=-]{6,}+)",
    ),
    (("authorization:", "cookie:"), r"(?i)\b(?:authorization|cookie): ?([^\r\n\"']++)"),
    (("@",), r"://([^\s/?#\"']{1,1000})@"),
    (("hooks",), r"(?:hooks\.slack\.com|discord\.com/api/webhooks)/([\w/-]++)"),
    (
        _SECRET_WORD_CUES,
        rf"(?i)(?:(?:{_SECRET_WORDS}|[?&]key)\\?[\"']? ?(?:=>|[:=]) ?|--(?:[a-z]{{1,20}}-)?(?:{_SECRET_WORDS}) )"
        r"(?:\\?\"([^\"]++)|'([^']++)|" + _NO_WORDING + r"([^\s&,;\"']++))",
    ),
]


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(_WORD_START.sub("_", name).lower()) is not None


def is_secret_name(name: str) -> bool:
    return _is_secret_name(name[:200])


def _names_a_secret(label: object) -> bool:
    return isinstance(label, str) and is_secret_name(label)


def may_hold_a_secret(flat_object: dict[str, Any]) -> bool:
    """A quick test, which spares most calls a walk through their arguments."""
    if ("value" in flat_object or "text" in flat_object) and not flat_object.keys().isdisjoint(_LABELS):
        return True
    return any(map(is_secret_name, flat_object))


def secrets_in(text: str) -> list[Span]:
    return cued_spans(_SECRET_FORMS, text) if _SIGN_OF_A_SECRET.search(text) else []


def members(container: dict[str, Any] | list[Any]) -> Iterator[tuple[Any, Any, bool]]:
    """Each key or index, its value, and whether its place marks it as a secret."""
    if isinstance(container, dict):
        label = container.get("name", container.get("key"))  # {"name": "password", "value": …}
        is_typed_in = any(_names_a_secret(container[key]) for key in _FORM_FIELD if key in container)
        marked = ("value", "text") if is_typed_in else ("value",) if _names_a_secret(label) else ()
        for key, value in container.items():
            yield key, value, key in marked or is_secret_name(key)
        return
    flagged = False  # ["--password", …]
    for index, value in enumerate(container):
        yield index, value, flagged
        flagged = isinstance(value, str) and value.startswith("-") and is_secret_name(value)


def values_in(root: Any, most: int) -> Iterator[tuple[str, bool]]:
    """The first `most` members, outermost first: each string or number as text, and whether it is a secret."""
    containers = [(root if isinstance(root, dict | list) else [root], False)]
    for container, within_secret in containers:
        for _, value, marked in members(container):
            if (most := most - 1) < 0:
                return
            if isinstance(value, dict | list):
                containers.append((value, within_secret or marked))
            elif value is not None and not isinstance(value, bool):
                yield str(value), within_secret or marked
