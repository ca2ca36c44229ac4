import time

import pytest

from mcpsight import silences
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.channels.dispatch import Dispatcher
from programs import invoke, until
from recordings import Session
from services import service, watching


def silence(*flags):
    done = invoke("silence", *flags)
    assert done.exit_code == 0, done.stderr
    return done.stdout.strip()


class Pager:
    """Each step is a restart."""

    def __init__(self, home):
        self.home, self.later, self.firing = home, 0, set()

    def _run(self, work):
        sent = []
        work(Dispatcher(self.home, sent.extend, pytest.fail, lambda: time.time() + self.later))
        return [f"{notice.status} {notice.tool}" for notice in sent]

    def tell(self, tool, rule="error_rate", server="shop", resolved=False):
        (self.firing.discard if resolved else self.firing.add)(key := f"{rule} {server} {tool}")
        notice = Notice(time.time() + self.later, "T", "warning", server, tool, "", None, resolved, rule=rule, key=key)
        return self._run(lambda dispatcher: dispatcher.tell([notice]))

    def after(self, seconds):
        self.later += seconds
        return self._run(lambda dispatcher: dispatcher.release(self.firing, 300))


@pytest.fixture
def pager(home):
    return Pager(home)


def test_a_silence_covers_only_what_it_names(pager):
    silence("--server=shop", "--tool=unseen", "--rule=mcp-error-rate", "--for=1h")

    assert pager.tell("unseen") == []
    assert pager.tell("other") + pager.tell(None) == ["warning other", "warning None"]
    assert pager.tell("unseen", server="billing") + pager.tell("unseen", "latency_p95") == ["warning unseen"] * 2


def test_at_its_end_what_still_holds_is_told_once_and_what_came_and_went_is_not(pager):
    silence("--for=1h")

    assert pager.tell("lasts") + pager.tell("passes") + pager.tell("passes", resolved=True) + pager.after(3000) == []
    assert (pager.after(601), pager.after(1)) == (["warning lasts"], [])
    assert pager.tell("lasts", resolved=True) == ["resolved lasts"]


def test_of_an_alert_that_was_told_before_the_last_state_is_told_at_the_end(pager):
    for tool in ("ends", "returns", "lasts"):
        pager.tell(tool)
    silence("--for=1h")

    assert pager.tell("ends", resolved=True) + pager.tell("returns", resolved=True) + pager.tell("returns") == []
    assert (pager.after(1), sorted(pager.after(3600))) == ([], ["resolved ends", "warning lasts", "warning returns"])


def test_a_finding_still_holds_only_within_its_window(pager):
    silence("--for=1h", "--rule=hung_call")
    pager.tell("early", "hang")
    pager.after(3500)
    pager.tell("late", "hang")

    assert (pager.after(101), pager.after(1)) == (["warning late"], [])


def test_silences_are_listed_and_ended_by_id_and_may_overlap(home, pager):
    first, second = silence("--for=2h", "--reason=new \x1b[2Jdisk"), silence("--server=shop", "--for=30m")
    pager.tell("a")

    listed = silence("--list").splitlines()
    assert [line.split()[0] for line in listed] == [first, second]
    assert listed[0].endswith("new \\x1b[2Jdisk")
    silence("--end", first)
    assert pager.after(1) == []
    silence("--end", second)
    assert (pager.after(1), silence("--list")) == (["warning a"], "")


@pytest.mark.parametrize("content", ["{", '[{"id": "a", "began": 0, "ends": 1e300}]'])
def test_a_damaged_file_silences_nothing(home, content):
    home.mkdir()
    (home / silences.FILE).write_text(content)

    assert silences.active(home, time.time()) == []


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--server=shop"], "--for"),
        (["--for=forever"], "such as 30m"),
        (["--for=999999d"], "365d at most"),
        (["--for=1h", "--rule=eror_rate"], "error_rate"),
        (["--for=1h", "--server="], "cannot be empty"),
        (["--end=nosuch"], "--list"),
        (["--list", "--tool=a"], "go with --for"),
    ],
)
def test_bad_input_gets_one_line_and_silences_nothing(home, flags, advice):
    done = invoke("silence", *flags)

    assert (done.exit_code, done.stderr.count("\n"), advice in done.stderr) == (2, 1, True)
    assert silences.active(home, time.time()) == []


@pytest.mark.slow
def test_a_running_watch_obeys_at_once_and_the_verdict_stays(home, tmp_path):
    with service() as slack, watching(tmp_path, f"--slack-webhook={slack.url}"):
        held = silence("--tool=known_fault", "--for=1h")
        Session(home).calls(20, "known_fault", failures=20).calls(20, "other", failures=20).save()
        until(lambda: slack.accepted)
        assert invoke("check", "--tool=known_fault").exit_code == 1
        silence("--end", held)
        until(lambda: "known_fault" in slack.texts()[-1])

    first, second = slack.texts()
    assert ("other on shop" in first, "The silence has ended" in second) == (True, True)
