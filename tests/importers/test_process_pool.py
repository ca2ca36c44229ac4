import os
import subprocess
import sys
import threading

import psutil
import pytest

from mcpsight.process_pool import map_in_processes
from programs import until

pytestmark = pytest.mark.slow


def test_results_come_in_order_and_a_job_that_raises_gives_none():
    jobs = [*map(str, range(20)), "twenty", "21"]

    assert list(map_in_processes(int, jobs, 2)) == [*range(20), None, 21]


def test_a_job_whose_worker_dies_gives_none():
    assert list(map_in_processes(os._exit, [1, 1, 1], 2)) == [None] * 3


@pytest.mark.parametrize(
    ("owner", "name", "error"), [(subprocess, "Popen", OSError), (threading.Thread, "start", RuntimeError)]
)
def test_every_job_gives_none_where_no_process_or_thread_can_start(monkeypatch, owner, name, error):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(owner, name, refuse)

    assert list(map_in_processes(int, "123", 2)) == [None] * 3


def test_a_busy_worker_dies_with_its_parent():
    code = """
import time
from mcpsight.process_pool import map_in_processes
for _ in map_in_processes(time.sleep, [0, 600], 1):
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        worker = psutil.Process(parent.pid).children(recursive=True)[-1]
        parent.kill()

    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
