"""Finds the places in a message that hold data whatever their words are, and those where a library names its schema.

A text has at most 2,000 characters, which bounds the time that these patterns take.
"""

from collections.abc import Iterator

from mcpsight.privacy.spans import Span, cued_spans, pattern
from mcpsight.privacy.vocabulary import COMPLAINT, is_common

# Up to a space, a quote or a bracket, and without the punctuation that ends a clause.
_PIECE = r"[^\s\"'`<>|\\()\[\]{}，。：；“”]"  # noqa: RUF001
_REST = rf"(?:(?:{_PIECE}|\\+(?![\\\"'])|['(\[]\w+[)\]]?)*(?<![.,;:!?]))"
_SPACES_IN_A_PATH = rf"(?:(?: (?!(?:and|as|at|for|from|in|is|not|or|to) )[\w-]++){{1,4}}(?=[/\\]|\.\w){_REST})*"
_FILE_OR_HOST = (
    "bak|bin|conf|csv|db|docx?|env|gif|go|gz|html?|ini|java|jpe?g|jsonl?|jsx?|log|md|mov|mp[34]|parquet|pdf|pem|php|png|pptx?"
    "|py|sh|sql|sqlite3?|svg|tmp|toml|tsv|tsx?|txt|wav|xls[mx]?|xml|ya?ml|zip"
    "|ai|app|cloud|de|dev|es|example|internal|invalid|io|local|me|net|org|test|us|health"
)

EMAIL = r"(?<![\w.+%-])[\w.+%-]++(?:@|%40)[\w-]++(?:\.[\w-]++)*"
URL = rf"(?<![A-Za-z0-9+.-])(?:[A-Za-z][A-Za-z0-9+.-]*+://|data:\w+/|mailto:|urn:|arn:aws){_REST}"
ABSOLUTE_PATH = (
    rf"(?:(?<![A-Za-z0-9_/<.*])(?:~[\w-]*|\.\.?)?/(?=[^\s/>])|(?<![A-Za-z0-9])[A-Za-z]:[\\/]|(?<![\w\\])\\\\+\w[\w.-]+\\)"
    rf"{_REST}{_SPACES_IN_A_PATH}"
)
_DATA = [
    (("@", "%40"), rf"{EMAIL}|(?<!\w)@\w[\w.-]*+"),
    (("#",), r"(?<![\w&])#(\w[\w-]*+)"),
    (("://", "data:", "mailto:", "urn:", "arn:"), URL),
    (("/", "\\"), ABSOLUTE_PATH),
    (
        ("/", "\\"),  # A relative path, and not a pair of words that software often joins.
        r"(?<![\w.@:/-])(?!(?i:and/or|i/o|n/a|read/write|key/value|tcp/ip|owner/repo|[dmy]+/[dmy/]+|http/[\d.]+"
        r"|(?:application|text|image|tools|resources|prompts)/[a-z]+)(?![\w/]|\.\w))"
        rf"(?:[\w.@:-]++/(?=[\w.?#])|[\w.-]++\\+(?![nrt\\\"']|[ux][0-9a-f]{{2}})){_REST}",
    ),
    (
        (".",),
        rf"(?<![\w.-])(?!robots\.txt|package\.json|[Nn]ode\.js|console\.log)[\w.-]+\.(?:{_FILE_OR_HOST})(?![\w(-]|\.\w)(?::\d+)?",
    ),
    # Where libraries repeat their input: pydantic, SQLAlchemy, PostgreSQL, and the process runners of Python and Node.
    (("input_value=",), r"(?m)input_value=(.+?)(?:, input_type=|$)"),
    (
        ("[sql", "[parameters"),
        r"(?s)\[(?:SQL|(?:SQL )?parameters): (.*?)"
        r"(?:\](?=\s*(?:\[(?:SQL )?param|\(Background|\Z)|\\n)|(?<=[)}])\](?= \w)|\Z)",
    ),
    ((")=(", "row contains", "line ", "query: "), r"\)=\((.*)\)|row contains \((.*)|LINE \d+: (.*)|Failed query: (.*)"),
    (("\n",), r"(?im)^ *(?:params|parameters|args|values|bindings|original line): (.*)"),
    (
        ("select ", "update ", "delete from", "insert into"),
        r"\b(?:SELECT (?!.{0,24}(?:statement|quer|clause))[^\n]{1,300}? FROM |UPDATE \S+ SET |DELETE FROM \S+ WHERE "
        r"|(?i:insert into \S+ ?(?:\(|values)|select (?:\*|[`\"]\S+) from ))(?:(?! - |\](?:\n|\\n|\Z))[^\n])*",
    ),
    (
        ("command ",),
        r"(?s:Command '(.*?)' (?:returned|timed out|died)|Command '([\[(].*))"
        r"|Command failed(?: with exit code \d+)?: (.*)",
    ),
    # A parser's excerpt of its input: numbered lines, or the line above a caret.
    ((" | ", "^"), r"(?m)^[ >]*\d+ \| (.*)|^ *+(.+)\n *\^+~* *$"),
    (("</",), r">([^<>]++)</(?!(?i:title|h\d|p|pre|body|center|code|message|error|reason|faultstring)>)"),
    (
        ("=",),
        r"(?<![\w-])(?<!does not exist: )(?!(?i:\w*(?:code|status|type|timeout)|errno"
        r"|err(?:or)?|reason|message|msg|desc) ?=)"
        r"[\w-]++(?:=| = )(?![=\"'\\\[({<])([^\s,;&)\]}<>\"]*[^\s,;&)\]}<>\".:])",
    ),
]

