"""Decides where an instrumented server's events may go."""

import os
import sys
import threading
from contextlib import suppress
from functools import cache
from traceback import walk_stack

from mcpsight.log.append import STREAMS
from mcpsight.record.stderr import warn
from mcpsight.record.taps import wrapped
from mcpsight.record.taps.inprocess.frames import without_gc
from mcpsight.record.taps.inprocess.printing import take_turns_on
from mcpsight.settings import Output, Settings

_TEST_RUNNERS = ("_pytest.main", "unittest.main", "unittest.suite", "unittest.loader", "nose2.main", "doctest")


class Process:
    """Made before the SDK moves stdin and stdout."""

    def __init__(self) -> None:
        self.unclaimed_wrapper = wrapped.find_wrapper()
        self.serves_stdio = False
        self._is_under_test = False
        self._stderr_is_stdout = False
        with suppress(OSError):
            self._stderr_is_stdout = os.path.sameopenfile(1, 2) and not os.isatty(1)

    def output_for(self, settings: Settings, is_destination_given: bool, serves_http: bool) -> Output:
        if not is_destination_given:
            self._is_under_test = self._is_under_test or _is_under_a_test_runner()
            if self._is_under_test:
                return "none"
        output = self._safe_output(settings, serves_http)
        if output in STREAMS:
            take_turns_on(STREAMS[output], self.serves_stdio)
        return output

    def _safe_output(self, settings: Settings, serves_http: bool) -> Output:
        """Never a stream that carries the protocol, or that may yet."""
        wanted = settings.output
        if wanted not in STREAMS or (serves_http and not self.serves_stdio):
            return wanted
        if self._stderr_is_stdout:
            return "file"
        if self.serves_stdio and wanted == "stdout":
            warn(f'stdout carries the protocol, so events go to {settings.logs}. Set output to "stderr".')
            return "file"
        return "stderr"


def _is_under_a_test_runner() -> bool:
    """pytest's variables also reach a server that a test starts. That a runner is imported proves nothing."""
    if "PYTEST_VERSION" in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
        return True
    if not any(name in sys.modules for name in _TEST_RUNNERS):
        return False
    frame = without_gc(sys._current_frames).get(threading.main_thread().ident or 0)
    return any(each.f_globals.get("__name__") in _TEST_RUNNERS for each, _ in walk_stack(frame))


this_process = cache(Process)
