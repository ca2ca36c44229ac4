"""The index is only a copy: whatever happens to it or to the files, the answer is that of the files."""

import gzip
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

from mcpsight.events import CallEvent
from mcpsight.log.follow import Follower
from mcpsight.log.usage import disk_use
from mcpsight.model.calls import Call
from mcpsight.query import figures, tables
from mcpsight.query.index import upkeep, workers
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from programs import MCPSIGHT, answer, invoke, until
from recordings import Session

START = 1_800_000_000
DAY = 86400


def counts(*paths):
    found = answer("report", *paths)
    return found["calls"], found["errors"], found["unended"], found["skipped_lines"]


def pack(file, keep=False):
    Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
    if not keep:
        file.unlink()


def parts(home):
    return sorted(home.glob("index/*.parquet"))


@pytest.fixture
def day(home):
    """A day of 50 calls, of which 2 failed, already indexed."""
    Session(home, START).calls(50, failures=2).save()
    assert counts() == (50, 2, 0, 0)
    (file,) = home.glob("logs/*")
    return file


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(upkeep, "_JOB_BYTES", 4000)
    monkeypatch.setattr(upkeep, "_ALWAYS_REDONE_BYTES", 0)


def test_a_call_has_every_field_of_its_event():
    assert set(CallEvent.__struct_fields__) - set(Call.__struct_fields__) == {"v", "timestamp", "direction"}


def test_files_that_have_not_changed_are_not_read_again(home, day, monkeypatch):
    monkeypatch.setattr(workers, "write_parts", None)

    assert counts() == counts(home) == counts(day) == (50, 2, 0, 0)


def test_a_late_line_in_an_old_file_counts(home, day):
    Session(home, START + 3 * DAY).calls(1).save()
    assert counts()[0] == 51
    Session(home, START - 60).calls(1, failures=1).save()

    assert counts() == (52, 3, 0, 0)


def test_a_growing_file_is_read_from_where_it_was_left_and_keeps_few_parts(home, monkeypatch):
    monkeypatch.setattr(upkeep, "_ALWAYS_REDONE_BYTES", 0)
    monkeypatch.setattr(upkeep, "_ALWAYS_CHECKED_BYTES", 0)
    session = Session(home, START).calls(400, seconds=1).save()
    counts()
    first = parts(home)
    for more in range(1, 7):
        waiting = session.call("slow", n=more)
        session.save()
        assert counts() == (399 + more, 0, 1, 0)
        waiting.returns()

    assert set(first) < set(parts(home))
    assert len(parts(home)) < 12


def test_a_line_that_was_half_written_counts_once_it_is_whole(day):
    whole = day.read_bytes()
    day.write_bytes(whole[:-30])
    assert counts() == (49, 2, 1, 1)
    with day.open("ab") as file:
        file.write(whole[-30:])

    assert counts() == (50, 2, 0, 0)


@pytest.mark.parametrize("more", [b"", b"\n" * 99])
def test_a_file_that_was_rewritten_is_read_anew(day, more):
    day.write_bytes(day.read_bytes().replace(b'"shop"', b'"mall"') + more)

    assert {tool["server"] for tool in answer("report")["tools"]} == {"mall"}


@pytest.mark.parametrize("grows", [False, True])
def test_an_edit_in_the_middle_is_seen_though_the_size_and_time_are_kept_and_the_old_words_go(home, day, grows):
    before, status, whole = parts(home), day.stat(), day.read_bytes()
    with day.open("r+b") as file:
        file.seek(whole.index(b"PRIVATE"))
        file.write(b"XXXXXXX")
    os.utime(day, ns=(status.st_atime_ns, status.st_mtime_ns))
    if grows:
        Session(home, START + 60).calls(1).save()

    assert "XXXXXXX" in str(answer("report")["failures"])
    assert not set(before) & set(parts(home))


def test_an_edit_in_a_large_and_growing_file_is_seen_once_it_rests(home, day, monkeypatch):
    monkeypatch.setattr(upkeep, "_ALWAYS_CHECKED_BYTES", 0)
    monkeypatch.setattr(upkeep, "_ALWAYS_REDONE_BYTES", 0)
    day.write_bytes(day.read_bytes().replace(b"PRIVATE", b"XXXXXXX"))
    Session(home, START + 60).calls(1).save()
    assert "PRIVATE" in str(answer("report")["failures"])
    monkeypatch.setattr(upkeep, "_IDLE_SECONDS", -1)

    assert "PRIVATE" not in str(answer("report")["failures"])


@pytest.mark.parametrize("packed", [False, True])
def test_a_home_that_was_copied_keeps_its_index(home, day, tmp_path, monkeypatch, packed):
    if packed:
        pack(day)
        counts()
    copy = shutil.copytree(home, tmp_path / "copy")
    monkeypatch.setattr(workers, "write_parts", None)

    assert counts(copy) == (50, 2, 0, 0)


def test_a_packed_day_and_a_later_call_of_that_day_both_count(home, day):
    pack(day)
    Session(home, START + 60).calls(1).save()

    assert counts() == (51, 2, 0, 0)


