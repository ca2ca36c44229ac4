import json
import shutil
import subprocess
import sys

import pytest

from mcpsight.events import GapEvent
from mcpsight.log.append import Appender
from mcpsight.log.home import hash_key, locked
from mcpsight.record.known_tools import known_tools
from programs import recorded


def event(reason, timestamp="2026-03-01T12:00:00.000000Z"):
    return GapEvent(1, timestamp, "shop", dropped=1, reason=reason)


@pytest.fixture
def appender(home):
    return Appender(home, "shop", lambda _: None)


@pytest.mark.parametrize(("new_name", "gaps"), [("{}.gz", []), ("elsewhere", ["the day's file was deleted"])])
def test_a_day_that_was_gzipped_is_not_lost(appender, home, new_name, gaps):
    appender.append([event("before")])
    (file,) = home.glob("logs/*")
    file.rename(file.with_name(new_name.format(file.name)))
    appender.append([event("after")])

    lines = [line for path in home.glob("logs/*.jsonl") for line in path.read_text().splitlines()]
    assert sorted(json.loads(line)["reason"] for line in lines) == ["after", *gaps]


def test_events_go_to_the_private_file_of_their_own_day(appender, home):
    appender.append([event("a", "2026-03-01T23:59:59.999999Z"), event("b", "2026-03-02T00:00:00.000000Z")])
    hash_key(home)

    assert {path.name: path.stat().st_mode & 0o777 for path in [home, *home.rglob("*")]} == {
        home.name: 0o700,
        "logs": 0o700,
        "hash.key": 0o600,
        "tools_20260301.jsonl": 0o600,
        "tools_20260302.jsonl": 0o600,
    }


def test_a_torn_line_costs_no_other_event(appender, home):
    file = home / "logs" / "tools_20260301.jsonl"
    file.parent.mkdir(parents=True)
    file.write_text('{"torn":')
    appender.append([event("a")])

    assert json.loads(file.read_text().splitlines()[1])["reason"] == "a"


def test_recording_resumes_and_says_how_much_is_missing(appender, home):
    appender.append([event("deleted")])
    shutil.rmtree(home)
    home.write_text("in the way")
    appender.append([event("lost"), event("lost")])
    appender.append([event("lost")])
    home.unlink()
    appender.append([event("kept")])

    assert sorted(recorded(home).values("reason", "dropped")) == [("cannot write: Not a directory", 3), ("kept", 1)]


def test_a_disk_that_fills_in_mid_write_is_accounted_for_exactly(home):
    script = """
import pathlib, resource, sys
from mcpsight.events import GapEvent, Moment
from mcpsight.log.append import Appender
appender = Appender(pathlib.Path(sys.argv[1]), "shop", print)
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, most))
appender.append([GapEvent(1, Moment.now().timestamp, "shop", dropped=1, reason="test")] * 50)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
appender.append([])
"""
    subprocess.run([sys.executable, "-c", script, home], check=True, capture_output=True)

    lines = next(home.glob("logs/*")).read_text().splitlines()
    whole = [json.loads(line) for line in lines if line.endswith("}")]
    assert len(whole) == len(lines) - 1
    assert sum(line["dropped"] for line in whole) == 50


def test_damaged_state_is_replaced(home):
    with known_tools(home, "shop") as known:
        known["a"] = []
    for file in (home / "hash.key", next(home.glob("tools/*"))):
        file.write_bytes(b"\xff{")

    assert hash_key(home) == hash_key(home)
    with known_tools(home, "shop") as known:
        assert known == {}


def test_a_process_that_is_ending_writes_past_a_stuck_lock(home):
    script = """
import pathlib, sys
from mcpsight.events import GapEvent
from mcpsight.log.append import Appender, stop_waiting_for_locks
stop_waiting_for_locks()
event = GapEvent(1, "2026-03-01T12:00:00.000000Z", "shop", dropped=1, reason="last")
Appender(pathlib.Path(sys.argv[1]), "shop", print).append([event])
"""
    with locked(home, "logs/tools_20260301.jsonl"):
        subprocess.run([sys.executable, "-c", script, home], check=True, timeout=60)

    assert recorded(home).values("reason") == ["last"]


def test_workers_that_share_a_slow_stream_write_whole_lines(home):
    script = """
import os
from mcpsight import settings
from mcpsight.events import GapEvent, Moment
from mcpsight.log.append import appender_for
os.set_blocking(1, False)
os.fork(), os.fork()
events = [GapEvent(1, Moment.now().timestamp, "shop", dropped=1, reason="x" * size) for size in (10, 30_000) * 25]
appender_for(settings.load({"output": "stdout"}), "shop", print).append(events)
"""
    lines = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.splitlines()

    assert sorted(len(json.loads(line)["reason"]) for line in lines) == [10] * 100 + [30_000] * 100
    assert not home.exists()
