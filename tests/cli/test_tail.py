import signal
import subprocess
import time

import pytest

from mcpsight.views.terminal import tail
from programs import MCPSIGHT, invoke
from recordings import Session


@pytest.mark.posix
@pytest.mark.slow
def test_it_shows_the_last_ten_and_then_what_happens(home):
    session = Session(home).calls(5, "early").calls(10, "recent").save()

    with subprocess.Popen([MCPSIGHT, "tail"], stdout=subprocess.PIPE, text=True) as process:
        first = [process.stdout.readline() for _ in range(10)]
        session.loops("\x1bc").save()
        later = [process.stdout.readline() for _ in range(4)]
        process.send_signal(signal.SIGINT)

    assert all("shop recent  ok" in line for line in first)
    assert all("shop \\x1bc" in line for line in later)
    assert "Warning: loop" in later[-1]
    assert process.returncode == 0


@pytest.mark.parametrize("tool", ["query_db", "rare"])
def test_it_finds_the_last_ten_whether_or_not_they_are_near_the_end(home, monkeypatch, tool):
    Session(home, time.time() - 60).calls(12, "rare").calls(100).save()
    whole = invoke("tail", "--until", "5s", "--tool", tool).stdout
    monkeypatch.setattr(tail, "_LAST_BYTES", 20_000)

    assert (invoke("tail", "--until", "5s", "--tool", tool).stdout, whole.count("\n")) == (whole, 10)


def test_a_time_in_the_past_is_shown_whole_and_ends_it(home):
    Session(home, time.time() - 7200).calls(30).calls(4, "other").save()
    Session(home).calls(1).save()

    assert invoke("tail", "--since", "3h", "--until", "1h", "--tool", "query_db").stdout.count("\n") == 30


def test_it_shows_only_the_callers_asked_for(home):
    session = Session(home, time.time() - 60).by("ada", tags={"env": "prod"}).calls(2)
    session.by("ada", tags={"env": "test"}).calls(3).by("bob", tags={"env": "prod"}).calls(4).save()

    assert invoke("tail", "--until", "5s", "--user", "ada", "--tag", "env=prod").stdout.count("user ada") == 2
