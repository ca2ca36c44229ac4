"""What happens to a call in the client, and how each client names and stores things."""

import json
import os

import pytest

from mcpsight.events import Moment
from mcpsight.importers.log_file import zstd
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.settings import Settings
from programs import answer, invoke, recorded
from transcripts import ALL_CLIENTS, START, ClaudeCode, ClaudeDesktop, Codex, Gemini

NOTICES = [
    'MCP tool "notes/build" is still running after 120s. It was moved to the background as task k1 and keeps running',
    'MCP tool "notes/build" was moved to the background as task k1 so that a message can reach you',
]


def tap_records(home, server, *calls):
    recorder = Recorder(server, Settings(home))
    session = recorder.open(Origin("live", "wrap", "stdio"), Moment(START, 0))
    for number, (at, params) in enumerate(calls):
        for sender, body in [("client", {"method": "tools/call", "params": params}), ("server", {"result": {}})]:
            recorder.receive(session, sender, Frame.of(json.dumps(body | {"id": number}).encode()), Moment(at, at))
    recorder.flush()


def in_background(user, notice=NOTICES[0]):
    transcript = ClaudeCode(user)
    call_id = transcript.ask("build", {})
    return transcript.wait(120).answer(call_id, notice).wait(180)


def notification(status, result="", task="k1"):
    return (
        f"<task-notification>\n<task-id>{task}</task-id>\n<status>{status}</status>\n"
        f"<result>\n{result}\n</result>\n</task-notification>"
    )


@pytest.mark.parametrize("notice", NOTICES)
@pytest.mark.parametrize("record", ["queue-operation", "attachment", "user"])
def test_a_backgrounded_call_ends_with_its_notification(user, imported, notice, record):
    text, transcript = notification("failed", "Task failed: HTTP 503 &lt;html&gt;"), in_background(user, notice)
    fields = {"queue-operation": {"content": text}, "attachment": {"attachment": {"prompt": text}}}
    transcript.record("queue-operation", content=notification("completed", task="another"))
    for _ in range(2):
        transcript.record(record, **fields.get(record, {"message": {"content": text}}))

    end = imported(transcript).ends().only

    assert (end["outcome"], end["error_message"], end["blame"]) == ("tool_error", "HTTP 503 <html>", "server")
    assert end.get("duration_ms") == (300_000 if "120s" in notice else None)


@pytest.mark.parametrize(
    ("ending", "outcomes"),
    [
        (lambda log: log.record("queue-operation", content=notification("completed", "fine")), ["ok"]),
        (lambda log: log.record("queue-operation", content=notification("killed")), ["cancelled"]),
        (lambda log: log.ask("TaskStop", {"task_id": "k1"}, prefix=""), ["cancelled"]),
        (lambda log: log.answer("toolu_one_1", "No", is_error=True), ["tool_error"]),
        (lambda log: log.answer("toolu_other", notification("completed")), []),
    ],
)
def test_a_backgrounded_call_is_ok_only_if_the_client_says_so(user, imported, ending, outcomes):
    ending(transcript := in_background(user))

    assert imported(transcript).ends().values("outcome") == outcomes


@pytest.mark.parametrize(
    ("text", "fields", "outcome"),
    [
        ("A reason of tomorrow", {"toolDenialKind": "automode-unavailable"}, "refused"),
        ("A model is down, so auto mode cannot determine the safety of it", {}, "refused"),
        ("Stopped", {"toolDenialKind": "interrupted"}, "cancelled"),
    ],
)
def test_a_call_that_the_client_stopped_is_no_failure_and_no_alarm(user, imported, text, fields, outcome):
    transcript = ClaudeCode(user)
    for _ in range(4):
        transcript.answer(transcript.ask("read", {}), text, is_error=True, **fields).wait(5)

    events = imported(transcript)

    assert events.ends().values("outcome") == [outcome] * 4
    assert outcome == "cancelled" or events.alarms() == []


def codex_never_sends(user, tool, output, arguments="{}", name="one"):
    request = {"call_id": f"c_{name}", "namespace": "mcp__team_notes", "name": tool, "arguments": arguments}
    rollout = Codex(user, name).record("response_item", type="function_call", **request)
    return rollout.record("response_item", type="function_call_output", call_id=f"c_{name}", output=output)


def test_arguments_that_the_client_could_not_read_are_the_callers_failure(user, imported):
    claude = ClaudeCode(user)
    told = "InputValidationError: mcp__notes__read was called with input that could not be parsed as JSON.\nYou sent: {"
    claude.answer(claude.ask("read", {"__unparsedToolInput": {"raw": "{"}}), told, is_error=True)
    codex = codex_never_sends(user, "read", "err: EOF while parsing an object at line 1 column 1", "{")

    ends = imported(claude, codex).ends()

    assert ends.values("error_type", "blame", "args_shape") == [("invalid_arguments", "caller", None)] * 2