def test_a_packed_copy_counts_once_also_after_its_file_has_grown(home, day):
    pack(day, keep=True)
    assert counts() == (50, 2, 0, 0)
    Session(home, START + 60).calls(1).save()

    assert counts() == (51, 2, 0, 0)


def test_a_day_that_was_only_partly_unpacked_counts_whole(home, day):
    beginning = b"".join(day.read_bytes().splitlines(True)[:60])
    pack(day)
    os.utime(f"{day}.gz", (time.time() - 60,) * 2)
    position = {}
    assert list(iter(Follower(day.parent, position).read, None))
    day.write_bytes(beginning)

    assert counts() == (50, 2, 0, 0)
    assert [sum(map(len, iter(Follower(day.parent, position).read, None))) for _ in range(2)] == [60, 0]


@pytest.mark.parametrize("later_calls", [0, 1])
def test_a_backup_named_beside_the_home_counts_once(home, tmp_path, later_calls):
    session = Session(home, START).loops()
    waiting = session.call("slow")
    backup = shutil.copytree(session.save().home, tmp_path / "backup")
    if later_calls:
        waiting.returns()
        session.save()
    both = ["--from", backup, "--from", home]

    assert answer("report", home, backup) == answer("report", backup, home) == answer("report")
    assert answer("chains", *both) == answer("chains")
    assert answer("chains", session.chain_id, *both) == answer("chains", session.chain_id)


def test_lines_that_come_again_in_a_later_part_count_once(day, small_parts):
    with day.open("ab") as file:
        file.write(day.read_bytes()[:9000].rpartition(b"\n")[0] + b"\n" + day.read_bytes())

    assert counts() == (50, 2, 0, 0)


@pytest.mark.parametrize("harm", ["delete all", "delete a part", "cut a part", "scramble a part", "scramble contents"])
def test_a_damaged_index_is_made_again(home, day, harm):
    part = parts(home)[0]
    match harm:
        case "delete all":
            shutil.rmtree(home / "index")
        case "delete a part":
            part.unlink()
        case "cut a part":
            part.write_bytes(part.read_bytes()[:100])
        case "scramble a part":
            part.write_bytes(b"?" * part.stat().st_size)
        case "scramble contents":
            next(home.glob("index/contents*")).write_bytes(b'{"tools":\xff')

    assert counts() == (50, 2, 0, 0)


def test_an_index_that_is_deleted_in_the_middle_of_an_answer_is_made_again(home, day):
    with Recordings([], Selection(), home) as recordings:
        assert figures.totals(recordings).calls == 50
        shutil.rmtree(home / "index")
        assert figures.by_tool(recordings)[0].calls == 50


@pytest.fixture
def other_version(monkeypatch):
    def read():
        with monkeypatch.context() as patch:
            patch.setattr(upkeep, "_version", lambda: "00000007")
            return counts()

    return read


def test_two_versions_leave_each_others_index_alone(home, day, other_version):
    ours = set(parts(home))
    assert other_version() == (50, 2, 0, 0)
    both = set(parts(home))
    Session(home, START + DAY).calls(1).save()
    assert counts() == other_version() == (51, 2, 0, 0)

    assert ours < both < set(parts(home))


def test_release_0_2_takes_none_of_our_files_for_its_own(home, day):
    its_own = re.compile(r".+\.[0-9a-f]{16}\.\w+\.(parquet|draft)|contents\.json")

    assert [file for file in home.glob("index/*") if its_own.fullmatch(file.name)] == []


@pytest.mark.parametrize("why", ["unused for days", "rewritten", "deleted"])
def test_another_versions_copy_goes_once_it_is_outdated(home, day, other_version, why):
    other_version()
    match why:
        case "unused for days":
            os.utime(home / "index" / "contents-00000007.json", (time.time() - 4 * DAY,) * 2)
            Session(home, START + DAY).calls(1).save()
        case "rewritten":
            day.write_bytes(day.read_bytes().replace(b'"shop"', b'"mall"'))
        case "deleted":
            day.unlink()
    expected = counts()

    assert list(home.glob("index/*00000007-*")) == []
    assert other_version() == expected


def test_a_home_that_cannot_be_written_still_answers(home, day, monkeypatch):
    def refuse(*_):
        raise PermissionError

    before = parts(home)
    monkeypatch.setattr(upkeep, "locked", refuse)  # Root, who runs CI, is refused nothing.
    Session(home, START + DAY).calls(1).save()

    assert (counts(), parts(home)) == ((51, 2, 0, 0), before)


@pytest.mark.posix
def test_it_is_private_and_is_never_written_beside_other_logs(home, day, tmp_path):
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.glob("index/*")} == {0o600}
    assert stat.S_IMODE((home / "index").stat().st_mode) == 0o700
    logs = shutil.copytree(home / "logs", tmp_path / "project [1]" / "it's" / "logs")

    assert counts(logs) == counts(logs / day.name) == (50, 2, 0, 0)
    assert list(logs.parent.iterdir()) == [logs]


