"""What a tool's name, and the arguments that it was given, say about its answers."""

import re
from functools import lru_cache
from typing import NamedTuple


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RUNS = _set("shell bash sh zsh terminal cmd command commands exec repl python powershell ssh eval evaluate")
_STARTS, _CODE = _set("run execute start interact"), _set("code script js javascript cell program process test tests")
_READS = _set("read get view show open load fetch download display print extract search find query retrieve last")
_RAW = _set("log logs grep cat tail head echo clipboard console stdout stderr output")
_STORED = _set("file files blob object text line lines error errors exception exceptions trace value key")
_WRITTEN = _set("page webpage url html issue issues ticket note notes message messages comment comments")
_REWRITES = _set("translate transcribe ocr summarize scrape")
_ABOUT = _set("info metadata stats size count")
_JUDGES = _set("validate validator validation verify lint check exists test tests diagnostics diagnose compile")
_JUDGES |= _set("typecheck spellcheck proofread")
_COMPOSES = _set("chat ask translate define explain joke paraphrase rewrite completion playing")
_REPORTS = _set("status state health ping probe monitor poll wait progress")
_WORK = _set("job jobs task tasks build builds run runs deployment pipeline workflow execution operation result")
_SEARCHES = _set("search find query grep glob lookup")
_LOOKS_UP = _SEARCHES | _set("list filter select browse")
_WAITS = _set("wait poll sleep watch await listen heartbeat receive")
_STEPS = _set("press scroll next step back forward undo redo swipe roll random increment append continue up down")
_FILLS_BY_ITSELF = _set("output terminal inbox")
_DOCUMENTS = _set(
    "doc docs document documents article wiki content contents readme chunk memory memories email mail post thread "
    "transcript paste snippet gist resource entry section source attachment answer body recall title subject todo "
    "notification notifications kv redis hget cell"
)
_WRITES = _set("create add insert write edit update set put patch delete remove rm drop move rename save upload")
_ACTS = _WRITES | _set(
    "copy send make "
    "mkdir convert generate apply merge format replace import export install open close navigate goto click type fill "
    "submit start stop deploy commit push clone index analyze process download screenshot protect compress"
)

_COMMAND_KEYS = _set("command commands cmd cmdline commandline argv script shell")
_CODE_KEYS = _set("code source program snippet function")
_PLACE_KEY = re.compile(r"(?:file|full|absolute|relative|abs|target)?(?:path|file|filename|filepath)s?|ur[il]|link")
_HOW_TO_READ = _set("encoding format mode ref branch repo owner bucket project root cwd range lines pattern regex")
_IN_A_FORMAT = re.compile(r"\.(?:pdf|docx?|xls[xm]?|pptx?|od[tsp]|epub|png|jpe?g|mp[34]|zip|db|sqlite3?|parquet)$")
_MOST_ARGUMENTS = 12


class ToolKind(NamedTuple):
    runs_code: bool
    """It answers with what the caller's command or program printed."""
    relays_raw_text: bool
    """It answers with a file's or a log's text, which may be about errors."""
    relays_writing: bool
    """It answers with a page, issue or message that somebody wrote."""
    may_relay: bool
    """It searches, or gives documents or pages."""
    only_reads: bool
    """Nothing in its name says that it changes, lists or describes what it is given."""
    judges: bool
    """Its job is to say what is wrong with something."""
    reports_state: bool
    """It tells how something else is doing, which may have failed."""
    looks_up: bool
    searches: bool
    reads: bool
    waits: bool
    follows: bool
    """It gives what has arrived so far, such as a running program's output."""
    composes: bool
    """It answers in a model's or a person's own words."""
    steps: bool
    """Each call moves something on, so the same answer does not mean that nothing happened."""
    subjects: frozenset[str]
    """The words of its name that say what it works on."""


@lru_cache(maxsize=512)
def kind_of(tool_name: str | None) -> ToolKind:
    in_order = [word.lower() for word in _WORD.findall(tool_name or "")]
    words = set(in_order)
    if set(in_order[:1]) & _WRITES - {"write"}:  # `create_poll` polls nothing, and `set_commands` runs none.
        words -= {"poll", "monitor", "watch", "command", "commands"}
    # A first word is mostly a verb, as in `log_meal` and `run_query`.
    nouns = words - ({"log", "run", "build"} & set(in_order[:1]) if len(words) > 1 else set())
    reads = bool(words & _READS)
    lists_errors = "list" in words and bool(words & {"errors", "exceptions"})
    is_bare = len(words) == 1
    acts = bool(words & _ACTS or set(in_order[:1]) & {"post", "log"})
    only_reads = not (acts or words & (_ABOUT | _JUDGES | _REPORTS | {"list", "tree", "describe", "sql"}))
    return ToolKind(
        runs_code=bool(words & _RUNS or (words & _STARTS and (is_bare or words & _CODE))) and "sql" not in words,
        relays_raw_text=bool(
            nouns & _RAW or lists_errors or (reads and words & _STORED) or words in ({"read"}, {"view"})
        )
        and not words & (_ABOUT | _WRITES),
        relays_writing=bool((reads and words & _WRITTEN) or words & _REWRITES) or words in ({"fetch"}, {"browse"}),
        may_relay=only_reads and bool(words & (_DOCUMENTS | _SEARCHES)),
        only_reads=only_reads,
        judges=bool(words & _JUDGES),
        reports_state=bool(words & _REPORTS or ((reads or words & {"describe", "list", "check"}) and nouns & _WORK)),
        looks_up=bool(words & _LOOKS_UP),
        searches=bool(words & _SEARCHES),
        reads=reads,
        waits=bool(words & _WAITS),
        follows=(reads or not acts) and bool(words & _FILLS_BY_ITSELF),
        composes=(only_reads and bool(words & _COMPOSES)) or words >= {"generate", "text"},
        steps=bool(words & _STEPS),
        subjects=frozenset(word.removesuffix("s") for word in words - _READS if len(word) > 2),
    )


def in_view_of(arguments: object, kind: ToolKind) -> ToolKind:
    """Whatever its name, a tool that is given a command runs it, and one that is given only a place reads it."""
    if not isinstance(arguments, dict) or len(arguments) > _MOST_ARGUMENTS:
        return kind
    given = {re.sub("[_-]", "", name.lower()): value for name, value in arguments.items()}
    texts = {name: value for name, value in given.items() if value and isinstance(value, str | list)}
    is_viewed = texts.get("command") in ("view", "read", "cat")
    is_code = any(re.search(r"[\s(]", str(texts[name])[:200]) for name in texts.keys() & _CODE_KEYS)
    if (texts.keys() & _COMMAND_KEYS and not is_viewed) or (is_code and kind.only_reads):
        return kind._replace(runs_code=True)
    places = {name: str(value).lower() for name, value in texts.items() if _PLACE_KEY.fullmatch(name)}
    if not (places and (is_viewed or kind.only_reads)) or any(map(_IN_A_FORMAT.search, places.values())):
        return kind
    if any(place.startswith("http") for place in places.values()):
        return kind._replace(may_relay=True)
    is_read = is_viewed or texts.keys() <= places.keys() | _HOW_TO_READ
    return kind._replace(relays_raw_text=True) if is_read else kind
