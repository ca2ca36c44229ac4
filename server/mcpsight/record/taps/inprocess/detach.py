"""Starts the helper as nobody's child, so that a server finds among its children only those that it started."""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__" and sys.platform != "win32":
    # A signal to a whole service is meant for the server, whose last notes are still to come.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if os.fork() == 0:
        if sys.platform == "linux":
            with suppress(OSError):  # It keeps its share of the processor, but never interrupts a call to take it.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        from mcpsight.record.taps.inprocess.helper_main import main

        main(server_pid=int(sys.argv[1]))
    os._exit(0)
