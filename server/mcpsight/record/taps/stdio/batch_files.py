"""Windows runs a .cmd or .bat file through cmd.exe, which reads & | < > ^ and % in its arguments as its own."""

import errno
import re

_PLAIN = re.compile(r"[\w@+./:\\-]+")


def command_line(script: str, arguments: list[str]) -> str:
    """For cmd.exe, so that a script which passes on %* gives its program these very arguments."""
    if any("\n" in argument or "\r" in argument for argument in arguments):
        raise OSError(errno.EINVAL, "a .cmd or .bat file cannot take an argument with a line break")
    return f'cmd.exe /d /v:off /s /c "{" ".join(map(_quoted, [script, *arguments]))}"'


def _quoted(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    # Quotes hide all but %, which is escaped outside them. A doubled quote keeps cmd.exe inside its quotes, as \" does
    # not. The program halves the backslashes before a quote.
    pieces = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", piece).replace('"', '""') for piece in word.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)
