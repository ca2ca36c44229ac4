"""Finds the line that a running call is at, from another thread. Fast calls pay nothing for it.

A task or thread belongs to a call if its context variables say so, which also holds for the tasks that a tool starts.
"""

import asyncio
import gc
import sys
from collections import defaultdict
from collections.abc import Container, Iterator
from contextvars import Context
from itertools import takewhile
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from mcpsight.record.taps.inprocess.callee import package_called_by
from mcpsight.record.taps.inprocess.frames import SDKS, Line, is_own, module_of, place_of, tool_package, without_gc
from mcpsight.record.taps.inprocess.running import Running, running_request

_MOST_FRAMES = 500
_RUNNER_DEPTH = 8
_LOOP_MODULES = ("asyncio.events", "asyncio.base_events", "asyncio.runners")
_LOOP_FUNCTIONS = ("_run", "_run_once", "run_forever", "run_until_complete", "run")
# In these, asyncio and anyio wait for another task or a thread.
_JOINS = ("__aexit__", "wait_for", "_wait", "_wait_for_one", "to_thread", "run_sync_in_worker_thread")


class Stack(NamedTuple):
    lines: list[Line]
    """Outermost first."""
    is_executing: bool
    """False for a suspended task."""
    awaits_others: bool = False


class Place(NamedTuple):
    at: str
    package: str | None


def loop_holder(loop: asyncio.AbstractEventLoop, thread: int) -> tuple[Running | None, Stack] | None:
    """What the event loop's thread is running, and for which request. None if it is idle."""
    task = asyncio.current_task(loop)
    top = without_gc(getattr, task.get_coro(), "cr_frame", None) if task else None
    frames = []
    for frame in _outwards_from(without_gc(sys._current_frames).get(thread)):
        if frame.f_code.co_name in _LOOP_FUNCTIONS and module_of(frame).name in _LOOP_MODULES:
            break
        frames.append(frame)
        if frame is top:
            break
    if not frames or module_of(frames[-1]).name in ("selectors", "asyncio.windows_events"):
        return None
    return _request_of(task) if task else None, Stack(_lines(frames[::-1]), is_executing=True)


def thread_stacks() -> dict[Running, list[Stack]]:
    """Of the threads in which anyio or asyncio runs a function for a request."""
    found = defaultdict(list)
    for innermost in without_gc(sys._current_frames).values():
        frames = list(_outwards_from(innermost))
        for depth in range(len(frames))[-_RUNNER_DEPTH:]:
            if (context := _context_served_by(frames[depth])) and (running := running_request(context)):
                found[running].append(Stack(_lines(frames[:depth][::-1]), is_executing=True))
                break
    return found


def task_stacks(loop: asyncio.AbstractEventLoop, wanted: Container[Running]) -> dict[Running, list[Stack]]:
    """Of the suspended tasks."""
    found = defaultdict(list)
    for task in asyncio.all_tasks(loop) - {asyncio.current_task(loop)}:
        if (running := _request_of(task)) and running in wanted and (frames := list(_awaited_by(task.get_coro()))):
            waiter = getattr(task, "_fut_waiter", None)
            joins = (frame.f_code.co_name in _JOINS for frame in takewhile(_is_plumbing, reversed(frames)))
            awaits_others = isinstance(waiter, asyncio.Task) or hasattr(waiter, "_children") or any(joins)
            found[running].append(Stack(_lines(frames), False, awaits_others))
    return found


def place_in(stacks: list[Stack]) -> Place | None:
    """The server's own line that best says what one call's tasks and threads are doing."""
    if place := _best_place(stacks, ()):
        return place
    # The tools are an installed package, and not the one that called `instrument()`.
    entered = (stack for stack in stacks if stack.is_executing or any(_is_sdk(frame) for frame, _ in stack.lines))
    return _best_place(stacks, tool_package(module_of(frame) for stack in entered for frame, _ in stack.lines))


