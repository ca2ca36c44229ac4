"""The sums that are kept beside each part of the index never change an answer."""

import random
import shutil
import stat

import pytest

from conversation import tool
from mcpsight.query import tables
from mcpsight.query.index import upkeep
from programs import answer
from recordings import Session

DAY = 86400
MIDNIGHT = 1_800_000_000 + 16 * 3600
QUESTIONS = [
    ["report"],
    ["report", "--tool", "search", "--since", "2027-01-15T23:59:00Z"],
    ["report", "--user", "git"],
    ["compare"],
    ["advise"],
]


def work(home, start, version, server, slower=1):
    """Tools are listed once, and a failure's retry may come on the next day."""
    chance, session = random.Random(start), Session(home, start, server)
    hello = {"protocolVersion": "2025-11-25", "serverInfo": {"version": version}}
    session.ask("initialize", hello).result(hello)
    session.by(server).lists(tool("search", str(slower)), tool("fetch", ""))
    for number in range(30):
        name = chance.choice(["search", "search", "fetch"])
        for fails in [True] * chance.choice([0, 0, 2]) + [False]:
            call = session.call(name, n=number)
            session.now += chance.random() * slower / 10
            call.fails("The upstream service answered 503") if fails else call.returns("x" * chance.randrange(9999))
            session.wait(4)
    session.call("fetch", n="never answered")
    return session.save()


@pytest.fixture
def week(home):
    for server, versions in (("shop", "12"), ("git", "11")):
        work(home, MIDNIGHT - 100 - len(server), versions[0], server)
        work(home, MIDNIGHT + DAY - 100 - len(server), versions[1], server, slower=9)
    return home


def answers(questions=QUESTIONS):
    return [answer(*question) for question in questions]


def sums(home):
    return {file for file in home.glob("index/*.parquet") if "_" in file.suffixes[-2]}


@pytest.mark.posix
@pytest.mark.slow
def test_answers_are_the_same_from_sums_and_follow_late_lines(week, monkeypatch):
    def without_sums():
        with monkeypatch.context() as patch:
            patch.setattr(tables, "_WORTH_KEEPING_BYTES", 10**9)
            return answers()

    monkeypatch.setattr(tables, "_WORTH_KEEPING_BYTES", 0)
    expected = without_sums()
    assert (len(expected[3]["regressions"]), bool(expected[4]), sums(week)) == (4, True, set())
    assert answers() == expected
    assert {stat.S_IMODE(file.stat().st_mode) for file in sums(week)} == {0o600}
    made = len(sums(week))

    work(week, MIDNIGHT - 50, "1", "git", slower=2)

    assert answers() == without_sums() != expected
    assert len(sums(week)) < 2 * made


def test_a_retry_in_the_next_days_file_counts_for_the_failure_before_it(home, monkeypatch):
    monkeypatch.setattr(tables, "_WORTH_KEEPING_BYTES", 0)
    session = Session(home, MIDNIGHT - 10)
    for _ in range(4):
        session.call("search", n=1).fails("The upstream service answered 503")
        session.wait(1)
    session.save()
    assert [each["kind"] for each in answer("advise")] == ["dead_end"]

    session.wait(20)
    session.call("search", n=1).returns()
    session.save()

    assert [each["kind"] for each in answer("advise")] == ["passing_error"]


@pytest.mark.parametrize("harm", ["damaged", "cannot be written", "repeated by a backup"])
def test_sums_that_cannot_be_used_change_nothing(week, monkeypatch, tmp_path, harm):
    def refuse(_):
        raise PermissionError

    expected, named = answer("report"), []
    monkeypatch.setattr(tables, "_WORTH_KEEPING_BYTES", 0)
    if harm == "cannot be written":
        monkeypatch.setattr(upkeep, "_refuse_root_in", refuse)
    assert answer("report") == expected
    if harm == "damaged":
        min(sums(week)).write_bytes(b"?")
    if harm == "repeated by a backup":
        named = [week, shutil.copytree(week, tmp_path / "backup")]
        day = min(named[1].glob("logs/*"))
        day.write_text("".join(day.read_text().splitlines(True)[:-5]))

    assert answer("report", *named) == expected
    assert bool(sums(week)) == (harm != "cannot be written")
