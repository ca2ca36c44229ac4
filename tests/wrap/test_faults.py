"""Each promise of docs/faults.md that needs real processes."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from programs import ROOT, answer, recorded, until
from wrapping import PUPPET, is_gone, request

fcntl = pytest.importorskip("fcntl")
pytestmark = [pytest.mark.slow, pytest.mark.posix]


def test_twenty_wrappers_on_a_new_home_write_whole_lines_with_one_key(wrap, home):
    traffic = b"".join(request(n, n=n) for n in range(500))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: wrap().communicate(traffic), range(20)))

    ends = recorded(home).ends()
    assert [len(set(ends.values(field))) for field in ("span_id", "session_id", "args_hash")] == [10_000, 20, 500]
    assert [answer("report")[figure] for figure in ("calls", "unended", "skipped_lines")] == [10_000, 0, 0]


def test_writers_that_no_longer_wait_for_the_lock_leave_no_blank_line(home):
    script = """
import pathlib, sys
from mcpsight.events import GapEvent
from mcpsight.log import append
append.stop_waiting_for_locks()
appender = append.Appender(pathlib.Path(sys.argv[1]), "shop", sys.exit)
for _ in range(100):
    appender.append([GapEvent(1, "2026-03-01T12:00:00.000000Z", "shop", dropped=1, reason="x" * 1000)] * 100)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, home]) for _ in range(4)]

    assert [writer.wait() for writer in writers] == [0] * 4
    lines = (home / "logs/tools_20260301.jsonl").read_bytes().splitlines()
    assert (len(lines), len(set(lines))) == (40_000, 1)


@pytest.mark.parametrize("victims", ["wrapper", "wrapper and recorder"])
def test_a_kill_keeps_what_came_before_and_leaves_open_calls_unended(wrap, home, victims):
    wrapper = wrap()
    wrapper.send("ignore")
    for n in range(100):
        wrapper.call(n=n)
    until(lambda: len(recorded(home).ends()) == 100)
    recorder = wrapper.recorder
    if "recorder" in victims:
        recorder.kill()
    wrapper.kill()
    until(lambda: is_gone(recorder.pid))
    with next(home.glob("logs/*")).open("a") as file:
        file.write('{"event":"call","v":1,"timest')
    wrap().communicate(request(1))

    assert [answer("report")[figure] for figure in ("calls", "unended", "skipped_lines")] == [101, 1, 1]


def accounted_for(home):
    events = recorded(home)
    return len(events.where(event="call")) + sum(events.where(event="gap").values("dropped"))


def test_a_full_disk_leaves_a_gap_and_recording_resumes_by_itself(wrap, home):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    before = wrapper.recorder.rlimit(psutil.RLIMIT_FSIZE)
    wrapper.recorder.rlimit(psutil.RLIMIT_FSIZE, (next(home.glob("logs/*")).stat().st_size, before[1]))
    assert [wrapper.call(n=n) for n in range(50)] == ["fine"] * 50
    assert b"cannot write" in wrapper.stderr.readline()

    wrapper.recorder.rlimit(psutil.RLIMIT_FSIZE, before)

    until(lambda: accounted_for(home) == 102)
    assert recorded(home).where(event="gap")


def test_a_folder_that_cannot_be_written_leaves_a_gap(wrap, home, tmp_path):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    (home / "logs").rename(tmp_path / "logs")
    (home / "logs").symlink_to("/proc")  # Not even root can write there.
    assert [wrapper.call(n=n) for n in range(50)] == ["fine"] * 50
    assert b"cannot write" in wrapper.stderr.readline()

    (home / "logs").unlink()

    until(lambda: accounted_for(home) == 103)  # With the three events in the folder that was moved away.


def test_a_stalled_disk_holds_up_no_call_and_loses_none(wrap, home):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    with next(home.glob("logs/*")).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Every write now waits.
        assert [wrapper.call(n=n) for n in range(3000)] == ["fine"] * 3000
        assert len(recorded(home).ends()) == 1

    until(lambda: len(recorded(home).ends()) == 3001)
    assert recorded(home).findings() == []


@pytest.mark.parametrize("deleted", ["logs/*", "logs", "."])
def test_after_a_deletion_recording_goes_on_and_a_gap_says_how_much_went(wrap, home, deleted):
    wrapper = wrap()
    for n in range(5):
        wrapper.call(n=n)
    until(lambda: len(recorded(home).ends()) == 5)
    gone = len(recorded(home))
    next(home.glob(deleted)).unlink() if "*" in deleted else shutil.rmtree(home / deleted)

    wrapper.call("later")
    wrapper.finish()

    assert recorded(home).outcomes() == [("later", "ok")]
    assert recorded(home).where(event="gap").values("dropped") == [gone]