def test_a_handshake_that_claude_desktop_gave_up_on_is_recorded_once(user, imported):
    log = ClaudeDesktop(user).remark("Initializing server...").message("client", method="initialize", id=0).wait(60)
    log.message("client", method="notifications/cancelled", params={"requestId": 0}).remark("Client transport closed")
    imported(log)

    events = imported(log.wait(5).remark("Server transport closed"))

    assert events.where(event="rpc").values("method", "cause", "blame") == [("initialize", "timeout", "server")]
    assert events.alarms()[0]["anomaly"] == "hung_request"


@pytest.mark.parametrize("name_is_in", ["a later call", "another file", "the config", "the home"])
def test_a_server_has_its_real_name_for_a_call_that_never_reached_it(user, home, imported, name_is_in):
    made_up, other = codex_never_sends(user, "made_up", "unsupported call: made_up"), Codex(user, "other")
    if name_is_in == "the config":
        (user / ".codex").mkdir(parents=True)
        (user / ".codex/config.toml").write_text('[mcp_servers.team-notes]\ncommand = "notes"\n')
    elif name_is_in == "the home":
        tap_records(home, "team-notes", (START - 900_000, {"name": "read"}))
    else:
        served = (made_up if name_is_in == "a later call" else other).call("read", {})
        served.lines = [line.replace('"server":"notes"', '"server":"team-notes"') for line in served.lines]

    assert set(imported(made_up, other).ends().values("server")) == {"team-notes"}


def test_claude_code_and_gemini_spell_a_name_in_their_own_ways(user, imported):
    claude, gemini = ClaudeCode(user), Gemini(user).call("mcp_team.notes_v2_made_up", {}, "No", is_error=True)
    claude.answer(claude.ask("read", {}, prefix="mcp__team_notes_v2__"), "fine")
    claude.record("assistant", attributionMcpServer="team.notes v2", message={"content": []})
    gemini.lines = [line.replace(" (notes MCP Server)", "") for line in gemini.lines]

    ends = imported(claude, gemini).ends()

    assert sorted(ends.values("server", "tool_name")) == [("team.notes v2", "made_up"), ("team.notes v2", "read")]


def test_a_rollout_that_codex_packed_is_read_and_an_unknown_packing_is_named(user, home):
    plain = Codex(user).call("read", {}).save()
    plain.with_suffix(".jsonl.zst").write_bytes(zstd.compress(plain.read_bytes()))
    plain.rename(plain.with_suffix(".jsonl.lz9")).write_bytes(b"\x04\x22\x4d\x18")

    done = invoke("import")

    assert (done.exit_code, recorded(home).outcomes()) == (0, [("read", "ok")])
    assert "format is unknown" in done.stderr
    assert "rollout-one.jsonl.lz9" in done.stderr


def test_a_packed_rollout_that_is_cut_short_is_an_error(user):
    plain = Codex(user).call("read", {}).save()
    plain.with_suffix(".jsonl.zst").write_bytes(zstd.compress(plain.read_bytes())[:-9])

    done = invoke("import")

    assert (done.exit_code, "cannot read" in done.stderr) == (2, True)


@pytest.mark.parametrize("apps", [".config", "Library/Application Support", "AppData/Roaming"])
def test_coworks_transcripts_are_found(user, imported, apps):
    session = user / apps / "Claude/local-agent-mode-sessions/org/account/local_1"

    assert imported(ClaudeCode(session).call("read", {})).outcomes() == [("read", "ok")]


def test_an_imported_call_names_its_client(user, imported):
    ends = imported(*(client(user).prompt().call("read", {}) for client in ALL_CLIENTS)).ends()

    assert sorted(ends.values("client")) == ["claude-ai", "claude-code", "codex", "gemini"]


@pytest.mark.parametrize("client", ALL_CLIENTS)
def test_a_report_over_a_home_and_a_transcript_counts_each_call_once(client, user, tmp_path):
    other_home = tmp_path / "other"
    tap_records(other_home, "notes", (START, {"name": "read", "arguments": {"page": 1}}))
    transcript = client(user).prompt().call("read", {"page": 1}).call("read", {"page": 2}).save()

    assert answer("report", other_home, transcript)["calls"] == 2


@pytest.mark.parametrize("client", ALL_CLIENTS)
def test_calls_count_once_after_the_hash_key_was_lost(client, user, home, imported):
    tap_records(home, "notes", (START, {"name": "read", "arguments": {"page": 1}}))
    transcript = client(user).prompt().call("read", {"page": 1}).call("read", {"page": 2})
    assert len(imported(transcript).ends()) == 2
    (home / "hash.key").unlink()

    assert len(imported(transcript.call("read", {"page": 3})).ends()) == 3


def test_with_one_key_other_arguments_are_another_call(user, home, imported):
    tap_records(home, "notes", (START, {"name": "read", "arguments": {"page": 1}}))
    os.utime(home / "hash.key", (START - 60, START - 60))

    assert len(imported(Codex(user).call("read", {"page": 2})).ends()) == 2
