"""Finds where data stands in a message, by the look of the text alone.

A text has at most 2,000 characters, which bounds the time that these patterns take.
"""

import re
from collections.abc import Callable, Container

from mcpsight.privacy.spans import Span, matches
from mcpsight.privacy.vocabulary import COMPLAINT, is_common
from mcpsight.privacy.words import UNSPACED

# Up to a space, a quote or a bracket, and without the punctuation that ends a clause.
_PIECE = r"[^\s\"'`<>|\\()\[\]{}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f“”]"
_REST = rf"(?:(?:{_PIECE}|\\+(?![\\\"'])|['(\[]\w+[)\]]?)*(?<![.,;:!?]))"
_EXTENSIONS = (
    "7z|avi|bak|bib|bin|bmp|cfg|conf|cpp|crt|csv|db|dcm|docx?|eml|env|epub|gif|go|gz|heic|html?|ics|ini|ipynb|java|jpe?g"
    "|jsonl?|jsx?|log|m4a|md|mov|mp[34]|od[pst]|parquet|pdf|pem|php|png|pptx?|py|rar|rb|rs|rtf|sh|sql|sqlite3?|svg|tar|tex"
    "|tiff?|tmp|toml|tsv|tsx?|txt|vcf|wav|webp|xls[mx]?|xml|ya?ml|zip"
)
_DOMAINS = (
    "com|org|net|edu|gov|mil|io|ai|co|dev|app|biz|xyz|me|tv|cloud|eu|uk|us|de|fr|es|nl|ch|se|pl|ru|cn|jp|kr|br|au|ca"
    "|internal|local|lan|corp|test|example|invalid"
)
_HAN = "[\u3400-\u9fff]"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"

EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]++(?:@|%40)[\w-]++(?:\.[\w-]++)+")
URL = re.compile(rf"(?<![A-Za-z0-9+.-])(?:[A-Za-z][A-Za-z0-9+.-]*+://|data:\w+/|mailto:|urn:|arn:aws){_REST}")
ABSOLUTE_PATH = re.compile(
    rf"(?:(?<![A-Za-z0-9_/<.*])(?:~[\w-]*|\.\.?)?/(?=[^\s/>])|(?<![A-Za-z0-9])[A-Za-z]:[\\/]|(?<![\w\\])\\\\+\w[\w.-]+\\){_REST}"
)
_RELATIVE_PATH = re.compile(
    rf"(?<![\w.@:-])(?:[\w.@:-]++/(?=[\w.?#])|[\w.-]++\\+(?![nrt\\\"']|[ux][0-9a-f]{{2}})){_REST}"
)
_DATE_FORMAT = re.compile(r"(?i)[dmy/]+")
_TWO_WORDS = re.compile(r"([A-Za-z]+)/([A-Za-z]+|\d\.\d)")
_DATA = [
    EMAIL,
    URL,
    ABSOLUTE_PATH,
    re.compile(
        rf"(?<![\w.-])(?!robots\.txt|package\.json|[Nn]ode\.js|console\.log)[\w.-]+\.(?i:{_EXTENSIONS})(?![\w(-])"
    ),
    re.compile(rf"(?<![\w.-])(?:[A-Za-z0-9-]++\.)+(?:{_DOMAINS})(?![\w(-]|\.\w)(?::\d+)?"),
    re.compile(r"(?<![\w.-])(?:[A-Za-z0-9-]++\.)+[a-z]{2,}+(?::\d{2,5}\b|(?=\?\w+=))"),
    re.compile(r"(?i)(?<![\w:])(?:(?:[0-9a-f]{1,4}:){5,7}|(?:[0-9a-f]{1,4}:){1,6}:(?:[0-9a-f]{1,4}:)*)[0-9a-f]{1,4}\b"),
    re.compile(rf"\b(?:{_DAY}[ -]{_MONTH}(?:,?[ -]\d{{2,4}})?|{_MONTH} {_DAY}(?:,? \d{{4}})?)(?!\w)"),
    # Long, with letters and digits: an id, or a key of a make that we do not know.
    re.compile(r"(?<![A-Za-z0-9+])(?=[A-Za-z+]*+\d)(?=[\d+]*+[A-Za-z])[A-Za-z0-9+]{20,}+=*|\b0x[0-9a-fA-F]++"),
    re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{6,}+==(?![\w=\"'])"),  # Base64.
    re.compile(r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"),
    # Where libraries repeat their input: pydantic, SQLAlchemy, PostgreSQL, and the process runners of Python and Node.
    re.compile(r"input_value=(.+?)(?:, input_type=|$)", re.MULTILINE),
    re.compile(
        r"(?s)\[(?:SQL|(?:SQL )?parameters): (.*?)"
        r"(?:\](?=\s*(?:\[(?:SQL )?param|\(Background|\Z)|\\n)|(?<=[)}])\](?= \w)|\Z)"
    ),
    re.compile(r"\)=\((.*)\)|row contains \((.*)|LINE \d+: (.*)|Failed query: (.*)"),
    re.compile(r"(?im)^ *(?:params|parameters|args|values|bindings|original line): (.*)"),
    re.compile(
        r"\b(?:SELECT (?!.{0,24}(?:statement|quer|clause))[^\n]{1,300}? FROM |UPDATE \S+ SET |DELETE FROM \S+ WHERE "
        r"|(?i:insert into \S+ ?(?:\(|values)|select (?:\*|[`\"]\S+) from ))(?:(?! - |\](?:\n|\\n|\Z))[^\n])*"
    ),
    # A parser's excerpt of its input: numbered lines, or the line above a caret.
    re.compile(r"(?m)^[ >]*\d+ \| (.*)|^ *+(.+)\n *\^+~* *$"),
    re.compile(
        r"(?s:Command '(.*?)' (?:returned|timed out|died)|Command '([\[(].*))"
        r"|Command failed(?: with exit code \d+)?: (.*)"
    ),
    re.compile(r">([^<>]++)</(?!(?i:title|h\d|p|pre|body|center|code|message|error|reason|faultstring)>)"),
]
# What may be data or wording, such as `(Jo, 47)` and `(expected string, got null)`.
_DOUBTFUL = [
    re.compile(r"#<[\w:]+ ([^<>]*+)|\] => (.*)|ValueError: (.+) is not (?:a valid|in list)"),
    re.compile(r"\(([^(),]*+,[^()]*+)|\[([^\[\]]*+)|\{([^{}]*+)|>([^<>]++)</"),
    re.compile(r"(?<=\w)=(?!=)([^\n,;()\[\]=\"]*)(?![\w=])"),
    re.compile(r"(?:: |[(<])([A-Z][a-z]++(?: [A-Z][a-z]++)++)(?![ \w])"),
    # A Unix program's operand, and a mapping's key in pydantic's path to a field.
    re.compile(
        r"(?m)(?:^|: )(?:[a-z]+|\d+): ([^:\n]++): (?:No such|Is a dir|Not a dir|Permission denied|Cannot|not found)"
        r"|^[a-z_]\w*+\.([A-Z].*)\n  \w|[Cc]annot convert (\S+) to a"
    ),
    # A row of a table, or of a CSV file.
    re.compile(r"(?m)^.*\w(?: {2,}+|\t| \| )\S.*\w(?: {2,}+|\t| \| )\S.*|(?<![^\s:])(?:[^\s,;|]++[,;|]){2,}+\w\S*"),
    # Chinese and Japanese have no spaces, so a template's gap shows. So do a title and Korean's either-or particle.
    re.compile(
        rf"(?<=[{UNSPACED}])(?<!错误|錯誤|失败|失敗|异常|出错|ラー)"
        rf"(?:[ (\uff08]|[:\uff1a] ?)({_HAN}{{2,5}}+)(?=[ )\uff09]|\Z)"
        rf"|({_HAN}{{2,5}})(?:さん|先生|女士)|([\uac00-\ud7a3]{{1,8}})(?:님|[을이은와]\([를가는과]\))"
    ),
]
_PATH_WITH_SPACES = re.compile(
    r"[/\\][^\s/\\]++(?<![,;:])((?: [^\s/\\:<>]++){1,5}?)(?:(?=[/\\])|(?<=\.\w{3})|(?<=\.\w{4}))"
)
_REST_OF_PATH = re.compile(rf"(?=[/\\]){_REST}")
_JOINS_A_SENTENCE = re.compile(r" (?:and|as|at|does|for|from|in|is|not|of|on|or|to|was|with|-) ")

_QUOTED = re.compile(
    r"""(?sx)
    (?: (?<![A-Za-z0-9\])\\]) | (?<=\b[bruf]) | (?<=\\[nt]) )
    (?: (?P<escaped>\\+["']) (.*?) (?P=escaped)
      | " ((?:\\.|[^"\\])*+) "
      | ' ((?:\\.|[^\\])*?) '(?![A-Za-z0-9])
      | ["'] (\S.*) )
    | `([^`'\s]++)'(?![^`]*+`(?![^`'\s]++')) | `++ ([^`]*+) `* | [“„”] ([^“”]*+) [“”]?
    | \u201a ([^\u2018\u2019]*+) .? | \u2018 (.*?) (?:\u2019(?![a-z])|\Z) | [«»] ([^«»]*+) .?
    | [\u2039\u203a] ([^\u2039\u203a]*+) .? | [\uff02\uff07] ([^\uff02\uff07]*+) .?
    | 「([^」]*+)」? | 『([^』]*+)』? | 《([^》]*+)》? | 【([^】]*+)】? | 〈([^〉]*+)〉?
    """
)
_ATTRIBUTE = re.compile(r"(?<![\w-])([\w-]++)(?:=| = )(?![=\"'\\\[({<])([^\s,;&)\]}<>\"]*[^\s,;&)\]}<>\".:])")
_MEMBER = re.compile(r"[\"']([\w-]*+)\\*[\"'](?:: ?|=>?)(-?\d[\d.eE+-]*+)")
_NUMBER_ON_A_LINE = re.compile(r"(?m)\n[ -]*+([\w -]{1,40}): (\d++)$")
_KEY_BEFORE = re.compile(r"([\w-]+)\\*[\"']?(?:: ?|=)(?:\[\s*)?\\*[\"']\Z")
_FOLLOWS_KEY = re.compile(r"\\*[\"']\s?:")
_PRECEDES_KEY = re.compile(r"[{,](?:\s|\\n)*\\*[\"']\Z")
_PRECEDES_MESSAGE = re.compile(
    r"(?:(?:Error|Exception|Disconnected)\((?:[^()]*, )?|(?<!\w)\((?:\d+, b?)?"
    r"|[\"']: ?(?:\[\s*)?|(?:message|reason|desc)(?:=|: | = )|error )"
    r"\\*[\"']\Z"
)
# The keys under which an error written as JSON has its sentences, and those under which it has its codes.
_SENTENCE_KEY = re.compile(
    r"(?i)(?:err(?:or)?s?[_-]?)?(?:|message|msg|reason|details?|description|hint|suggestion)s?|exception|cause|stderr"
)
_CODE_KEY = re.compile(
    r"(?i)(?:[\w ]*(?:code|status|type)|errno|err(?:or)?|result|kind|level|severity|expected|received|validation"
    r"|syscall|(?:min|max)(?:imum)?|\w*timeout|retry[_-]?after)"
)
_NAMES_CODE = re.compile(
    r"(?:attribute|module named|find module|keyword argument|positional arguments?:|\(reading|import name"
    r"|(?i:required|missing) (?:property|argument|parameter|field):?) ['\"]\Z"
)
_FOLLOWS_CODE = ("' object ", "' is a required", "' is not defined")
_TYPE_NAME = re.compile(
    r"string|number|integer|boolean|object|array|null|undefined|str|int|float|bool|list|dict|tuple|bytes|NoneType|utf-8"
    r"|ascii|set|Decimal|date|datetime|coroutine|[^\w\s]{0,2}"
)
_SETTING = re.compile(r"[A-Z]++(?:_[A-Z]++)*_(?:KEY|TOKEN|SECRET|PASSWORD|URL|URI|HOST|PATH|DIR|ID)")
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$.-]{0,63}")
_LOOKBEHIND = 80


class Places:
    """`data` is hidden whole. In `doubtful`, only words known as the server's own are kept."""

    def __init__(self, text: str, is_name: Callable[[str], bool], choices: Container[str] = ()) -> None:
        self._text, self._is_name, self._choices = text, is_name, choices
        self._quoted_choices: list[Span] = []
        self.data = matches(_DATA, text)
        self.doubtful = matches(_DOUBTFUL, text)
        self.data += [path.span() for path in _RELATIVE_PATH.finditer(text) if not self._is_wording(path[0])]
        for path in _PATH_WITH_SPACES.finditer(text):
            if any(start <= path.start() < end for start, end in self.data):
                (self.doubtful if _JOINS_A_SENTENCE.search(path[1]) else self.data).append(path.span(1))
                if rest := _REST_OF_PATH.match(text, path.end()):
                    self.data.append(rest.span())
        for pattern in (_ATTRIBUTE, _MEMBER, _NUMBER_ON_A_LINE):
            self.data += [pair.span(2) for pair in pattern.finditer(text) if not _CODE_KEY.fullmatch(pair[1])]
        self.wording: list[Span] = []
        """Quoted, and yet the server's own."""
        self._find_quoted(0, len(text))
        # Several of a schema's choices are the list of what is allowed. One alone is somebody's value.
        (self.wording if len(self._quoted_choices) > 1 else self.data).extend(self._quoted_choices)

    def _is_wording(self, path: str) -> bool:
        """Such as `and/or`, `tools/call` or `HTTP/1.1`."""
        if _DATE_FORMAT.fullmatch(path):
            return True
        pair = _TWO_WORDS.fullmatch(path)
        return self._is_name(path) or bool(pair and all(is_common(w) or len(w) < 2 or "." in w for w in pair.groups()))

    def _find_quoted(self, start: int, end: int) -> None:
        # A slice, since a pattern would look behind `start` and see the outer quote.
        for match in _QUOTED.finditer(self._text[start:end]):
            inner_start, inner_end = match.span(match.lastindex or 0)
            self._judge_quoted(start + inner_start, start + inner_end)

    def _judge_quoted(self, start: int, end: int) -> None:
        text, quoted = self._text, self._text[start:end]
        before = text[max(0, start - _LOOKBEHIND) : start]
        key = match[1] if (match := _KEY_BEFORE.search(before)) and before[-2:-1] != "=" else None
        is_json = key is not None and before.rstrip("\\\"'[ \n").endswith(('":', "':"))
        is_identifier = _IDENTIFIER.fullmatch(quoted) is not None
        if (
            self._is_name(quoted)
            or _TYPE_NAME.fullmatch(quoted)
            or _SETTING.fullmatch(quoted)
            or (is_identifier and (_NAMES_CODE.search(before) or text.startswith(_FOLLOWS_CODE, end)))
        ):
            self.wording.append((start, end))
        elif is_identifier and _FOLLOWS_KEY.match(text, end) and _PRECEDES_KEY.search(before):
            self.doubtful.append((start, end))
        elif is_json and key and (_SENTENCE_KEY.fullmatch(key) or (" " not in quoted and _CODE_KEY.fullmatch(key))):
            (self.wording if " " in quoted or not quoted.isascii() else self.doubtful).append((start, end))
            self._find_quoted(start, end)
        elif " " in quoted and COMPLAINT.search(quoted) and _PRECEDES_MESSAGE.search(before):
            self.doubtful.append((start, end))
            self._find_quoted(start, end)
        else:
            (self._quoted_choices if quoted in self._choices else self.data).append((start, end))
