"""`mcpsight wrap` around a server that misbehaves on request."""

import json
import random
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil

from programs import MCPSIGHT, SERVERS

PUPPET = [sys.executable, str(SERVERS / "puppet.py")]


def request(request_id, tool="echo", **arguments):
    params = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


class Wrapper(subprocess.Popen):
    def send(self, tool, **arguments):
        self.stdin.write(request(random.getrandbits(40), tool, **arguments))
        self.stdin.flush()

    def call(self, tool="echo", **arguments):
        self.send(tool, **arguments)
        return json.loads(self.stdout.readline())["result"]["content"][0]["text"]

    @property
    def recorder(self):
        (recorder,) = [child for child in psutil.Process(self.pid).children() if "-m" in child.cmdline()]
        return recorder

    def finish(self):
        return self.communicate(timeout=60)[1].decode()


@contextmanager
def wrappers():
    with ExitStack() as stack:

        def start(*flags, command=PUPPET, launcher=(MCPSIGHT,), **options):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            wrapper = stack.enter_context(Wrapper([*launcher, "wrap", *flags, "--", *command], **pipes | options))
            stack.callback(wrapper.kill)
            return wrapper

        yield start


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True