_ANY_QUOTE = "['\"`“„”\u201a\u2018«»「『《【]"
_QUOTED = r"""(?sx)
    (?: (?<![A-Za-z0-9\])\\]) | (?<=\b[bruf]) | (?<=\\[nt]) )
    (?: (?P<escaped>\\+["']) (.*?) (?P=escaped)
      | " ((?:\\.|[^"\\])*+) "
      | ' ((?:\\.|[^\\])*?) '(?![A-Za-z0-9])
      | ["'] (\S.*) )
    | `([^`'\s]++)'(?![^`]*+`(?![^`'\s]++')) | `++ ([^`]*+) `* | [“„”] ([^“”]*+) [“”]?
    | \u201a ([^\u2018\u2019]*+) .? | \u2018 (.*?) (?:\u2019(?![a-z])|\Z) | [«»] ([^«»]*+) .?
    | [「『《【] ([^」』》】]*+) .?
    """
_BEFORE_A_SENTENCE = (
    r"(?i:message|msg|reason|desc|description|details?|errors?)\\*[\"']?(?:=|: ?| = | )\[?\s*\\*[\"']\Z"
)
_BEFORE_A_COMPLAINT = (
    r"(?:\A|(?:Error|Exception|Disconnected)\((?:[^()]*, )?|(?<!\w)\((?:\d+, b?)?|returned |: ?\[?)\\*[\"']\Z"
)
_OTHER_COMPLAINT = r"\A(?:\d{3} |No |\[SSL)|(?:n't|not) (?:exist|have|connect|a )|(?i:insufficient)|syntax"
_CODE_NOUN = r"(?:param(?:eter)?|arg(?:ument)?|field|propert(?:y|ie)|attribute|option|method|header|scope|tool)s?"
_BEFORE_CODE = (
    rf"(?i)(?:\b{_CODE_NOUN}|KeyError|\A|(?:code|type|status)\\*[\"']?|tool \S+:)[:=]? ?\\*.\Z"
    r"|\b(?:expected|one of|must be|should be|(?:valid|allowed|supported) \w+(?: are)?):? ?"
    r"[\[(]?(?:\S+(?:,| or|, or| \|) ?)*.\Z"
)
_AFTER_CODE = rf".(?: {_CODE_NOUN}\b| is required|\s?: ?[\"'\[{{\d]| must be)"
_TYPE_OR_SIGN = (
    r"string|number|integer|boolean|object|array|null|undefined|str|int|float|bool|list|dict|tuple|bytes|NoneType|utf-8"
    r"|field list|where clause|ascii|set|Decimal|date|datetime|coroutine|\W{0,2}|(?:%\w\W{0,2})+"
)
_LOOKBEHIND = 160

