import gzip
import json
import os
from pathlib import Path

import msgspec
import pytest

from mcpsight.log.follow import Follower, Position


def lines(*numbers):
    line = {"timestamp": "2027-01-15T08:00:00Z", "direction": "response", "tool_name": "t"}
    return b"".join(json.dumps({"request_id": n} | line).encode() + b"\n" for n in numbers)


def append(file, content):
    with file.open("ab") as stream:
        stream.write(content)


@pytest.fixture(params=["running on", "restarted each time"])
def news(request, tmp_path):
    position = {}
    follower = Follower(tmp_path, position)

    def news():
        nonlocal follower, position
        if request.param != "running on":
            position = msgspec.json.decode(msgspec.json.encode(position), type=Position)
            follower = Follower(tmp_path, position)
        return [int(entry.event.request_id) for batch in iter(follower.read, None) for entry in batch]

    return news


@pytest.fixture
def today(tmp_path):
    return tmp_path / "tools_20270115.jsonl"


def test_each_line_comes_once_across_midnight(news, today, tmp_path):
    assert news() == []
    append(today, lines(1))
    assert news() == [1]
    append(tmp_path / "tools_20270116.jsonl", lines(3))
    append(today, lines(*range(100, 20_000)))
    assert news() == [*range(100, 20_000), 3]
    assert news() == []


def test_half_a_line_waits_for_its_rest_and_a_torn_one_costs_no_other(news, today):
    append(today, lines(1, 2)[:-9])
    assert news() == [1]
    append(today, lines(2)[-9:] + lines(3)[:20] + b"\n" + b"x" * 20_000_000 + b"\n" + lines(4))
    assert news() == [2, 4]


@pytest.mark.parametrize("second", [[7], [7, 8, 9, 10, 11, 12]])
def test_a_file_that_was_deleted_and_begun_again_is_read_from_its_start(news, today, second):
    append(today, lines(1, 2, 3, 4))
    news()
    today.unlink()
    append(today, lines(*second))

    assert news() == second


def test_a_file_that_is_moved_away_and_back_is_not_read_again(news, today):
    append(today, lines(1, 2))
    news()
    away = today.rename(today.with_suffix(".away"))
    news()
    append(away.rename(today), lines(3))

    assert news() == [3]


def test_compressing_a_file_neither_repeats_nor_loses_a_line(news, today):
    append(today, lines(1, 2, 3, 4))
    news()
    today.with_name(today.name + ".gz").write_bytes(gzip.compress(lines(1, 2, 3, 4, 5)))
    today.unlink()

    assert (news(), news()) == ([5], [])


def test_a_damaged_file_is_named_and_holds_up_no_other(today, tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(b"not gzip")
    append(today, lines(1))
    follower = Follower(tmp_path, {})

    assert len(follower.read()) == 1
    assert "a.jsonl.gz" in "".join(follower.problems.values())


def pack(file, keep=False):
    file.with_name(file.name + ".gz").write_bytes(gzip.compress(file.read_bytes()))
    if not keep:
        file.unlink()


@pytest.mark.parametrize("looks_in_between", [False, True])
def test_a_packed_day_and_a_new_file_of_that_day_both_count(news, today, looks_in_between):
    append(today, lines(1, 2))
    news()
    append(today, lines(3))
    pack(today)
    seen = news() if looks_in_between else []
    append(today, lines(4))

    assert (seen + news(), news()) == ([3, 4], [])


def test_a_packed_copy_beside_its_file_counts_once(news, today):
    append(today, lines(1, 2))
    pack(today, keep=True)
    append(today, lines(3))
    assert news() == [1, 2, 3]


def test_an_idle_follower_looks_at_few_files_and_still_finds_a_late_line(tmp_path, monkeypatch):
    files = [tmp_path / f"tools_{year}0101.jsonl" for year in range(1600, 2000)]
    for file in files:
        append(file, lines(1))
    os.utime(tmp_path, (0, 0))
    follower = Follower(tmp_path, {})
    assert len(list(iter(follower.read, None))) == 400
    looks, stat = [], Path.stat
    monkeypatch.setattr(Path, "stat", lambda path: looks.append(path) or stat(path))

    assert (follower.read(), len(looks) < 20) == (None, True)
    append(files[200], lines(2))
    assert [entry.event.request_id for _ in range(30) for entry in follower.read() or []] == ["2"]
