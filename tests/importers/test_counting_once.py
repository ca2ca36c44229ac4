"""A call that several files or taps tell of counts once, and two calls never count as one."""

import json
import shutil

import pytest

from mcpsight.events import Moment
from mcpsight.importers import playing
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.settings import Settings
from programs import answer, invoke
from transcripts import ALL_CLIENTS, START, ClaudeCode, ClaudeDesktop, Codex, Gemini

PARENT, FORK = "01a2d01b-fae5-7901-9983-189ba646bb4c", "01a2d01e-6284-7a61-b5d2-c354a2270db2"


def tap_records(home, params, at=START, method="tools/call"):
    recorder = Recorder("tapped", Settings(home))
    session = recorder.open(Origin("live", "wrap", "stdio"), Moment(at, 0))
    for sender, body in [("client", {"method": method, "params": params}), ("server", {"result": {}})]:
        recorder.receive(session, sender, Frame.of(json.dumps(body | {"id": 1}).encode()), Moment(at, 0))
    recorder.flush()


def test_what_a_codex_fork_copied_with_new_times_is_its_parents(user, imported):
    parent = Codex(user, PARENT).record("event_msg", type="task_started", turn_id=PARENT).call("old", {})
    fork = Codex(user, FORK).wait(900)
    fork.lines.clear()
    fork.record("session_meta", id=FORK, forked_from_id=PARENT)
    for line in parent.lines:
        fork.add(json.loads(line) | {"timestamp": fork.stamp})
    fork.record("event_msg", type="task_started", turn_id=FORK.replace("6284", "6361")).call("new", {})

    assert imported(parent, fork).outcomes() == [("old", "ok"), ("new", "ok")]


@pytest.mark.parametrize("has_its_own_file", [True, False])
def test_a_subagents_call_is_also_found_in_its_parents_progress(user, imported, has_its_own_file):
    subagent, parent = ClaudeCode(user, "agent-a1").call("read", {}, "No", is_error=True), ClaudeCode(user).prompt()
    for line in subagent.lines:
        parent.record("progress", data={"type": "agent_progress", "agentId": "a1", "message": json.loads(line)})

    assert imported(parent, *[subagent] * has_its_own_file).outcomes() == [("read", "tool_error")]


def test_stream_json_is_read_and_is_the_same_calls_as_its_transcript(user, home, tmp_path, imported):
    transcript = ClaudeCode(user).call("a", {}, seconds=30).call("b", {}, "No", is_error=True, seconds=30)
    with (tmp_path / "out.txt").open("w") as stream:
        for record in map(json.loads, transcript.lines):
            kept = ["type", "message", *["timestamp"] * (record["type"] == "user")]
            print(
                json.dumps({key: record[key] for key in kept} | {"parent_tool_use_id": None, "session_id": "s"}),
                file=stream,
            )

    assert answer("report", tmp_path / "out.txt")["errors"] == 1
    imported(transcript)
    assert "added 0 calls from 1 file. 2 had been" in invoke("import", tmp_path / "out.txt").stdout


def test_an_id_that_a_model_gives_again_is_another_call(user, imported):
    one, other = ClaudeCode(user), ClaudeCode(user, "other")
    for transcript, title in [(one, "a"), (one, "b"), (other, "c")]:
        transcript.answer(transcript.ask("read", {"title": title}, call_id="call_0"), "fine").wait(1)

    assert len(imported(one, other).ends()) == 3


def test_a_taps_call_stands_for_only_one_clients(user, home, imported):
    tap_records(home, {"name": "status"})

    assert len(imported(Codex(user).call("status", {}), Gemini(user).call("status", {})).ends()) == 2
    assert len(imported(Codex(user).call("status", {}), Gemini(user).call("status", {})).ends()) == 2


def test_a_refusal_is_not_taken_for_the_call_that_was_allowed_next(user, home, imported):
    tap_records(home, {"name": "wipe"}, at=START + 1)
    transcript = Codex(user).call("wipe", {}, error="user rejected MCP tool call", seconds=0).wait(-2).call("wipe", {})

    assert sorted(imported(transcript).outcomes()) == [("wipe", "ok"), ("wipe", "refused")]


def test_a_call_whose_arguments_the_log_cut_is_known_by_its_tool_and_time(user, home, imported):
    tap_records(home, {"name": "write", "arguments": {"text": "long"}})
    cut = '{"method":"tools/call","params":{"name":"write","arguments":{"text":"l...[3 chars truncated]..."}},"id":1}'
    log = ClaudeDesktop(user).prompt().remark(f"Message from client: {cut}").message("server", id=1, result={})

    assert len(imported(log).ends()) == 1


def test_a_call_that_was_recorded_under_its_dispatchers_name_counts_once(user, home, imported):
    tap_records(home, {"name": "call_tool", "arguments": {"unread": True}})

    assert len(imported(Codex(user).call("call_tool", {"name": "read", "arguments": {}})).ends()) == 1


def test_a_gemini_message_that_was_written_after_its_call(user, home, imported):
    tap_records(home, {"name": "slow"}, at=START + 1)

    assert len(imported(Gemini(user).prompt().wait(30).call("slow", {}, seconds=0)).ends()) == 1


def test_reading_a_resource_is_no_tool_call_and_counts_once(user, home, imported):
    tap_records(home, {"uri": "note://a"}, method="resources/read")
    asked, claude = {"server": "notes", "uri": "note://plans"}, ClaudeCode(user).wait(100)
    claude.answer(claude.ask("ReadMcpResourceTool", asked, prefix=""), "MCP error -32002: No note://plans", True)
    codex = Codex(user).call("read_mcp_resource", asked).call("list_mcp_resources", {})
    codex.lines = [line.replace("mcp__notes__", "") for line in codex.lines]

    events = imported(claude, codex)

    assert events.ends() == []
    assert events.where(event="rpc").values("server", "outcome") == [("tapped", "ok"), ("notes", "protocol_error")]
    assert "plans" not in json.dumps(events)


@pytest.mark.parametrize("client", ALL_CLIENTS)
def test_an_import_that_was_killed_at_any_line_is_completed_by_the_next(client, user, home, imported):
    whole = imported(client(user).prompt().call("a", {}).call("b", {}, "No", is_error=True)).where(event="call")
    (file,) = (home / "logs").iterdir()
    lines = file.read_bytes().splitlines(keepends=True)

    for kept in range(len(lines)):
        file.write_bytes(b"".join(lines[:kept]))
        assert imported().where(event="call") == whole


def test_an_unchanged_file_is_not_read_again_while_its_calls_are_kept(user, home, monkeypatch):
    transcript = Codex(user).record("hologram").call("old", {}).wait(86400).call("new", {})
    transcript.save()
    invoke("import", "--since", "2026-05-29T12:00Z")
    assert "added 1 call from 1 file. 1 had been" in invoke("import").stdout

    with monkeypatch.context() as patched:
        patched.delattr(playing, "format_of")
        again = invoke("import")
    assert "added 0 calls from 1 file. 2 had been" in again.stdout
    assert "hologram (1)" in again.stderr

    transcript.call("newer", {}).save()
    assert "added 1 call" in invoke("import").stdout
    shutil.rmtree(home / "logs")
    assert "added 3 calls" in invoke("import").stdout


@pytest.mark.parametrize("client", ALL_CLIENTS)
def test_calls_of_many_days_are_each_written_once(client, user, imported):
    transcript = client(user).prompt()
    for day in range(12):
        transcript.call("read", {"day": day}).wait(86400)

    assert len(imported(transcript).where(event="call")) == 24
