"""Tools that are slow in real libraries, on any version of either SDK: slow.py [PORT].

Each line that should get the blame ends with the tool's name and the package that it waits in.
"""

import asyncio
import gc
import logging
import os
import re
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import weakref

import deployed
import uvicorn

import mcpsight

WAIT = 1.5
silent = socket.create_server(("127.0.0.1", 0))
SILENT_URL = f"http://127.0.0.1:{silent.getsockname()[1]}"
DATABASE = os.path.join(os.environ["SCRATCH"], "locked.db")
holder = sqlite3.connect(DATABASE, isolation_level=None)
holder.execute("BEGIN EXCLUSIVE")

server, app_options = deployed.new_server("app")
tool = server.tool


class Store:
    def __init__(self):
        self.db = sqlite3.connect(DATABASE, timeout=WAIT)

    def save(self):
        self.db.execute("CREATE TABLE t (n)")  # in_sqlite sqlite3


if "libraries" in deployed.WORDS:
    import httpx
    import requests
    import sqlalchemy

    web, engine = (
        httpx.AsyncClient(trust_env=False, timeout=WAIT, verify=False),
        sqlalchemy.create_engine(f"sqlite:///{DATABASE}", connect_args={"timeout": WAIT}),
    )


@tool()
async def in_httpx() -> str:
    await asyncio.sleep(0.3)
    return (await web.get(SILENT_URL)).text  # in_httpx httpx


@tool()
async def in_gather() -> str:
    await asyncio.gather(web.get(SILENT_URL), web.get(SILENT_URL))  # in_gather httpx
    return ""


@tool()
def in_requests() -> str:
    return requests.get(SILENT_URL, timeout=WAIT, proxies={"http": ""}).text  # in_requests requests


@tool()
def in_sqlalchemy() -> str:
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("CREATE TABLE t (n)"))  # in_sqlalchemy sqlalchemy
    return ""


@tool()
async def in_sqlite() -> str:
    await asyncio.to_thread(lambda: Store().save())
    return ""


@tool()
def in_sqlite_by_a_chain() -> str:
    Store().db.cursor().execute("CREATE TABLE t (n)").fetchall()  # in_sqlite_by_a_chain sqlite3
    return ""


@tool()
def in_lock() -> str:
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(WAIT, lock.release).start()
    with lock:  # in_lock threading
        return ""


def fetch():
    requests.get(SILENT_URL, timeout=WAIT, proxies={"http": ""})  # in_executor requests


@tool()
async def in_executor() -> str:
    await asyncio.get_running_loop().run_in_executor(None, fetch)
    return ""


@tool()
async def in_semaphore() -> str:
    semaphore = asyncio.Semaphore(0)
    asyncio.get_running_loop().call_later(WAIT, semaphore.release)
    async with semaphore:  # in_semaphore asyncio
        return ""


async def child():
    await asyncio.sleep(WAIT)  # in_child_task asyncio


@tool()
async def in_child_task() -> str:
    async with asyncio.TaskGroup() as group:
        group.create_task(child())
    return ""


@tool()
def in_subprocess() -> str:
    subprocess.run(["sleep", str(WAIT)], check=True)  # in_subprocess subprocess
    return ""


@tool()
async def sleeps_on_loop() -> str:
    time.sleep(WAIT)  # sleeps_on_loop time
    return ""


@tool()
async def computes() -> str:
    end = time.monotonic() + WAIT
    while time.monotonic() < end:
        [n * n for n in range(100_000)]  # computes None
    return ""


@tool()
async def backtracks() -> str:
    """Holds the interpreter's lock, for twice as long at each turn."""
    for length in range(18, 40):
        start = time.process_time()
        re.search(r"^(\w+\s?)+$", "a" * length + "!")  # backtracks re
        if time.process_time() - start > 0.7:
            break
    return ""


@tool()
async def deadlocks() -> str:
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(
        target=lambda: (os.read(os.open(os.environ["SCRATCH"] + "/go", os.O_RDONLY), 1), lock.release())
    ).start()
    lock.acquire()  # deadlocks threading
    return ""


def housekeeping():
    time.sleep(WAIT + 0.5)  # housekeeping time


@tool()
async def schedules() -> str:
    asyncio.get_running_loop().call_later(0.3, housekeeping)
    return ""


@tool()
async def bystander() -> str:
    await asyncio.sleep(0.4)
    return ""


@tool()
async def stutters() -> str:
    for _ in range(5):
        time.sleep(0.5)  # stutters time
        await asyncio.sleep(0.01)
    return ""


@tool()
async def takes_turns() -> str:
    for _ in range(40):
        await asyncio.sleep(0.01)
    return ""


@tool()
def own_variables(given: int) -> str:
    """The names that a dict from `locals()` ends up with, and what is left of a deleted object."""
    names, deleted, nap = locals(), weakref.ref(store := Store()), time.sleep
    nap(0.8)
    del store
    return f"{list(names)} {deleted()}"


@tool()
async def frees_thread_locals() -> str:
    def churn(depth):
        if depth:
            return churn(depth - 1)
        cycle = [threading.local()]
        cycle.append(cycle)
        return time.sleep(0.0005)

    def work(end):
        while time.monotonic() < end:
            churn(200)

    gc.set_threshold(3)
    await asyncio.gather(*(asyncio.to_thread(work, time.monotonic() + 3) for _ in range(4)))
    return str(gc.isenabled())


@tool()
async def hangs() -> str:
    await asyncio.Event().wait()  # hangs asyncio
    return ""


mcpsight.instrument(server)
logging.disable()
if sys.argv[1:]:
    app = server.http_app() if "fastmcp" in deployed.WORDS else server.streamable_http_app(**app_options)
    loop = "uvloop" if "uvloop" in deployed.WORDS else "asyncio"
    uvicorn.run(app, port=int(sys.argv[1]), log_level="critical", loop=loop, timeout_graceful_shutdown=1)
else:
    server.run()
