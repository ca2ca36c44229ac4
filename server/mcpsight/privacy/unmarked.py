"""Finds names and ids that stand in a sentence with no quotes around them, and that no call need have held."""

import re
from collections.abc import Container, Iterator

from mcpsight.privacy.common_words import GRAMMAR
from mcpsight.privacy.echoes import Standing
from mcpsight.privacy.vocabulary import PARTS, is_common
from mcpsight.privacy.words import Word

# Several pieces joined, as in `marta.k` and `A-1001`; letters with digits; or a handle.
_IDENTIFIER = re.compile(
    r"(?a)(?<![\w@#])(?<!\w[.-])"
    r"(?:[@#]\w++(?:[.@-]\w++)*+|\w++(?:[.@-]\w++)++|(?=[A-Za-z0-9]*+_|[A-Za-z]++\d|\d++[A-Za-z])\w++)"
)
# The same shapes, where they are the server's own: an exception, an error code, a word with a prefix, a range.
_CODE = re.compile(
    r"[\w.]*(?:Error|Exception|Warning)|[\w.]+\.errors?\.\w+"
    r"|(?:[a-z]+_)*(?:not?|invalid|missing|unknown|bad|too|error|failed|denied|expired|exceeded|required)(?:_[a-z]+)*"
    r"|(?i:non|re|pre|un|multi|auto|sub)-[a-z]+|\d+[a-zA-Z]{1,2}|[01]-\d+"
)
_AFTER_CODE = re.compile(r"\(| is not (?:a function|a constructor|defined|iterable)")
_ERROR_CODE = re.compile(r"(?=.*[A-Z])[A-Z0-9-]{4,10}")
_BEFORE_AN_ERROR_CODE = re.compile(r"(?i)(?:error|code|sqlstate)[: \[(]{1,3}\Z")
_BEFORE_A_CLAUSE = re.compile(r"(?:\A|\n|: )\Z")
_BEFORE_A_NAME = re.compile(
    r"(?i)(?<![\w-])(?:user(?:name)?|account|login|customer|patient|employee|member|owner|author|contact|recipient|student"
    r"|tenant|password|named|called|entry|keyerror|value|input|name|received|got"
    r"|benutzer|usuario|utilisateur|пользователь|kunde|cliente|hostname|enum constant)(?: id)?:? \Z"
)
_BEFORE_AN_IDENTIFIER = re.compile(
    rf"{_BEFORE_A_NAME.pattern}|\b(?:bucket|table|database|project|repo(?:sitory)?|branch|channel|team|group|pod|host"
    r"|namespace|workspace|organi[sz]ation|order|invoice|id|(?:access|belongs) to|(?:denied|failed) for|in as):? \Z"
)
_BEFORE_A_THING = re.compile(
    rf"{_BEFORE_AN_IDENTIFIER.pattern}|\b(?:container|ref|tag|label|sheet|folder|collection|index|queue|topic|role"
    r"|company|city|ticker|symbol|lookup|by) \Z"
)
_AFTER_A_THING = re.compile(r"[.:]?(?:\Z|\n)|[.:] |:\w| (?:not|does|already|is|was|has|on|in) ?")
_MID_SENTENCE = re.compile(r"(?:[^\W_],?|\b(?:Dr|Mrs?|Ms|Prof)\.) \Z")
_NEXT_WORD = re.compile(r" ([A-Za-z]+)")
_BEFORE_A_PRODUCT = re.compile(
    r"(?i)\b(?:the|an?|your|(?:connect|communicat|authenticat|log|sign)\w*(?: in)? (?:to|with)|(?:re)?(?:install|start)"
    r"|launch|reach|initiali[sz]e|(?:response|error) from) \Z"
)
_AFTER_A_PRODUCT = re.compile(r"\(| is (?:not )?(?:running|installed|open|available|configured|unavailable)")
# German capitalises every noun.
_GERMAN = re.compile(r"(?i)\b(?:nicht|kein\w{0,2}|fehl\w+|ungültig\w*|wurde|ist|muss|bitte|der|für|und|beim?)\b")
# What stands by itself after a label, in a list or in brackets. After "Error:" that is the error's own name.
_OPENS_AN_ITEM = re.compile(
    r"(?:(?<!rror)(?<!tion)(?<!code):\s+:?|, |(?<!\w)[(<]|\n\t|\*\*|\n *[-*•] |, (?:and|or) )\Z"
)
_CLOSES_AN_ITEM = re.compile(r"[.?!]?(?:\Z|\n)|[.?!] |[,;)>]|\*\*| \(")
_OFFERS_CHOICES = re.compile(
    r"(?i)\b(?:valid|supported|allowed|accepted|one of|expected|options|choose|must be|required|missing|use|e\.g"
    r"|(?:table|column|function|module|argument|parameter|field|property|method|type)s?:)(?!\w)[^\n]*\Z"
)
_ENGLISH_ENDING = re.compile(r"[a-z]{4,}(?:ed|ing|ly|[ts]ion|ment|ity|[ai]ble|ous|ive|[ae]nce)s?")
_MARK_OF_AN_ID = re.compile(r"[@#]|\d\d|\d[A-Za-z]+\d")
_LOOKBEHIND = 32


