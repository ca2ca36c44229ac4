"""How a process that only records shares the processor with the traffic."""

import os
import sys
from contextlib import suppress


def give_way_to_calls() -> None:
    """It keeps its share, but never interrupts a call to take it."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
