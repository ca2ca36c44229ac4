"""What holds for each client's format alike."""

import gzip
import json
import time

import pytest

from mcpsight.events import Moment
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.settings import Settings
from programs import answer, everything_in, invoke, recorded
from transcripts import ALL_CLIENTS, START

pytestmark = pytest.mark.parametrize("client", ALL_CLIENTS)
OUTCOMES = [("login", "ok"), ("read_note", "tool_error"), ("count_notes", "unflagged_error")]


def story(client, user, **options):
    transcript = client(user, **options).prompt().call("login", {"name": "Amy Wu"}, "welcome to Tr0ub4dor")
    transcript.call("read_note", {"title": "plans"}, "Amy Wu has no note plans in Tr0ub4dor", is_error=True)
    return transcript.call("count_notes", {}, "Error: the database is locked")


def test_it_is_found_read_and_left_unchanged_and_no_value_is_stored(client, user, home):
    file = story(client, user).save()
    before = file.read_bytes(), file.stat().st_mtime_ns

    result = invoke("import")

    assert "added 3 calls from 1 file, of which 2 failed" in result.stdout
    assert "not understood" not in result.stderr
    assert recorded(home).outcomes() == OUTCOMES
    assert set(recorded(home).values("server", "history")) == {("notes", True)}
    assert "has no note" in recorded(home).ends()[1]["error_message"]
    assert [value for value in ("Amy", "plans", "Tr0ub4dor") if value in everything_in(home)] == []
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before


def test_a_second_import_and_a_copy_add_nothing(client, user, home, tmp_path):
    file = story(client, user).save()
    invoke("import")
    first = recorded(home)
    (tmp_path / "copy.txt.gz").write_bytes(gzip.compress(file.read_bytes()))

    assert "added 0 calls from 2 files. 6 had been recorded" in invoke("import", file, tmp_path / "copy.txt.gz").stdout
    assert recorded(home) == first


def test_importing_a_growing_file_line_by_line_gives_what_one_import_does(client, user, home, tmp_path):
    transcript = story(client, user)
    lines = transcript.lines
    for length in range(1, len(lines) + 1):
        transcript.lines = lines[:length]
        invoke("import", transcript.save())
    invoke("import", "--home", tmp_path / "at-once")

    fields = "tool_name", "direction", "outcome", "chain_id", "step", "span_id", "error_message"
    at_once = recorded(tmp_path / "at-once").where(event="call")
    assert recorded(home).where(event="call").values(*fields) == at_once.values(*fields)


def test_a_call_that_a_tap_recorded_counts_once_under_any_server_name(client, user, home):
    transcript = client(user).prompt()
    for _ in range(3):
        transcript.call("status", {"job": 7}, seconds=1)
    transcript.save()
    recorder = Recorder("other name", Settings(home))
    session = recorder.open(Origin("live", "wrap", "stdio"), Moment(START, 0))
    for number in range(2):
        at, params = Moment(START + 4 * number, 4 * number), {"name": "status", "arguments": {"job": 7}}
        for sender, body in [("client", {"method": "tools/call", "params": params}), ("server", {"result": {}})]:
            recorder.receive(session, sender, Frame.of(json.dumps(body | {"id": number}).encode()), at)
    recorder.flush()

    invoke("import")

    assert recorded(home).ends().values("server") == ["other name"] * 3


def test_only_what_is_recent_can_set_off_an_alert(client, user, home):
    transcript = client(user, start=time.time() - 7200).prompt().call("old", {})
    transcript.wait(7100).call("new", {}).save()

    invoke("import")

    assert recorded(home).ends().values("tool_name", "history") == [("old", True), ("new", None)]


def test_a_stuck_agent_is_found(client, user, home):
    transcript = client(user).prompt()
    for _ in range(3):
        transcript.call("read_note", {"title": "a"}, "It broke", is_error=True)
    transcript.save()

    invoke("import")
    invoke("import")

    assert recorded(home).findings(severity="warning").values("anomaly") == ["loop"]


def test_report_reads_it_and_stores_nothing(client, user, home):
    file = story(client, user).save()

    assert [answer("report", path)["errors"] for path in (file, user)] == [2, 2]
    assert not (home / "logs").exists()


def test_values_come_from_the_transcript_wherever_it_was_imported_from(client, user, home, tmp_path):
    moved = story(client, user).save().rename(tmp_path / "attached.txt")
    invoke("import", moved)

    shown = invoke("chains", recorded(home).ends()[0]["chain_id"], "--values").stdout

    assert '"Amy Wu"' in shown
    assert "welcome to Tr0ub4dor" in shown
    assert "Amy" not in everything_in(home)


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"welcome", rb"welc\ud83d \u2028"),
        lambda data: data.replace(b"welcome", b"caf\xe9"),
        lambda data: data.replace(b"\n", b'\n{"torn\n'),
    ],
    ids=["Windows", "no last line end", "half an emoji", "not UTF-8", "torn lines"],
)
def test_damage_costs_no_call(client, user, home, saved):
    file = story(client, user).save()
    file.write_bytes(saved(file.read_bytes()))

    assert invoke("import").exit_code == 0
    assert recorded(home).outcomes() == OUTCOMES
