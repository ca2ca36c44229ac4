"""Checks a reply against a case's `contains`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcpsight.record.protocol.errors import Ending


def missing_from(reply: Ending | None, wanted: object) -> list[str]:
    """Each wanted text or field that the reply lacks, as JSON."""
    reply = reply or Ending("abandoned")
    result = reply.result or {}
    blocks = [block.get("resource", block) for block in result.get("content", ())]
    texts = [block["text"] for block in blocks if "text" in block] if result else [reply.text]
    documents = [result["structuredContent"]] if "structuredContent" in result else []
    for text in texts:
        with suppress(ValueError, RecursionError):
            documents.append(json.loads(text))
    if isinstance(wanted, dict):
        fields = ({name: value} for name, value in wanted.items())
        return [_spelled(field) for field in fields if not any(_holds(each, field) for each in documents)]
    # JSON may escape what a person types plainly, such as an accent or a quote.
    texts += [*map(_spelled, documents), *_strings_in(documents)]
    pieces = [wanted] if isinstance(wanted, str) else wanted if isinstance(wanted, list) else []
    return [_spelled(piece) for piece in pieces if not any(piece in text for text in texts)]


def _holds(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(key in found and _holds(found[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and wanted:
        return isinstance(found, list) and all(any(_holds(item, each) for item in found) for each in wanted)
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(member)


def _spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
