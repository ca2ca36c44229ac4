"""Tells the numbers that explain an error from those that are data."""

import re

from mcpsight.privacy.spans import Span, matches

_EXPLAINING = [
    re.compile(
        r"(?i)(?:status|code|error|http(?:/[\d.]+)?|状态码|错误码)"
        r"[\"']?(?: ?[:=\uff1a] ?| | \(|\[)?[\"']?(-\d{1,5}|[345]\d\d)(?![\w]|[.,-]\d)"
    ),
    re.compile(
        r"(?<![\w.,-])([345]\d\d)(?= \(?(?:Bad|Unauth|Payment|Forbidden|Not|Method|Request|Conflict|Gone|Precondition"
        r"|Payload|Unprocessable|Too|Internal|Service|Gateway|Client|Server|Moved|[Ee]rror|status|response))"
    ),
    re.compile(r"(?i)(?:returned|responded with|failed with|failed:) ([45][0-2]\d)(?!\w|[.,-]\d)"),
    re.compile(r"(?<![\w.,-])(\d{1,6}(?:\.\d{1,3})?(?: ?(?:ms|s|secs?|(?:milli)?seconds?|minutes?)\b|(?=秒|毫秒)))"),
    re.compile(r"(?<![\w.,-])(\d{1,3}) (?:validation errors?|(?:required )?positional)"),
    re.compile(r"(?i)(?:errno|winerror|signal|exit(?:ed with)? (?:code|status)):? (-?\d{1,5})(?!\d)"),
    re.compile(r"HTTP/(\d\.\d)|SQLSTATE[\[ ](\d{5})\b|(?i:error) (\d{4} \(\d{5})\)"),
]
# A value can be rounded, grouped or padded in too many ways to search for, so all such numbers go.
_FORMATTED = [
    re.compile(r"\d(?:[ .()/-]{0,2}+\d){6,}|\d{6,}"),
    re.compile(r"(?<![A-Za-z\d])\d++(?:[.,'\u2019\u066b\u066c]\d++|[ _\xa0\u2009\u202f]\d{3}(?!\d))+(?:[eE][+-]?\d+)?"),
    re.compile(r"[$€£¥₹₩] ?(\d++)|(?<!\d)(\d++)(?= ?[%€£元円](?![0-9A-F]{2}))|(?<![\w-])0\d{2,}+|[^\D0-9]++"),
    re.compile(r"(?<!\w)\de[+-]\d++"),
]
_BARE = re.compile(r"(?<![\w.])(?<!\w-)(?<!-(?=32\d{3}))\d{4,5}(?!\w)")
_BEFORE_A_MEASURE = re.compile(
    r"(?i)(?:\b(?:line|col|column|char|position|offset|port|code|err\w*|status|version|rfc|iso|most|least|up to"
    r"|than(?: or equal to)?"
    r"|between(?: \d+ and)?|\d to|(?:max|min|limit|exceed|length|size|timeout)\w*(?: [a-z]+){0,3})\W{1,3}"
    r"|[<>]=? ?|\S:)\Z"
)
_AFTER_A_MEASURE = re.compile(
    r" (?:tokens|char|bytes|bit|[KMG]i?B|items|rows|results|requests|lines|pixels|[A-Z][a-z]+ [a-z])"
)
_LOOKBEHIND = 40


def explaining_numbers(text: str) -> list[Span]:
    """Status codes, error codes and timeouts."""
    return matches(_EXPLAINING, text)


def formatted_numbers(text: str) -> list[Span]:
    return matches(_FORMATTED, text) + [
        number.span() for number in _BARE.finditer(text) if not _is_a_measure(text, *number.span())
    ]


def _is_a_measure(text: str, start: int, end: int) -> bool:
    """A limit, a position or an error's number. Any other of four digits is taken for an id or an amount."""
    return bool(_BEFORE_A_MEASURE.search(text, max(0, start - _LOOKBEHIND), start) or _AFTER_A_MEASURE.match(text, end))