def test_a_machine_that_sleeps_causes_no_hang(wrap, home):
    wrapper = wrap("--hung-after", "2s")
    wrapper.send("ignore")
    until(lambda: recorded(home).where(event="call"))
    family = [psutil.Process(wrapper.pid), *psutil.Process(wrapper.pid).children()]
    for process in family:
        process.suspend()
    time.sleep(3)  # The sleep itself, on a machine whose monotonic clock runs on through it.
    for process in family:
        process.resume()
    wrapper.send("exit", code=0)
    wrapper.wait(60)

    assert recorded(home).findings().values("anomaly") == ["crash"]


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


# A backlog's 256 MiB, and room for the rest.
MOST_MEGABYTES = 400


def test_a_line_of_a_gigabyte_passes_in_bounded_memory_and_later_calls_are_recorded(wrap, home):
    script = 'head -c 1073741824 /dev/zero | tr "\\0" x; read go; echo; exec "$@"'
    wrapper = wrap(command=["sh", "-c", script, "sh", *PUPPET])
    assert sum(len(wrapper.stdout.read(2**20)) for _ in range(1024)) == 2**30
    wrapper.stdin.write(b"\n")
    wrapper.stdin.flush()
    assert wrapper.stdout.readline() == b"\n"

    until(lambda: wrapper.call(n=time.time()) and recorded(home).ends(), 200)
    assert max(map(peak_megabytes, (wrapper, wrapper.recorder))) < MOST_MEGABYTES


def test_a_flood_on_stderr_passes_in_bounded_memory(wrap, home):
    with open(os.devnull, "w") as nowhere:
        wrapper = wrap(
            command=["sh", "-c", 'yes flood | head -c 1000000000 >&2; exec "$@"', "sh", *PUPPET], stderr=nowhere
        )
        assert wrapper.call() == "fine"

    until(lambda: recorded(home).ends())
    assert max(map(peak_megabytes, (wrapper, wrapper.recorder))) < MOST_MEGABYTES / 4


@pytest.mark.parametrize("deaf", ["client", "server"])
def test_a_peer_that_stops_reading_holds_up_the_other_and_can_still_be_stopped(wrap, deaf):
    wrapper = wrap(command=["cat"] if deaf == "client" else ["sleep", "600"])
    os.set_blocking(wrapper.stdin.fileno(), False)
    sent = 0

    def is_held_up():
        nonlocal sent
        before = sent
        while select.select([], [wrapper.stdin], [], 0.5)[1] and sent < 2**28:
            sent += os.write(wrapper.stdin.fileno(), request(sent) * 40)
        return sent == before

    until(is_held_up)
    assert sent < 2**23
    wrapper.terminate()
    assert wrapper.wait(60) == -signal.SIGTERM


def test_a_bug_in_one_detector_costs_only_its_own_findings(wrap, home, tmp_path):
    package = shutil.copytree(ROOT / "server" / "mcpsight", tmp_path / "mcpsight")
    with open(package / "record" / "detectors" / "registry.py", "a") as source:
        source.write("from mcpsight.record.detectors.loop import Loops\nLoops.call_ended = lambda *_: 1 / 0\n")
    wrapper = wrap(launcher=[sys.executable, "-m", "mcpsight"], cwd=tmp_path)
    assert [wrapper.call() for _ in range(5)] == ["fine"] * 5
    wrapper.send("exit", code=3)
    wrapper.wait(60)

    assert len(recorded(home).ends()) == 6
    assert recorded(home).findings().values("anomaly") == ["crash"]
    assert wrapper.finish().count("ZeroDivisionError") == 1


@pytest.mark.parametrize("calls", [0, 20, 2000])
def test_a_recorder_that_dies_is_replaced_and_a_gap_counts_what_went_with_it(wrap, home, calls):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    recorder = wrapper.recorder
    recorder.suspend()
    assert [wrapper.call(n=n) for n in range(calls)] == ["fine"] * calls
    recorder.kill()
    until(lambda: recorded(home).where(event="gap"))
    wrapper.call("later")

    assert "the recorder stopped" in wrapper.finish()
    assert wrapper.returncode == 0
    assert (recorded(home).outcomes()[-1], recorded(home).findings(severity="warning")) == (("later", "ok"), [])
    # It may have died between writing the first call and saying so, or between a request and its reply.
    assert -1 <= accounted_for(home) - (2 * calls + 4) <= 2


