import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from conversation import tool
from programs import invoke
from recordings import Session


def run(*arguments):
    return invoke("report", *arguments)


def report(*arguments):
    return json.loads(run("--json", *arguments).stdout)


def totals(*arguments):
    found = report(*arguments)
    return found["calls"], found["errors"], found["unended"], found["skipped_lines"]


def jsonl(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


@pytest.fixture
def log(home):
    (home / "logs").mkdir(parents=True)
    return home / "logs" / "tools_20270115.jsonl"


@pytest.fixture
def story(talk):
    """101 calls of 0 to 100 ms, of which 3 failed, and one that never ended."""
    for n in range(101):
        call = talk.call("search", n=n)
        talk.wait(n / 1000)
        call.fails() if n in (5, 50, 99) else call.returns()
    talk.ask("ping").error(1)
    talk.call("open")
    return jsonl(talk.events)


def test_every_figure_is_right(log, story, talk):
    log.write_bytes(story)

    assert totals() == (101, 3, 1, 0)
    (row,) = report()["tools"]
    assert row == row | (
        {"server": "shop", "tool_name": "search", "calls": 101, "errors": 3}
        | {"mean_ms": 50, "p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
        | {"has_outlier": False, "slowest_chain_id": talk.events.ends()[-1]["chain_id"]}
    )
    assert "101 calls, 3 failed by the server's fault (3.0%), 1 with no reply yet" in run().stdout


def test_a_flaky_tool_is_one_group_with_its_rate_times_and_newest_samples(home):
    session = Session(home, 1_800_000_000)
    for n in range(68):
        session.wait(1)
        call = session.call("flaky", n=n + 1000)
        call.returns() if n % 4 else call.fails(f"busy after {n} tries")
    session.save()

    (group,) = report()["failures"]
    assert (group["count"], group["rate"]) == (17, 0.25)
    assert (group["first"], group["last"]) == ("2027-01-15T08:00:01.000000Z", "2027-01-15T08:01:05.000000Z")
    assert [each["step"] for each in group["samples"]] == [65, 61, 57]
    assert "17 times, 25.0% of its calls" in run().stdout


@pytest.mark.parametrize(("slowest", "hinted"), [(0.99, False), (1.0, True)])
def test_a_maximum_of_ten_times_the_median_gets_a_hint(home, slowest, hinted):
    session = Session(home).calls(5, seconds=0.1).calls(1, seconds=slowest).save()

    assert (f"large input. See chain {session.chain_id[:8]}" in " ".join(run().stdout.split())) == hinted


def test_context_cost_covers_definitions_replies_and_tools_never_called(home):
    session = Session(home, 1_800_000_000)
    session.lists(tool("gone"))
    session.wait(1)
    session.lists(tool("used", "x" * 100), tool("idle"))
    session.wait(60)
    sizes = {each["name"]: each["size"] for each in session.events.where(event="tools")[-1]["tools"]}
    replies = session.calls(3, "used").save().events.ends().values("content_length")

    used, idle = report("--since", "2027-01-15T08:00:30Z")["context"]
    assert (used["definition_bytes"], used["reply_bytes"]) == (sizes["used"], sum(replies))
    assert sum(replies) <= used["estimated_reply_tokens"] * 4 < sum(replies) + 4
    assert (idle["tool_name"], idle["calls"], idle["definition_bytes"]) == ("idle", 0, sizes["idle"])
    assert "Never called on shop" in run().stdout
    assert "Tokens are estimates" in run().stdout


def test_a_finding_that_names_no_call_leads_to_the_nearest_chain_of_its_session(home):
    Session(home).calls(1).save()
    session = Session(home).calls(1)
    session.wait(100)
    session.write("server", b"a banner\n")
    session.calls(1).save()

    assert report()["findings"][0]["samples"][0]["chain_id"] == session.chain_id


def test_old_days_are_not_read_for_a_recent_time(home):
    Session(home).calls(2).save()
    (home / "logs" / f"tools_{datetime.now(UTC) - timedelta(days=2):%Y%m%d}.jsonl.gz").write_text("would stop a read")

    assert totals("--since", "1h") == (2, 0, 0, 0)
    assert run().exit_code == 2


def test_a_line_of_any_length_costs_only_itself(log, story):
    log.write_bytes(story.replace(b"\n", b"\n" + b"x" * 40_000_000 + b"\n", 1))

    assert totals() == (101, 3, 1, 1)


def test_how_a_file_was_saved_changes_nothing(log, story):
    log.write_bytes(story)
    clean = report()
    log.write_bytes(b"\xef\xbb\xbf" + story.replace(b"\n", b"\r\n\r\n").replace(b'"v": 1', b'"v": 1.0').rstrip())

    assert report() == clean


def test_bad_lines_are_counted_and_cost_nothing_else(log, story):
    future = {"v": 2, "event": "call", "direction": "error", "timestamp": "2027-01-15T08:00:00Z"}
    bad = [b'{"v":1,"event":"ca', b"hello", b"42", b'{"a":"\xff"}', b'{"level":"info"}', json.dumps(future).encode()]
    log.write_bytes(b"\n".join([*bad, story]))

    assert totals() == (101, 3, 1, 6)
    assert "Skipped 6 lines" in run().stdout


def test_the_common_hand_written_log_is_read(tmp_path):
    lines = [
        {"request_id": "a", "direction": "request", "session_id": "s", "arguments": {"q": 1}},
        {"request_id": "a", "direction": "response", "is_error": False, "duration_ms": 10},
        {"request_id": "b", "direction": "response", "is_error": True, "duration_ms": "20"},
        {"request_id": "c", "direction": "error", "error_type": "KeyError", "duration_ms": {"odd": 1}},
        {"request_id": "d", "direction": "request"},
    ]
    file = tmp_path / "mine [1].log"
    file.write_bytes(jsonl(line | {"timestamp": "2026-03-01T09:00:00+00:00", "tool_name": "t"} for line in lines))

    assert totals(file) == (3, 2, 1, 0)
    assert report(file)["tools"][0]["mean_ms"] == 15
    assert "KeyError" in run(file).stdout


def test_a_file_is_read_once_however_it_is_named_or_packed(home, log, story):
    log.write_bytes(story)
    log.with_name(log.name + ".gz").write_bytes(gzip.compress(story))
    assert totals(home, log, log.parent) == (101, 3, 1, 0)
    log.unlink()
    assert totals() == (101, 3, 1, 0)


def test_filters_select_calls_and_an_end_outside_them_still_counts(log, story):
    log.write_bytes(story)

    assert totals("--tool", "open") == (0, 0, 1, 0)
    assert totals("--server", "other") == (0, 0, 0, 0)
    assert totals("--until", "2027-01-15T09:00:00.016+01:00") == (6, 1, 0, 0)
    assert totals("--since", "2027-01-15T08:00:04.9Z") == (2, 1, 1, 0)
    assert "Try fewer filters" in run("--server", "other").stdout


def test_an_age_counts_back_from_now(tmp_path):
    now, file = datetime.now(UTC), tmp_path / "a.jsonl"
    line = {"direction": "response", "tool_name": "t"}
    file.write_bytes(jsonl(line | {"timestamp": str(now - timedelta(hours=hours))} for hours in (1, 3)))

    assert totals(file, "--since", "2h")[0] == 1


def test_names_stay_text(log, talk):
    name = "[bold red]\x1b]0;title\x07\u202e:smile:"
    talk.lists(tool(name))
    for _ in range(3):
        talk.call(name).fails("\x1b[2J[link=http://a]b[/link]")
    log.write_bytes(jsonl(talk.events))

    shown = run().stdout
    assert not set(shown) & set("\x1b\x07\u202e")
    assert shown.count("[bold red]\\x1b]0;title\\x07\\u202e:smile:") == 5


def test_with_nothing_recorded_it_says_how_to_record():
    assert totals() == (0, 0, 0, 0)
    assert "mcpsight wrap" in run().stdout


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["nowhere.jsonl"], "No such file"),
        (["--since", "last week"], "such as 15m"),
        (["--since", "1h", "--until", "2h"], "earlier than"),
    ],
)
def test_bad_input_gets_one_line(arguments, advice):
    done = run(*arguments)

    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert advice in done.stderr


def test_a_damaged_archive_is_named(log):
    log.with_name("broken.jsonl.gz").write_bytes(b"not gzip at all")

    assert (run().exit_code, "broken.jsonl.gz" in run().stderr) == (2, True)
