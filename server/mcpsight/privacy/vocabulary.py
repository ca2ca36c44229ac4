"""The evidence that a word is the server's own: the word list, the tool definitions, and the constants of its code."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from mcpsight.privacy.common_words import ALSO_NAMES, GIVEN_NAMES, INFLECTED, NEVER_LISTED, UNINFLECTED, word_set
from mcpsight.privacy.spans import Span, pattern

COMPLAINT = re.compile(
    r"(?i)error|exception|fatal|panic|fail|invalid|denied|refused|rejected|abort|duplicate|closed connection"
    r"|unable|unauthori[sz]ed|forbidden|unavailable"
    r"|unexpected|unsupported|unknown|exceed|expired|timed? ?out|required|missing|\b(?:must|cannot|can't|could not"
    r"|no such|not (?:found|allowed|exist|supported|set|logged)|already exists|bad request|too many|rate limit)"
)

_PARTS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"
_BETWEEN_PIECES = r"(?<=[a-z])(?:\.\d\d?)+(?:\.|\Z)|[-_.']+"  # `items.0.name` has two.
_PREFIXES = ("", "un", "re", "non", "pre", "sub", "mis", "auto", "multi")
_ENDINGS = ("s", "es", "ed", "ing", "ings", "ly", "ally", "able", "ies", "ied", "ily", "er", "est")
_COMPARED = word_set("big earl fast few great high larg late long low near new old short simpl slow small strict")
_NAME_IN_CODE = (
    r"(?:[a-z][\w.]*\.)?[A-Z][A-Za-z0-9]*(?:Error|Exception|Warning)|(?:ERR|ER|SQLITE|UND)_[A-Z_]+"
    r"|[A-Z]+(?:_[A-Z]+)*_(?:KEY|TOKEN|SECRET|PASSWORD|URL|URI|HOST|PATH|DIR|ID)"
)
# A description's examples are data, and its subject may be what an error then says about a person.
_EXAMPLE = (
    r"(?i:\b(?:e\.g|eg\b|i\.e|such as|like\b|for instance|examples?\b|one of\b|includ))"
    r"[^\n]*?(?:\. (?=[A-Z])(?<!g\. )|\n|\Z)"
    r"""|\([^()]*\)|(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|\S*[@/]\S*|\w+'s\b|\b(?:Dr|Mrs?|Ms)\.? \w+"""
    r"|(?<=[a-z,:] )[A-Z][a-z]+(?: [A-Z][a-z]+)+|\w+(?:, \w+)+,? (?:or|and) \w+"
)
_SENSITIVE = (
    r"(?:itis|osis|[ae]mia|[^r]oma|pathy|phobia|ectomy|philia)\Z|\A(?:hiv|aids|gay|std)\Z|abortion|addict|alcohol|allerg"
    r"|anxi|asthma|autis|bankrupt|bipolar|cancer|cardi[ao]|chemo|convict|covid|dementia|depress|diabet|dialys|disabilit"
    r"|disease|disorder|divorc|epilep|fertil|hypertens|insulin|oncolog|pregnan|psych|relig|schizo|sexual|syndrome|tumou?r"
)
_PLACEHOLDER = r"%(?:\(\w*\))?[-+ #0-9.]*[a-z]|\$?\{[^{}]*\}"
_WRAPPER = r"Error \w+ tool \S+ |Internal (?:server )?error: "
_MOST_SCHEMA_NODES = 200_000


def parts_of(name: str) -> list[str]:
    """`getHTTPStatus2` has four."""
    return pattern(_PARTS).findall(name)


@lru_cache(maxsize=2048)
def is_common(word: str) -> bool:
    """Whether the list has the word, or every part of an identifier such as `rate_limit` or `NoSuchKey`."""
    if _is_listed(word.lower()):
        return True
    if not word.isascii():
        return "\u2019" in word and is_common(word.replace("\u2019", "'"))
    if pattern(_NAME_IN_CODE).fullmatch(word):
        return True
    pieces = [piece for piece in pattern(_BETWEEN_PIECES).split(word) if piece]
    parts = [part.lower() for piece in pieces for part in ([piece] if _is_listed(piece.lower()) else parts_of(piece))]
    if len(parts) > 1 and len(parts[-1]) == 1 and parts[-1].isdigit():  # OAuth2
        parts.pop()
    if len(parts) == 2 and parts[0] in GIVEN_NAMES and (parts[1] in ALSO_NAMES or len(parts[1]) == 1):
        return "'" in word  # `don't`, and not `mark.price`
    return any(len(part) > 1 for part in parts) and all(map(_is_listed, parts)) and "%" not in word


