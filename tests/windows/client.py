"""client.py kill|close [WRAPPER...]: starts a server that has a child, stops it, and tells who is left."""

import json
import subprocess
import sys

import psutil

SERVER = """
import os, subprocess, sys, time
nowhere = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], **nowhere)
print(os.getpid(), child.pid, flush=True)
sys.stdin.read()
time.sleep(6)
sys.exit(5)
"""

started = subprocess.Popen([*sys.argv[2:], sys.executable, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
server, child = (psutil.Process(int(pid)) for pid in started.stdout.readline().split())
ours = [process for process in psutil.Process(started.pid).children() if process not in (server, child)]
started.kill() if sys.argv[1] == "kill" else started.stdin.close()
status = started.wait(60)
left = psutil.wait_procs([server], 3)[1] + psutil.wait_procs(ours, 60)[1]
print(json.dumps([status, len(left), child.is_running()]))
child.kill()