def test_a_replacement_knows_the_peers_and_tools_and_stores_no_value_that_it_missed(wrap, home):
    wrapper = wrap()
    for method in ("initialize", "tools/list"):
        wrapper.stdin.write(b'{"jsonrpc": "2.0", "id": "%b", "method": "%b"}\n' % (2 * (method.encode(),)))
        wrapper.stdin.flush()
        wrapper.stdout.readline()
    for deaths in (1, 2):
        for turn in (1, 2):  # The second is written only once the receipt for the first has gone out.
            wrapper.call(who="Lindqvist")
            until(lambda count=2 * deaths + turn - 2: len(recorded(home).ends()) == count)
        wrapper.recorder.kill()
        until(lambda count=deaths: len(recorded(home).where(event="gap")) == count)
    wrapper.call("fail")
    wrapper.finish()

    assert recorded(home).ends().values("error_type", "error_message", "server_version")[-1] == (
        "invalid_arguments",
        "'why' is missing, so *** stays locked",
        "7",
    )


def test_a_recorder_that_dies_as_the_session_ends_still_leaves_a_gap(wrap, home):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    recorder = wrapper.recorder
    recorder.suspend()
    wrapper.send("exit", code=3)
    until(lambda: len(psutil.Process(wrapper.pid).children()) == 1)
    recorder.kill()

    assert wrapper.wait(60) == 3
    assert recorded(home).where(event="gap") != []
    assert recorded(home).findings().values("anomaly", "exit_code") == [("crash", 3)]


@pytest.mark.parametrize("leave", ["finish", "terminate", "kill"])
def test_a_backlog_is_written_after_the_client_has_left_a_stalled_disk_behind(wrap, home, leave):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    recorder = wrapper.recorder
    with next(home.glob("logs/*")).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert [wrapper.call(n=n) for n in range(100)] == ["fine"] * 100
        getattr(wrapper, leave)()
        wrapper.wait(60)

    until(lambda: is_gone(recorder.pid))
    assert (len(recorded(home).ends()), recorded(home).where(event="gap")) == (101, [])


def test_the_client_does_not_wait_for_a_disk_that_never_answers(wrap, home):
    home.mkdir()
    os.mkfifo(home / "config.toml")  # Reading it waits for a writer.
    wrapper = wrap()
    assert [wrapper.call(n=n) for n in range(100)] == ["fine"] * 100
    recorder = wrapper.recorder
    wrapper.finish()
    assert recorded(home) == []

    (home / "config.toml").write_text("")
    until(lambda: is_gone(recorder.pid))
    assert len(recorded(home).ends()) == 100


def test_a_client_that_kills_on_reading_its_reply_has_that_call_recorded(wrap, home):
    wrapper = wrap()
    wrapper.call()
    os.kill(wrapper.pid, signal.SIGKILL)

    until(lambda: recorded(home).outcomes() == [("echo", "ok")])


def test_a_kill_that_takes_a_backlog_with_it_leaves_a_gap(wrap, home):
    wrapper = wrap()
    wrapper.call()
    until(lambda: recorded(home).ends())
    recorder = wrapper.recorder
    recorder.suspend()
    wrapper.call("large", size=2**20)
    wrapper.kill()
    wrapper.wait()
    recorder.resume()

    until(lambda: recorded(home).where(event="gap"))


def test_a_recorder_that_falls_too_far_behind_leaves_a_gap_and_goes_on(wrap, home):
    wrapper = wrap()
    wrapper.call("first")
    until(lambda: recorded(home).ends())
    recorder = wrapper.recorder
    recorder.suspend()
    try:
        for n in range(10):
            wrapper.send("large", size=30 * 2**20, n=n)
            wrapper.stdout.readline()
    finally:
        recorder.resume()
    until(lambda: recorded(home).where(event="gap"))
    wrapper.call("last")
    wrapper.finish()

    events = recorded(home)
    assert len(events.where(event="call")) + sum(events.where(event="gap").values("dropped")) == 24
    assert events.where(event="gap") != []
    assert events.outcomes()[-1] == ("last", "ok")
    assert not {"violation", "hung_call", "crash"} & {*events.findings().values("anomaly")}