def _is_listed(word: str) -> bool:
    if word in INFLECTED or word in UNINFLECTED:
        return True
    if word in NEVER_LISTED:
        return False
    if len(word) > 3 and word[-1] == "s" and word[-2] not in "aeos" and word[:-1] in UNINFLECTED:  # URLs
        return True
    forms = (word[len(prefix) :] for prefix in _PREFIXES if word.startswith(prefix) and len(word) > len(prefix) + 2)
    return any(stem in INFLECTED for form in forms for stem in _stems(form))


def _stems(word: str) -> Iterator[str]:
    yield word
    for ending in _ENDINGS:
        stem = word.removesuffix(ending)
        if stem == word or len(stem) < (4 if ending == "ly" else 3):
            continue
        # Otherwise Walker and Gaines would be words.
        if (ending in ("er", "est") and stem not in _COMPARED) or (ending == "es" and stem[-1] not in "sxzho"):
            continue
        yield stem + "y" if ending in ("ies", "ied", "ily") else stem
        if ending[0] in "eia":
            yield stem[:-1] if stem[-1] == stem[-2] and stem[-1] not in "ls" else stem + "e"
        if stem.endswith("ll"):
            yield stem[:-1] if len(stem) > 5 else stem


class Definitions:
    """What a server's tool definitions say."""

    def __init__(self, tools: Iterable[Any]) -> None:
        self.names: set[str] = set()
        """Of tools, and of their arguments and results at any depth."""
        self.choices: set[str] = set()
        self._words: set[str] = set()
        """In lower case, and also as written where that is in the middle of a sentence."""
        nodes = list(tools)
        self.names.update(tool["name"] for tool in nodes)
        for node in nodes:
            if len(nodes) > _MOST_SCHEMA_NODES:
                break
            if isinstance(node, dict):
                self._learn(node)
            members = node.values() if isinstance(node, dict) else node
            nodes += [member for member in members if isinstance(member, dict | list)]
        self.names = {name for name in self.names if not (name.isalpha() and pattern(_SENSITIVE).search(name))}
        self._words.update(part.lower() for name in self.names for part in parts_of(name) if part.isalpha())

    def _learn(self, node: dict[str, Any]) -> None:
        for key, found in (("properties", self.names), ("required", self.names), ("enum", self.choices)):
            if isinstance(members := node.get(key), dict | list):
                found.update(member for member in members if isinstance(member, str))
        if isinstance(description := node.get("description"), str):
            prose = pattern(_EXAMPLE).sub(" ", description[:4096])
            self._words.update(map(str.lower, pattern(r"[^\W\d_]{3,}").findall(prose)))
            self._words.update(pattern(r"(?<=[a-z] )[A-Z][a-z]+").findall(prose))

    def use(self, word: str) -> bool:
        """Whether a name or a description has the word, outside its examples."""
        if word.lower() in GIVEN_NAMES:
            return False
        if is_common(word):  # It stands as a name here, so "page" does not vouch for "Page".
            return word.istitle() and word in self._words
        word = word.lower()
        is_used = word in self._words or word.removesuffix("s") in self._words or f"{word}s" in self._words
        return is_used and not pattern(_SENSITIVE).search(word)


def templates_in(text: str, constants: Iterable[str]) -> list[Span]:
    """Where the text has a constant that is a message or a piece of one. A record's value can be a constant too."""
    spans = []
    for constant in constants:
        pieces = pattern(_PLACEHOLDER).split(constant) if "%" in constant or "{" in constant else [constant]
        for piece in pieces:
            wording = piece.strip()
            if len(wording) < 3 or (start := text.find(wording)) < 0:
                continue
            is_piece = len(pieces) > 1 or wording != piece or piece[-1] in ":='\"([" or piece[0] in ":,.'\")]"
            before = text[:start]
            is_whole = text.endswith(wording) and (not before or pattern(_WRAPPER).fullmatch(before))
            if is_piece or is_whole:
                spans.append((start, start + len(wording)))
    return spans