@pytest.mark.parametrize("by", ["prune", "hand", "hand, and then prune"])
def test_it_keeps_nothing_of_a_day_that_was_deleted(home, by, monkeypatch, other_version):
    monkeypatch.setattr(tables, "_WORTH_KEEPING_BYTES", 0)
    Session(home, time.time() - 9 * DAY).calls(3, failures=1).save()
    counts()
    other_version()
    assert disk_use(home).index > 1000
    if "hand" in by:
        next(home.glob("logs/*")).unlink()
    if "prune" in by:
        invoke("prune", "--older-than", "7d")
    else:
        assert counts() == (0, 0, 0, 0)

    assert parts(home) == []


def test_a_reader_that_stays_open_on_a_read_only_home_keeps_nothing_of_a_deleted_day(home, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(upkeep, "locked", refuse)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Session(home, START).calls(1).save()
    with Recordings([], Selection(), home) as recordings:
        assert figures.totals(recordings).calls == 1
        assert list(tmp_path.rglob("*.parquet"))
        next(home.glob("logs/*")).unlink()
        recordings.refresh()

        assert list(tmp_path.rglob("*.parquet")) == []


def test_values_that_were_captured_come_back_as_they_were(home):
    arguments = {"text": 'it\'s\0 "한" {calls}', "deep": {"list": [1, 2.5, None, 2**70]}}
    session = Session(home, capture="full")
    session.call("echo", **arguments).returns("fine")
    (end,) = session.save().events.ends()

    (step,) = answer("chains", session.chain_id)["steps"]
    assert (step["arguments"], step["result"]) == (end["arguments"], end["result"])


@pytest.mark.slow
def test_workers_give_the_same_index(home, day, small_parts, monkeypatch):
    expected = answer("report")
    shutil.rmtree(home / "index")
    monkeypatch.setattr(workers, "_WORTH_SHARING", 0)
    monkeypatch.setattr(workers, "MOST_CORES", 2)
    monkeypatch.setattr(workers, "write_parts", None)

    assert answer("report") == expected


@pytest.fixture
def days(home):
    for number in range(12):
        Session(home, START + number * DAY).calls(5, failures=1).save()
    return 60, 12, 0, 0


@pytest.mark.slow
def test_readers_at_once_agree(days):
    readers = [subprocess.Popen([MCPSIGHT, "report"], stdout=subprocess.PIPE, text=True) for _ in range(3)]

    assert [reader.communicate()[0][:19] for reader in readers] == ["60 calls, 12 failed"] * 3


@pytest.mark.slow
def test_a_reader_that_is_killed_leaves_nothing_wrong(home, days, tmp_path):
    with subprocess.Popen([MCPSIGHT, "report"], env=os.environ | {"TMPDIR": str(tmp_path)}) as reader:
        until(lambda: parts(home))
        reader.kill()

    assert counts() == days
    assert (len(parts(home)), list(home.glob("index/*.draft"))) == (3 * 12, [])


@pytest.mark.posix
@pytest.mark.slow
def test_term_leaves_no_scratch_files(home, days, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    logs = (home / "logs").rename(tmp_path / "elsewhere")
    command = [MCPSIGHT, "report", logs]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE) as reader:
        until(lambda: list(scratch.glob("*/*/*")))
        reader.send_signal(signal.SIGTERM)
        assert b"Traceback" not in reader.stderr.read()

    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 1)])
def test_a_signal_that_duckdb_swallows_still_ends_the_command_quietly(home, monkeypatch, number, status):
    def interrupted(*_):
        with suppress(SystemExit, KeyboardInterrupt):
            signal.raise_signal(number)
        raise RuntimeError("Query interrupted")

    Session(home).calls(1).save()
    monkeypatch.setattr(workers, "write_parts", interrupted)
    done = invoke("report")

    assert (done.exit_code, type(done.exception)) == (status, SystemExit)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("command", [["report"], ["chains", "--json"]])
@pytest.mark.slow
def test_a_full_disk_under_stdout_gets_one_line(day, command):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([MCPSIGHT, *command], stdout=full, stderr=subprocess.PIPE, text=True, check=False)

    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize("fault", [MemoryError, duckdb.OutOfMemoryException, RuntimeError("can't start new thread")])
def test_too_little_memory_gets_one_line(home, monkeypatch, fault):
    def fail(*_):
        raise fault

    Session(home).calls(1).save()
    monkeypatch.setattr(workers, "write_parts", fail)
    done = invoke("report")

    assert (done.exit_code, done.stderr.count("\n"), "too little memory" in done.stderr) == (2, 1, True)


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_low_limit_on_address_space_gets_the_answer_or_one_line(day, home):
    shutil.rmtree(home / "index")
    command = ["sh", "-c", 'ulimit -v 800000; exec "$0" report', MCPSIGHT]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    is_one_line = (done.returncode, done.stderr.count("\n"), "memory" in done.stderr) == (2, 1, True)
    assert is_one_line or done.stdout.startswith("50 calls")