def _best_place(stacks: list[Stack], own_packages: Container[str]) -> Place | None:
    ranked, foreign_package = [], None
    for stack in stacks:
        own = [depth for depth, (frame, _) in enumerate(stack.lines) if is_own(module_of(frame), own_packages)]
        package = _package_of(stack.lines[own[-1] + 1 :] if own else stack.lines)
        if not own:
            foreign_package = foreign_package if stack.awaits_others else package or foreign_package
            continue
        frame, line = stack.lines[own[-1]]
        if stack.is_executing and own[-1] == len(stack.lines) - 1:
            package = package_called_by(frame)
        # A task that only sleeps, such as one that reports progress, says less than one that waits in a library.
        rank = not stack.awaits_others, stack.is_executing, package not in ("asyncio", "anyio")
        ranked.append((rank, Place(place_of(frame, line), package)))
    if not ranked:
        return None
    (does_the_work, *_), place = max(ranked, key=lambda each: (each[0], each[1].at))
    return place if does_the_work else Place(place.at, foreign_package or place.package)


def _package_of(lines: list[Line]) -> str | None:
    """The library that these frames wait in. httpx says more than the contextlib before it or the socket after it."""
    modules = [module for frame, _ in lines if (module := module_of(frame)).package not in ("contextlib", "mcpsight")]
    if not modules:
        return None
    library = next((module for module in modules if not module.is_plumbing), modules[0])
    return "subprocess" if library.name == "asyncio.subprocess" else library.package


def _request_of(task: "asyncio.Task[Any]") -> Running | None:
    # Python 3.11 has no `get_context`, but the collector knows what a task refers to.
    contexts = [task.get_context()] if hasattr(task, "get_context") else gc.get_referents(task)
    context = next((each for each in contexts if isinstance(each, Context)), None)
    return running_request(context) if context else None


def _context_served_by(frame: FrameType) -> Context | None:
    """If this is the frame in which a thread pool runs a function: the context of the code that waits for it."""
    if frame.f_code.co_qualname.startswith("WorkerThread.") and module_of(frame).package == "anyio":
        context = _variable_of_pool(frame, "context")
        return context if isinstance(context, Context) else None
    if frame.f_code.co_qualname != "_WorkItem.run" or (item := _variable_of_pool(frame, "self")) is None:
        return None
    # `run_in_executor` passes no context. It chains the pool's future to one of asyncio's, whose callbacks have theirs.
    cells = (cell for callback in item.future._done_callbacks for cell in getattr(callback, "__closure__", None) or ())
    futures = (value for cell in cells for value in gc.get_referents(cell) if isinstance(value, asyncio.Future))
    return next((context for future in futures for _, context in future._callbacks or ()), None)


def _variable_of_pool(frame: FrameType, name: str) -> Any:
    """Never for the server's own frames: `callee` says why."""
    return without_gc(getattr, frame, "f_locals").get(name)


def _outwards_from(frame: FrameType | None) -> Iterator[FrameType]:
    for _ in range(_MOST_FRAMES):
        if frame is None:
            return
        yield frame
        frame = without_gc(getattr, frame, "f_back")


def _awaited_by(awaitable: object) -> Iterator[FrameType]:
    for _ in range(_MOST_FRAMES):
        if isinstance(awaitable, CoroutineType):
            frame, awaitable = without_gc(getattr, awaitable, "cr_frame"), awaitable.cr_await
        elif isinstance(awaitable, GeneratorType):
            frame, awaitable = without_gc(getattr, awaitable, "gi_frame"), awaitable.gi_yieldfrom
        elif isinstance(awaitable, AsyncGeneratorType):
            frame, awaitable = without_gc(getattr, awaitable, "ag_frame"), awaitable.ag_await
        elif type(awaitable).__name__ in ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper"):
            frame, awaitable = None, gc.get_referents(awaitable)[0]  # These have no attribute for what they wrap.
        else:
            return
        if frame:
            yield frame


def _lines(frames: list[FrameType]) -> list[Line]:
    return [(frame, frame.f_lineno or frame.f_code.co_firstlineno) for frame in frames]


def _is_plumbing(frame: FrameType) -> bool:
    return module_of(frame).is_plumbing


def _is_sdk(frame: FrameType) -> bool:
    return module_of(frame).package in SDKS