def unmarked_names(text: str, words: list[Word], standings: list[Standing], described: Container[str]) -> Iterator[int]:
    """Yields the indexes of the words to mask. `described` are the capitalised words of the tool definitions."""
    strange = [at for at, word in enumerate(words) if not standings[at] and _is_strange(word)]
    if not strange:
        return
    for match in _IDENTIFIER.finditer(text):
        start, end = match.span()
        pieces = [at for at, word in enumerate(words) if start <= word.start < end]
        if set(pieces).isdisjoint(strange) or _is_code(text, start, end):
            continue
        # `keepalive_timeout` and `sys.stdin` have a word of software in them, which a person's name seldom has.
        is_foreign = len(pieces) > 1 and all(at in strange or len(words[at].text) < 3 for at in pieces)
        is_named = _BEFORE_AN_IDENTIFIER.search(text, max(0, start - _LOOKBEHIND), start)
        if is_foreign or is_named or _MARK_OF_AN_ID.search(match[0]):
            yield from pieces
    for at in strange:
        word = words[at]
        follows_its_kind = _BEFORE_A_NAME.search(text, max(0, word.start - _LOOKBEHIND), word.start)
        begins_a_full_name = at + 1 in strange and _are_capitalised_pair(text, word, words[at + 1])
        if follows_its_kind or begins_a_full_name or (word.text not in described and _stands_as_a_value(text, word)):
            yield at


def _stands_as_a_value(text: str, word: Word) -> bool:
    before, after = text[max(0, word.start - _LOOKBEHIND) : word.start], text[word.end : word.end + _LOOKBEHIND]
    if len(word.text) < 3 or not word.text.isalpha() or _ENGLISH_ENDING.fullmatch(word.text):
        return False
    if word.text.istitle() and _is_a_proper_name(before, after) and not _GERMAN.search(text):
        return True
    if _BEFORE_A_THING.search(before) and _AFTER_A_THING.match(after):
        return True
    is_alone = len(word.text) > 3 and _OPENS_AN_ITEM.search(before) and _CLOSES_AN_ITEM.match(after)
    return bool(is_alone) and not _OFFERS_CHOICES.search(text, 0, word.start)


def _is_a_proper_name(before: str, after: str) -> bool:
    """Other than a product's or a class's, which takes an article, describes a noun, or is installed and run."""
    if _BEFORE_A_PRODUCT.search(before) or _AFTER_A_PRODUCT.match(after):
        return False
    following = _NEXT_WORD.match(after)
    describes_a_noun = (
        following and following[1] not in GRAMMAR and is_common(following[1]) and following[1][-2:] != "ed"
    )
    return after.startswith("'s ") or (_MID_SENTENCE.search(before) is not None and not describes_a_noun)


def is_made_of_common_words(word: Word) -> bool:
    parts = PARTS.findall(word.text)
    return len(parts) > 1 and word.text.isascii() and all(map(is_common, parts))


def _is_strange(word: Word) -> bool:
    is_small_number = word.text.isdigit() and len(word.text) < 3
    is_versioned = word.text[-1].isdigit() and is_common(word.text[:-1])  # OAuth2
    return not (word.unspaced or is_small_number or is_versioned or is_made_of_common_words(word))


def _is_code(text: str, start: int, end: int) -> bool:
    if _CODE.fullmatch(text, start, end) or _AFTER_CODE.match(text, end):
        return True
    before = text[max(0, start - _LOOKBEHIND) : start]
    # As in "page.goto: Timeout" and "ORA-00942: no table".
    is_heading = bool(_BEFORE_A_CLAUSE.search(before)) and text.startswith(": ", end)
    if _ERROR_CODE.fullmatch(text, start, end):
        return is_heading or bool(_BEFORE_AN_ERROR_CODE.search(before))
    return is_heading and "." in text[start:end]


def _are_capitalised_pair(text: str, first: Word, second: Word) -> bool:
    return first.text.istitle() and second.text.istitle() and text[first.end : second.start] == " "
