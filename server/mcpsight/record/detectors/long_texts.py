"""Shortens the old and new text of a tool's definition so that padding cannot hide what changed. Each cut says so."""

import re

from mcpsight.record.protocol.messages import canonical

_CONTEXT = 100
_ROOM_FOR_A_NOTE = 50
_MOST_PASSAGES = 2000
_PADDING = re.compile(r"\s{21,}")
_PASSAGE = re.compile(r"[^.,\n。]+[.,\n。]?|[.,\n。]")


def size_of(text: str) -> int:
    """In an event's line."""
    return len(canonical(text))


def shortened_pair(old: str, new: str, room: int) -> tuple[str, str]:
    if size_of(old) + size_of(new) > room:
        old, new = _without_padding(old), _without_padding(new)
    if size_of(old) + size_of(new) > room:
        old, new = _without_what_is_unchanged(old, new)
    old = within(old, max(room // 2, room - size_of(new)))
    return old, within(new, room - size_of(old))


def within(text: str, room: int) -> str:
    """`text`, or else its start and its end."""
    if size_of(text) > room:
        text = _without_padding(text)
    if (size := size_of(text)) <= room:
        return text
    return _ends_of(text, max(1, (room - _ROOM_FOR_A_NOTE) * len(text) // size // 2), "left out")


def _without_padding(text: str) -> str:
    return _PADDING.sub(lambda padding: f"[{len(padding[0]):,} spaces]", text)


def _ends_of(text: str, kept: int, why: str) -> str:
    cut = len(text) - 2 * kept
    return text if cut <= _ROOM_FOR_A_NOTE else f"{text[:kept]}[… {cut:,} characters {why} …]{text[-kept:]}"


def _without_what_is_unchanged(old: str, new: str) -> tuple[str, str]:
    from difflib import SequenceMatcher

    before, after = _passages_of(old), _passages_of(new)
    pairs = []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        removed, added = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        pairs.append((_ends_of(removed, _CONTEXT, "unchanged"),) * 2 if kind == "equal" else (removed, added))
    return "".join(pair[0] for pair in pairs), "".join(pair[1] for pair in pairs)


def _passages_of(text: str) -> list[str]:
    """Bounded in number, since comparing takes quadratic time."""
    passages = _PASSAGE.findall(text)
    ends = _MOST_PASSAGES // 2
    return (
        passages
        if len(passages) <= _MOST_PASSAGES
        else [*passages[:ends], "".join(passages[ends:-ends]), *passages[-ends:]]
    )
