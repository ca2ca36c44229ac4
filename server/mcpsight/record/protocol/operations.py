"""Keeps a call open across several requests: `input_required` rounds, and a task with its polling."""

from typing import Any

import msgspec

from mcpsight.events import Moment
from mcpsight.record.protocol.call_log import CallLog
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.errors import INVALID_PARAMS, Ending, ending_of
from mcpsight.record.protocol.failures.dispatch import tool_called
from mcpsight.record.protocol.messages import Json, Message, canonical, object_at
from mcpsight.record.protocol.pairing import MAX_OPEN, Request

# How long a client has to answer a round or ask after a task, and to fetch a finished task's result.
_TIME_TO_CONTINUE = 3600
_TIME_TO_FETCH = 30
# Where SDKs from before the 2025-11-25 revision ask for a task, and announce one.
_TASK_KEYS = ("modelcontextprotocol.io/task", "io.modelcontextprotocol/task")


def _task_in(result: Json) -> Json:
    if result.get("resultType") == "task":
        return result
    meta = object_at(result, "_meta")
    if not ("task" in result or _TASK_KEYS[0] in meta or _TASK_KEYS[1] in meta):
        return {}
    announced = object_at(result, "task") or object_at(meta, _TASK_KEYS[0]) or object_at(meta, _TASK_KEYS[1])
    # A finished task's result may name its task too.
    return {} if announced.get("status", "completed") == "completed" and result.get("content") else announced


def _asks_for_task(request: Request) -> bool:
    """A client that did not ask for a task takes a result's content for the answer, and never polls."""
    return "task" in request.params or any(key in request.meta for key in _TASK_KEYS)


class _PendingCall(msgspec.Struct, eq=False):
    call: LiveCall
    since: Moment
    task: bytes | None = None
    name: Any = None
    state: Any = None
    known_ending: Ending | None = None
    fetching: bool = False


class Operations:
    def __init__(self, call_log: CallLog) -> None:
        self._call_log = call_log
        self._rounds: list[_PendingCall] = []
        self._tasks: dict[bytes, _PendingCall] = {}

    def continued_by(self, request: Request) -> LiveCall | None:
        """The call whose next round this `tools/call` is."""
        params = request.params
        if "inputResponses" not in params and "requestState" not in params:
            return None
        named = [pending for pending in self._rounds if pending.name == params.get("name")]
        alike = [
            pending for pending in named if not pending.call.whole or pending.call.arguments == tool_called(params)[1]
        ]
        state = params.get("requestState")
        same_state = [pending for pending in alike or named if state is not None and pending.state == state]
        for pending in same_state or alike:
            self._rounds.remove(pending)
            pending.call.resume(request.started)
            return pending.call
        return None

    def call_answered(self, call: LiveCall, request: Request, ending: Ending, at: Moment) -> None:
        result = ending.result or {}
        task = _task_in(result)
        if ending.outcome == "ok" and result.get("resultType") == "input_required":
            call.wait()
            self._rounds.append(
                _PendingCall(call, at, name=request.params.get("name"), state=result.get("requestState"))
            )
        elif ending.outcome == "ok" and "taskId" in task and (not result.get("content") or _asks_for_task(request)):
            call.wait()
            key = canonical(task["taskId"])
            self._tasks[key] = _PendingCall(call, at, task=key)
            self.task_status(task, None, at)
        else:
            self._call_log.end(call, ending, at)
        if len(self._rounds) + len(self._tasks) > MAX_OPEN:
            self._give_up(self._rounds[0] if self._rounds else next(iter(self._tasks.values())), at)

    def task_asked(self, request: Request) -> None:
        if pending := self._tasks.get(canonical(request.params.get("taskId"))):
            pending.fetching |= request.method == "tasks/result"
            self._call_log.values.user_answered(pending.call, request.params.get("inputResponses"))

    def task_answered(self, request: Request, reply: Message, at: Moment) -> None:
        task_id = request.params.get("taskId")
        pending = self._tasks.get(canonical(task_id))
        if pending is None:
            return
        ending = ending_of(reply, is_call=True)
        if ending.code == INVALID_PARAMS and "not completed" in ending.text:  # fastmcp 2 does not wait for the end.
            pending.fetching = False
        elif request.method == "tasks/result" or (request.method == "tasks/get" and ending.code == INVALID_PARAMS):
            self._finish(task_id, ending, at)
        elif ending.result is not None:
            status = {"status": "cancelled"} if request.method == "tasks/cancel" else {}
            self.task_status(status | ending.result | {"taskId": task_id}, reply, at)

    def task_status(self, task: Json, carrier: Message | None, at: Moment) -> None:
        task_id, status = task.get("taskId"), task.get("status")
        pending = self._tasks.get(canonical(task_id))
        if pending is None or (pending.known_ending and "result" not in task and "error" not in task):
            return
        pending.since = at
        if status == "cancelled":
            self._finish(task_id, Ending("cancelled"), at)
        elif status in ("completed", "failed") and (task.get("result") or task.get("error")):
            size, whole = (carrier.size, carrier.whole) if carrier else (len(canonical(task)), True)
            self._finish(task_id, ending_of(Message(task, size, whole), is_call=True), at)
        elif status == "completed":
            pending.known_ending = Ending("ok", whole=False)
        elif status == "failed":
            pending.known_ending = Ending("tool_error", str(task.get("statusMessage") or ""))

    def time_passed(self, at: Moment) -> None:
        for pending in [*self._rounds, *self._tasks.values()]:
            timeout = _TIME_TO_FETCH if pending.known_ending else _TIME_TO_CONTINUE
            if not pending.fetching and at.mono - pending.since.mono >= timeout:
                self._give_up(pending, at)

    def close(self, at: Moment) -> None:
        """Ends the tasks that had finished, though nobody fetched their results."""
        for pending in list(self._tasks.values()):
            if pending.known_ending:
                self._give_up(pending, at)

    def _finish(self, task_id: Any, ending: Ending, at: Moment) -> None:
        self._call_log.end(self._tasks.pop(canonical(task_id)).call, ending, at)

    def _give_up(self, pending: _PendingCall, at: Moment) -> None:
        if pending.task is None:
            self._rounds.remove(pending)
        else:
            del self._tasks[pending.task]
        self._call_log.end(pending.call, pending.known_ending or Ending("abandoned"), at, finished=pending.since)
