"""Turns an error that is JSON into a sentence: what it says, its first nested reason, and its codes."""

import json
from collections.abc import Iterator
from typing import Any

from mcpsight.privacy.spans import pattern

_LONGEST = 256 * 1024
_DEEPEST = 8
_MOST_SENTENCES = 3
_JSON_START = r'\{\s*"|\[\s*\{\s*"'
_REASON_KEY = (
    r"(?i)\w*(?:err|error|reason|cause|exception|failure|problem|issue|violation)s?"
    r"(?:_?(?:message|msg|text|details?|description)s?)?|details?|stderr"
)
# Records have these keys too, so they count only at the top or under a key of the kind above.
_MESSAGE_KEY = (
    r"(?i)(?:status_?)?(?:message|msg|text)s?|description|title|summary|info|data|body|content|response|results?"
)
_ECHO_KEY = r"(?i)input|request|arguments|args|params|payload|ctx|value|stack|trace(?:back)?|warnings?"
_CODE_KEY = r"(?i)(?:err(?:or)?|status|exit|http)?_?(?:code|status)|(?:error_?)?type|errno|expected"
_FIELD_KEY = r"path|loc|field|param|parameter|property"


def flattened(text: str, depth: int = 0) -> str:
    """`text` with its JSON in words. A text without JSON, or whose JSON has no sentence, comes back as it is."""
    if "{" not in text or depth > 2 or not (start := pattern(_JSON_START).search(text, 0, 2000)):
        return text
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text[:_LONGEST], start.start())
    except (ValueError, RecursionError):
        return text
    sentences: dict[str, None] = {}
    notes: dict[str, str] = {}
    for key, found in _explanations(value, "error", 0):
        if not key and len(sentences) < _MOST_SENTENCES:
            sentences[flattened(found.strip(), depth + 1).removesuffix(".")] = None
        elif key:
            notes.setdefault(key, found)
    if not sentences:
        return text
    codes = ", ".join(f"{key} {found}" for key, found in notes.items() if found not in sentences)
    said = text[: start.start()] + ": ".join(sentences) + (f" ({codes})" if codes else "") + text[end:]
    return said.encode(errors="replace").decode()  # An escape can stand for half of a surrogate pair.


def _explanations(value: Any, kind: str, depth: int) -> Iterator[tuple[str, str]]:
    """Each sentence with an empty key, and each code with its name. `kind` is "error" where a string is a sentence."""
    if isinstance(value, str) and kind == "error" and value.strip():
        yield "", value
    elif isinstance(value, list) and depth < _DEEPEST:
        for item in value[:100]:
            found = list(_explanations(item, kind, depth + 1))
            if any(not key for key, _ in found):
                yield from found
                return
    elif isinstance(value, dict) and depth < _DEEPEST:
        # An object's own sentences come before those nested in it.
        for key, member in sorted(value.items(), key=lambda item: isinstance(item[1], dict | list)):
            yield from _of_member(key[:64], member, kind, depth)


def _of_member(key: str, member: Any, kind: str, depth: int) -> Iterator[tuple[str, str]]:
    if pattern(_CODE_KEY).fullmatch(key):
        if kind == "error" and type(member) in (str, int) and str(member).lower() not in ("error", "failed", ""):
            yield (
                ("expected" if key == "expected" else "status" if "status" in key.lower() else "code"),
                str(member)[:64],
            )
    elif pattern(_FIELD_KEY).fullmatch(key):
        name = (
            next((step for step in reversed(member) if isinstance(step, str)), None)
            if isinstance(member, list)
            else member
        )
        if kind == "error" and isinstance(name, str) and name.isidentifier():
            yield "field", f"'{name}'"
    elif pattern(_REASON_KEY).fullmatch(key):
        yield from _explanations(member, "error", depth + 1)
    elif pattern(_MESSAGE_KEY).fullmatch(key):
        yield from _explanations(member, kind, depth + 1)
    elif not pattern(_ECHO_KEY).fullmatch(key):
        # As in {"errors": {"email": ["is taken"]}}.
        is_list_of_reasons = kind == "error" and depth > 0 and isinstance(member, list) and " " in str(member[:1])
        yield from _explanations(member, "error" if is_list_of_reasons else "other", depth + 1)
