"""Tells a server's own words from data: the words of software at large, and those of its tool definitions."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from mcpsight.privacy.common_words import COMMON_WORDS

COMPLAINT = re.compile(
    r"(?i)error|exception|fatal|panic|fail|invalid|denied|refused|rejected|abort|duplicate|closed connection"
    r"|unable|unauthori[sz]ed|forbidden|unavailable"
    r"|unexpected|unsupported|unknown|exceed|expired|timed? ?out|required|missing|\b(?:must|cannot|can't|could not"
    r"|no such|not (?:found|allowed|exist|supported|set|logged)|already exists|bad request|too many|rate limit)"
)

PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
"""Of an identifier: `getHTTPStatus2` has four."""

_ALSO_NAMES = frozenset({"Al", "Del", "May", "Von", "Will"})
_ENDING = re.compile(r"(?:s|es|ed|ing|ings|ly|er|ers|est|able|ies|ied|ily)")
_CLASS_OF_ERROR = re.compile(r"[A-Z][A-Za-z]*(?:Error|Exception|Warning)")
_PROSE_WORD = re.compile(r"(?<![\w'\"`/@.-])[a-z]{3,}(?![\w'\"`/@])")
_CAPITALISED = re.compile(r"(?<![\w'\"`])[A-Z][a-z]+")
_MOST_SCHEMA_NODES = 200_000


@lru_cache(maxsize=4096)
def is_common(word: str) -> bool:
    if word in _ALSO_NAMES:
        return False
    plain = word.lower()
    if plain in COMMON_WORDS or _CLASS_OF_ERROR.fullmatch(word):
        return True
    if word.istitle() and plain.endswith(("er", "ers")):  # Carter, Walker, Turner
        return plain.removesuffix("s") in COMMON_WORDS
    return any(stem in COMMON_WORDS for form in (plain, plain.removeprefix("un")) for stem in _stems(form))


def _stems(word: str) -> Iterable[str]:
    yield word
    for cut in range(max(3, len(word) - 4), len(word)):
        stem, ending = word[:cut], word[cut:]
        if _ENDING.fullmatch(ending):
            yield stem + "y" if ending in ("ies", "ied", "ily") else stem
            if ending[0] in "eia":
                yield stem[:-1] if stem[-1] == stem[-2] else stem + "e"


class Vocabulary:
    """What a server's tool definitions say."""

    def __init__(self, tools: Iterable[Any]) -> None:
        self.names: set[str] = set()
        """Of tools, and of their arguments and results at any depth."""
        self.choices: set[str] = set()
        self.words: set[str] = set()
        """Of names and descriptions. Capitalised and quoted words are left out, since they are often examples."""
        self.capitalised: set[str] = set()
        """Of descriptions, such as the product that the server is for."""
        nodes = list(tools)
        self.names.update(tool["name"] for tool in nodes)
        for node in nodes:
            if len(nodes) > _MOST_SCHEMA_NODES:
                break
            if isinstance(node, dict):
                self._learn(node)
            members = node.values() if isinstance(node, dict) else node
            nodes += [member for member in members if isinstance(member, dict | list)]
        self.words.update(part.lower() for name in self.names for part in PARTS.findall(name) if part.isalpha())

    def _learn(self, node: dict[str, Any]) -> None:
        for key, found in (("properties", self.names), ("required", self.names), ("enum", self.choices)):
            if isinstance(members := node.get(key), dict | list):
                found.update(member for member in members if isinstance(member, str))
        if isinstance(description := node.get("description"), str):
            self.words.update(_PROSE_WORD.findall(description))
            self.capitalised.update(_CAPITALISED.findall(description))
