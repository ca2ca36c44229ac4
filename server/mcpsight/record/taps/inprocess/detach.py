"""Starts the helper as nobody's child, so that a server finds among its children only those that it started."""

import os
import signal
import sys

from mcpsight.record.taps.scheduling import give_way_to_calls

if __name__ == "__main__" and sys.platform != "win32":
    # A signal to a whole service is meant for the server, whose last notes are still to come.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if os.fork() == 0:
        give_way_to_calls()
        from mcpsight.record.taps.inprocess.helper_main import main

        main(server_pid=int(sys.argv[1]))
    os._exit(0)
