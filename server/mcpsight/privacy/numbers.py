"""Tells the numbers that explain an error by the words around them. Any other number is data."""

from mcpsight.privacy.common_words import word_set
from mcpsight.privacy.spans import pattern

_BEFORE_A_STATUS = word_set(
    "status code statuscode status_code error http httperror apierror returned responded response failed received got"
    " answered replied with 1.1 状态码 错误码"
)
_AFTER_A_STATUS = word_set(
    "Bad Unauthorized Payment Forbidden Not Method Request Conflict Gone Precondition Payload Unprocessable Too"
    " Internal Service Gateway Client Server Moved Found Unsupported Error error status response"
)
_USUAL_STATUSES = word_set("400 401 403 404 405 409 422 429 500 502 503 504")
_BEFORE_A_CODE = word_set("errno winerror signal sqlstate error err exitcode returncode error_code errcode 错误码")
_KINDS_OF_CODE = word_set("exit error with status return response mcp rpc")
_VENDOR_CODE = r"(?:ORA|PLS|TNS|TS|PGRST|AADSTS|SQL)-?\d{3,6}"
_DATABASE_CODE = r"\([123]\d{3}, [\"']|(?<=\d{4} )\([A-Z\d]{5}\):"
_BEFORE_A_POSITION = word_set(
    "line col column char character position pos offset base version http index port timeout varying varchar"
)
_BEFORE_A_BOUND = word_set("expected least most than between and to max maximum min minimum exceed be of is")
_STATES_A_RULE = r"(?i)\b(?:must|cannot exceed|should|expected|max|min)"
_UNITS = word_set(
    "ms s sec secs second seconds milliseconds minutes 秒 毫秒 tokens character characters chars bytes bits kb mb"
    " gb kib mib pixels px validation required positional argument arguments element elements item items columns"
    " requests attempts retries redirects"
)


def is_status(number: str) -> bool:
    return len(number) == 3 and number.isdigit() and "200" <= number <= "530" and number[1] in "01235"


def is_code(number: str, earlier: str, before: str, after: str, text: str, start: int) -> bool:
    """An HTTP status, an exit code or an error's number. `earlier` and `before` are the two words before it."""
    if is_status(number) and (before in _BEFORE_A_STATUS or after in _AFTER_A_STATUS or not before):
        return True
    if number in _USUAL_STATUSES and text.endswith((": ", "("), 0, start):
        return True
    if before in _BEFORE_A_CODE or (
        before in ("code", "status") and (earlier in _KINDS_OF_CODE or text.endswith("(code ", 0, start))
    ):
        return pattern(r"\d{1,5}|[A-Z\d]{5}").fullmatch(number) is not None
    if pattern(_DATABASE_CODE).match(text, max(0, start - 1)):
        return True
    if text[start - 1 : start] == "-":
        return len(number) == 5 and number.startswith("32")  # JSON-RPC's
    return not number[0].isdigit() and pattern(_VENDOR_CODE).fullmatch(number) is not None


def is_measure(number: str, earlier: str, before: str, after: str, text: str, start: int) -> bool:
    """A timeout, a size, a position in a text, or the bound of a rule."""
    if number in ("0", "1"):
        return True
    if number.isdigit() and after.lower() in ("bytes", "characters", "tokens", "ms"):
        return len(number) <= 10
    if not (found := pattern(r"\d{1,6}(?:\.\d{1,3})?(?:-\d{1,5})?([A-Za-z]*)").fullmatch(number)):
        return False
    if found[1]:
        return found[1].lower() in _UNITS
    if after.lower() in _UNITS or before in _BEFORE_A_POSITION:
        return True
    if pattern(r"(?i)(?:rate|size|token|row|request) limit(?: of| is|:)? \(?$").search(text[:start]):
        return True
    is_bound = before in _BEFORE_A_BOUND and (
        before not in ("and", "to", "of", "is")
        or earlier in ("equal", "up", "maximum", "minimum", "length", "size")
        or earlier.isdigit()
    )
    return is_bound and pattern(_STATES_A_RULE).search(text) is not None
