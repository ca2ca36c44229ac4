"""A server that runs each line of its input as Python, and keeps a diary of what happens to it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

diary = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
at_end_of_input = ""


def note(entry):
    os.write(diary, f"{entry}\n".encode())


def say(answer):
    os.write(1, json.dumps(answer).encode() + b"\n")


def listen(*names):
    """Notes each of these signals. Unlike a handler, this misses none that comes just before a read."""
    numbers = {signal.Signals[name] for name in names}
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def hear():
        while True:
            note(signal.Signals(signal.sigwait(numbers)).name)

    threading.Thread(target=hear, daemon=True).start()


def save_on(name, seconds):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.Signals[name]])
    say("waiting")
    signal.sigwait([signal.Signals[name]])
    save(seconds)


def save(seconds):
    time.sleep(seconds)
    note("saved")
    os._exit(5)


def start_job(**options):
    """A child that, once there is a file called go, writes to the stderr that it inherited."""
    script = 'until [ -e "$0.go" ]; do sleep 0.05; done; echo working >&2; echo "job done" >>"$0"'
    return subprocess.Popen(["sh", "-c", script, sys.argv[1]], **options).pid


for line in sys.stdin:
    say(eval(line))
note("end of input")
exec(at_end_of_input)
