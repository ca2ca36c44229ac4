"""Claude Code moves a long call to the background. Its result is then a notice, and its end a later notification."""

import html
import re
from typing import Any, NamedTuple

from mcpsight.importers.claude_code_results import ending_of_result, first_text
from mcpsight.importers.happenings import CANCELLED
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import object_at

_NOTICE = re.compile(
    r'MCP (?:tool|server) "[^\n]{1,400}?" (?:is still running after (\d{1,9})s)?[^\n]{0,200}?'
    r'background as task "?([\w-]+)'
)
_NOTIFICATION = re.compile(r"<task-notification>(.*?)</task-notification>", re.DOTALL)


class BackgroundNotice(NamedTuple):
    task_id: str
    seconds_so_far: int | None


class TaskNotification(NamedTuple):
    task_id: str
    ending: Ending
    text: str


def notice_in(content: Any) -> BackgroundNotice | None:
    found = _NOTICE.match(first_text(content))
    return BackgroundNotice(found[2], int(found[1]) if found[1] else None) if found else None


def notifications_in(record: Any) -> list[TaskNotification]:
    """One is written when it is queued, and again as an attachment or as the user's next message."""
    holders = (
        object_at(record).get("content"),
        object_at(record, "attachment").get("prompt"),
        object_at(record, "message").get("content"),
    )
    parts = [part for held in holders for part in (held if isinstance(held, list) else [held])]
    texts = (part if isinstance(part, str) else first_text([part]) for part in parts)
    found = (_notification(body) for text in texts for body in _NOTIFICATION.findall(text))
    return [each for each in found if each]


def _notification(body: str) -> TaskNotification | None:
    status, text = _element(body, "status"), _element(body, "result")
    if status == "completed":
        ending = ending_of_result(text, is_error=False) if "<result>" in body else Ending("ok", whole=False)
    elif status == "failed":
        ending = ending_of_result(text.removeprefix("Task failed: "), is_error=True)
    elif status in ("killed", "stopped", "cancelled"):
        ending = CANCELLED
    else:
        return None
    return TaskNotification(_element(body, "task-id"), ending, text)


def _element(body: str, name: str) -> str:
    return html.unescape(body.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip())
