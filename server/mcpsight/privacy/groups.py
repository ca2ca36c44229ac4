"""Chooses the words by which errors that differ only in their values get one id."""

from mcpsight.privacy.common_words import word_set
from mcpsight.privacy.spans import cued_spans, pattern
from mcpsight.privacy.words import Evidence, Word

_LEAST_WORDS = 4
_MOST_WORDS = 24
_MOST_SENTENCES = 3
_WRAPPERS = r"(?:MCP error \S+ |Error (?:executing|calling) tool \S+ |Error: )*"
_SENTENCE_END = r"[.!?;] |[\n。]"
# Whatever follows a sentence that gives a reason is advice or a log, which varies.
_REASON = word_set(
    """already ambiguous closed denied duplicate empty exceeded exceeds exist exists expected expired find forbidden
    found invalid limit locked malformed missing must no only range refused required reset should timed timeout
    too unauthorized unavailable undefined unknown unsupported violates 不存在 找不到 未找到 无效 超时"""
)
_OPENS_A_LIST = [
    (
        ("available", "did you", "valid ", "allowed ", "supported ", "call log", ", got", ", received", "[type="),
        r"(?i)\bavailable\b[\w ]*:|did you mean|\b(?:valid|allowed|supported) \w+(?: are)?:|call log"
        r"|, (?:got|received) |\[type=",
    )
]


def wording_of(text: str, words: list[Word]) -> tuple[str, ...]:
    """The listed words, schema names and codes of the sentences up to the first that gives a reason."""
    wrappers = pattern(_WRAPPERS).match(text)
    position = wrappers.end() if wrappers else 0
    lists = cued_spans(_OPENS_A_LIST, text)
    stop = min((start for start, _ in lists if start > position), default=len(text)) if lists else len(text)
    wording: list[str] = []
    sentences = 1
    for word in words:
        if word.start < position:
            continue
        if word.start >= stop and wording:
            break
        if wording and text[position : word.start] != " " and pattern(_SENTENCE_END).search(text, position, word.start):
            sentences += 1
            if sentences > _MOST_SENTENCES or (len(wording) >= _LEAST_WORDS and not _REASON.isdisjoint(wording)):
                break
        position = word.end
        if word.evidence and word.evidence is not Evidence.MEASURE:
            wording.append(word.text.lower())
    # "1 error" and "2 errors" are one wording, and so is a fault in one item of a list or in several.
    plain = [pattern(r"\.\d+").sub("", word) if "." in word else word.removesuffix("s") for word in wording]
    return tuple(dict.fromkeys(plain))[:_MOST_WORDS]
