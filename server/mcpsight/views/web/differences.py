"""What changed between two texts of a tool's definition, word by word."""

import operator
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

Kind = Literal["same", "removed", "added"]
Piece = tuple[Kind, str]

_SENTENCE = re.compile(r"[^.,\n。]+[.,\n。]?|[.,\n。]")
# Chinese and Japanese have no spaces, so there each character is a word. A word takes one space with it, since
# spaces alone would match anywhere.
_WORD = re.compile(r" ?(?:[^\W\u2e80-\U0010ffff]+|[!-/:-@\[-`{-~]+|\S)|\s+")
_PADDING = re.compile(r"\s{40,}")
_MOST_PAIRS = 1_000_000
"""Exact matching takes quadratic time or worse. Past this, difflib passes over the commonest tokens."""


class Difference(NamedTuple):
    pieces: list[Piece]

    @property
    def is_rewrite(self) -> bool:
        """So little is left of the old text that the two are easier to read side by side."""
        same, removed, added = (
            sum(len(text) for kind, text in self.pieces if kind == wanted) for wanted in ("same", "removed", "added")
        )
        return same < min(removed, added)


@lru_cache(256)
def difference(old: str, new: str) -> Difference:
    """Sentences are matched first, so that a moved one is shown whole; then the words of those that differ."""
    pieces: list[Piece] = []
    for is_same, was, now in _matched(*(_SENTENCE.findall(_without_padding(text)) for text in (old, new))):
        for is_same_words, before, after in (
            [(True, was, now)] if is_same else _matched(*map(_WORD.findall, (was, now)))
        ):
            pieces += [("same", after)] if is_same_words else [("removed", before), ("added", after)]
    runs = groupby((piece for piece in pieces if piece[1]), operator.itemgetter(0))
    return Difference([(kind, "".join(text for _, text in run)) for kind, run in runs])


def _without_padding(text: str) -> str:
    """Padding can push an instruction out of sight."""
    return _PADDING.sub(lambda run: f"{run[0][0]}[{len(run[0]) - 1:,} spaces] ", text)


def _matched(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[bool, str, str]]:
    """Stretches of both texts, and whether the two are equal."""
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    start, end = "".join(after[:head]), "".join(after[len(after) - tail :])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    matcher = SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > _MOST_PAIRS)
    yield True, start, start
    for change, first, last, new_first, new_last in matcher.get_opcodes():
        yield change == "equal", "".join(before[first:last]), "".join(after[new_first:new_last])
    yield True, end, end


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, one, other))))