_NAME = r"[A-Za-z_$][\w$.]{0,127}(?<!\.)"
_IN_DATABASE = (
    r"(?i)does(?: not|n't) exist|constraint|unknown column|not found in|ambiguous|permission denied|already exists"
    r"|invalid (?:column|object) name|is of type|cannot be null|default value|duplicate (?:entry|key)|in table|at row"
    r"|GROUP BY|schema cache|of relation"
)
_SCHEMA_OF_A_DATABASE = [
    (
        ("column", "relation", "table", "constraint", "view", "sequence", "unique index", "for key", "object name"),
        r"(?i:\b(?:column|relation|table|constraint|view|sequence|unique index|for key|(?:column|object) name)) "
        rf"\\?[\"'`]({_NAME})\\?[\"'`]"
        rf"|\b(?:column|table|(?:Table|Function) with name) ({_NAME}) (?:does not exist|already exists)"
        rf"|denied for (?:table|relation|view|sequence|function) ({_NAME})|'({_NAME})' column",
    ),
    (
        ("key (", "constraint failed"),
        rf"Key \(([\w, ]+)\)=|constraint failed: ({_NAME}(?:, {_NAME})*)|fields: \(`({_NAME})`",
    ),
    (("function ",), rf"\bfunction ({_NAME})\([\w, ]*\) does not exist"),
]
_SCHEMA_OF_A_LIBRARY = [
    (("no such ", "column name"), rf"(?:no such (?:table|column|function|index|view):|column name[:d]) ({_NAME})"),
    (("has no column",), rf"table ({_NAME}) has no column"),
    (
        ("attribute '", "module ", "argument", "(reading", "import name", "property '", "' object", "not defined"),
        r"(?:has no attribute|module named|find module|keyword argument|arguments?:|\(reading|import name"
        rf"|required property) '([A-Za-z_$][\w$.-]{{0,63}})'|'({_NAME})' (?:object|is not defined)",
    ),
    (("is a required",), rf"'({_NAME})' is a required"),
    (("is not ", "() "), rf"(?<![\w.])({_NAME})(?: is not (?:a function|defined|iterable)|\(\) (?:got|missing|takes))"),
    (("validation error",), rf"(?m)validation errors? for ({_NAME})|^({_NAME})\n +(?:Field|Missing) required"),
    (
        ("missing",),
        r"(?i:missing (?:required )?(?:param(?:eter)?|argument|field|property)s?):? ['\"`]?([a-z]+[_A-Z]\w+)",
    ),
]


def data_in(text: str) -> list[Span]:
    return cued_spans(_DATA, text)


def quotations_in(text: str, start: int = 0, end: int | None = None) -> Iterator[Span]:
    """What is quoted, other than a library's nested message or a name from the code, whose words are judged singly."""
    # A slice, since a pattern would look behind `start` and see the outer quote.
    piece = text[start:end]
    if not pattern(_ANY_QUOTE).search(piece):
        return
    for match in pattern(_QUOTED).finditer(piece):
        first, last = (start + at for at in match.span(match.lastindex or 0))
        quoted, before = text[first:last], text[max(0, first - _LOOKBEHIND) : first]
        if pattern(_TYPE_OR_SIGN).fullmatch(quoted):
            continue
        if " " in quoted and _is_a_message(quoted, before):
            yield from quotations_in(text, first, last)
        elif " " in quoted or not _is_code(quoted, before, text[last : last + 16]):
            yield first, last


def _is_a_message(quoted: str, before: str) -> bool:
    is_complaint = COMPLAINT.search(quoted) or pattern(_OTHER_COMPLAINT).search(quoted)
    return bool(
        pattern(_BEFORE_A_SENTENCE).search(before[-24:])
        or (is_complaint and pattern(_BEFORE_A_COMPLAINT).search(before))
    )


def _is_code(quoted: str, before: str, after: str) -> bool:
    if not is_common(quoted) or (quoted.istitle() and not before[:-1].endswith(("property ", "parameter "))):
        return False
    return bool("_" in quoted or pattern(_AFTER_CODE).match(after) or pattern(_BEFORE_CODE).search(before))


def schema_names_in(text: str) -> list[Span]:
    """Columns, tables and constraints, and the modules, attributes and arguments of code."""
    spans = cued_spans(_SCHEMA_OF_A_DATABASE, text)
    if spans and not pattern(_IN_DATABASE).search(text):
        spans = []
    # A query that was built with the wrong quotes puts a person's name where a column's belongs.
    return [
        (start, end)
        for start, end in spans + cued_spans(_SCHEMA_OF_A_LIBRARY, text)
        if not pattern(r"[A-Z][a-z]+").fullmatch(text, start, end) or is_common(text[start:end])
    ]
