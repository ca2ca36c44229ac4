"""`crash`: the server went away while the client was still there."""

import re
import signal

from mcpsight.events import Moment
from mcpsight.privacy import masked_name, short_name
from mcpsight.record.detectors.base import Detector, listed, place
from mcpsight.record.protocol.calls import LiveCall, context_of
from mcpsight.record.protocol.observer import Exit

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GROUP_MARGIN = re.compile(r"^ *[|+] ")
_NAMED_EXCEPTION = re.compile(
    r"(?:Uncaught |Unhandled exception\. |Exception in thread \"[^\"]*\" |error: Uncaught (?:\(in promise\) )?)?"
    r"(?:\w+\.)*((?:[A-Z]\w*)?(?:Error|Exception))(?: \[\w+\])?(?::|$)"
    r"|(?:thread '[^']*'(?: \(\d+\))? )?(panic)(?:ked at|:)"
)
_END_OF_TRACEBACK = re.compile(r"(?:[\w<>]+\.)*([A-Za-z_]\w*)(?::|$)")
_LAST_LINES = 10
_SIGNALS = {128 + known.value: known.name for known in signal.Signals}


def exception_in(stderr: str) -> tuple[str, str] | tuple[None, None]:
    """The class of the last exception that was printed, and the line that names it."""
    found: tuple[str, str] | tuple[None, None] = None, None
    in_traceback = False
    for printed in _COLOUR.sub("", stderr).split("\n"):
        line = _GROUP_MARGIN.sub("", printed.rstrip())[:2000]
        if line.endswith("Traceback (most recent call last):"):
            in_traceback = True
        elif line and not line[0].isspace():
            # After a Python traceback comes the class, whatever it is called.
            if match := (_END_OF_TRACEBACK if in_traceback else _NAMED_EXCEPTION).match(line):
                found = match[match.lastindex or 0], line
            in_traceback = False
    return found


def last_words(stderr: str) -> str:
    """The last lines that complain, or else the last line."""
    from mcpsight.privacy.vocabulary import COMPLAINT

    lines = [line.strip()[:2000] for line in stderr.split("\n") if line.strip()][-_LAST_LINES:]
    complaints = [line for line in lines if COMPLAINT.search(line)]
    return " ".join(complaints[-2:] or lines[-1:])


class Crashes(Detector):
    def server_exited(self, how: Exit, lost: list[LiveCall], at: Moment) -> None:
        if how.code == 0 and not lost:
            return
        killer = _SIGNALS.get(how.code or 0)
        # What a server printed before it was killed from outside is not the cause.
        stderr = "" if killer in ("SIGKILL", "SIGTERM") else how.stderr
        exception, line = exception_in(stderr)
        exception = short_name(masked_name(exception), 64)
        message = self.server.privacy.message(line or last_words(stderr), context_of(lost))
        self.report(
            "crash",
            "critical",
            _summary(how, killer, exception, lost),
            lost[-1] if lost else None,
            at,
            exit_code=how.code,
            calls_lost=len(lost),
            error_type=exception,
            error_message=message,
        )


def _summary(how: Exit, killer: str | None, exception: str | None, lost: list[LiveCall]) -> str:
    if not how.started:
        return "The server's command could not be started. Give its absolute path: clients pass a short PATH."
    what = "failed" if how.code is None else f"was killed by {killer}" if killer else f"exited with status {how.code}"
    cause = f" on {exception}" if exception else ""
    if len(lost) == 1:
        cost = f"1 call was lost: {listed([lost[0].public_name])} ({place(lost[0])})"
    else:
        cost = (
            f"{len(lost)} calls were lost: {listed([call.public_name for call in lost])}"
            if lost
            else "no call was open"
        )
    advice = "Check whether it ran out of memory" if killer == "SIGKILL" else "Read its stderr in the client's log"
    return f"The server {what}{cause} while the client was connected; {cost}. {advice}, then restart it."
