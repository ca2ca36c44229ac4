"""What is particular to one client's format, and to the command."""

import gzip
import json
import time

import pytest

from programs import answer, invoke, recorded
from transcripts import ClaudeCode, ClaudeDesktop, Codex, Gemini


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("The user doesn't want to proceed with this tool use. The tool use was rejected", "refused"),
        ("Claude requested permissions to use mcp__notes__wipe, but you haven't granted it yet.", "refused"),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", "cancelled"),
        ("[Request interrupted by user for tool use]", "cancelled"),
        ("Error: result (368,890 characters) exceeds maximum allowed tokens. Output has been saved", "ok"),
        ("Permission denied: the note is locked", "tool_error"),
        ("Permission to use this repository was denied", "tool_error"),
        ("Permission to use mcp__notes__wipe has been denied.", "refused"),
        ("<tool_use_error>Error: Streaming fallback - tool execution discarded</tool_use_error>", "cancelled"),
        ('MCP server "notes" tool "wipe" timed out after 6s', "cancelled"),
        ("MCP error -32001: Request timed out", "cancelled"),
        ("MCP error -32000: Connection closed", "transport_error"),
        ("Connection closed", "transport_error"),
        ("MCP error -32603: database is locked", "protocol_error"),
        ("MCP error -32602: Input validation error: Invalid arguments for tool wipe", "tool_error"),
        ('MCP server "notes" returned a malformed result that failed schema validation: […]', "protocol_error"),
    ],
)
def test_not_every_error_in_a_transcript_is_the_servers(user, imported, text, outcome):
    end = imported(ClaudeCode(user).call("wipe", {}, text, is_error=True)).ends().only

    assert (end["outcome"], end["is_error"]) == (outcome, outcome.endswith("error"))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Error: result (368,890 characters across 20 lines) exceeds maximum allowed tokens.", 368_890),
        ("Error: result (368.890 characters) exceeds maximum allowed tokens.", 368_890),
        ("<persisted-output>\nOutput too large (250.5KB). Full output saved to: x", 256_512),
    ],
)
def test_a_reply_too_large_for_the_model_has_its_real_size(user, imported, text, size):
    events = imported(ClaudeCode(user).call("export", {}, text))

    assert events.ends().values("outcome", "content_length") == [("ok", size)]
    assert events.findings().values("anomaly") == ["large_reply"]


def test_a_made_up_tool_is_the_callers_mistake_and_gets_no_label(user, imported):
    missing = "<tool_use_error>Error: No such tool available: mcp__notes__read_notes</tool_use_error>"
    end = imported(ClaudeCode(user).call("read_note", {}).call("read_notes", {}, missing, is_error=True)).ends()[1]

    assert [end[name] for name in ("error_type", "blame", "tool_label", "nearest_tool")] == [
        *("unknown_tool", "caller", "_other", "read_note")
    ]


def test_a_wait_for_permission_is_no_duration_and_no_hang(user, imported):
    events = imported(ClaudeCode(user).call("wipe", {}, seconds=600), Gemini(user).call("wipe", {}, seconds=600))

    assert events.ends().values("duration_ms") == [None, None]
    assert events.findings() == []
    assert answer("report")["tools"][0]["p95_ms"] is None


def test_a_duration_that_the_client_measured_is_kept(user, imported):
    transcript = ClaudeCode(user)
    call_id = transcript.ask("wipe", {})
    done = {"type": "mcp_progress", "status": "completed", "elapsedTimeMs": 250}
    transcript.wait(600).record("progress", toolUseID=call_id, data=done).answer(call_id, "done")

    events = imported(transcript, Codex(user).call("slow", {}, seconds=70, error="timed out awaiting tools/call"))

    assert events.ends().values("outcome", "duration_ms") == [("ok", 250), ("cancelled", 70_000)]
    assert {*events.findings().values("anomaly", "tool_name")} == {
        ("hung_call", "slow"),
        ("hung_call_resolved", "slow"),
    }


def test_a_result_that_was_written_before_its_request_ends_it(user, imported):
    transcript = ClaudeCode(user).prompt().call("read", {}, "No", is_error=True)
    transcript.lines[1:] = reversed(transcript.lines[1:])

    assert imported(transcript).outcomes() == [("read", "tool_error")]


def test_a_timeout_is_a_hang_and_a_picture_is_no_large_reply(user, imported):
    picture = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 900_000}}]
    timeout = 'MCP server "notes" tool "slow" timed out after 300s'

    events = imported(ClaudeCode(user).call("shot", {}, picture).call("slow", {}, timeout, is_error=True, seconds=400))

    assert events.ends().values("duration_ms") == [None, 300_000]
    assert {*events.findings().values("tool_name")} == {"slow"}


def test_geminis_framing_is_no_part_of_an_error(user, imported):
    framed = "\n".join(f"<untrusted_context>\n{text}\n</untrusted_context>" for text in ("Error: it broke", "Sorry"))

    assert imported(Gemini(user).call("a", {}, framed)).ends().values("error_message") == ["Error: it broke"]


def test_two_processes_in_one_desktop_log_break_no_rule(user, imported):
    log = ClaudeDesktop(user).message("server", jsonrpc="2.0", id=77, result={}).prompt()
    log.message("client", method="initialize", jsonrpc="2.0", id=0).call("a", {})
    log.lines[-1] = "Loading 99%" + log.lines[-1]

    events = imported(log)

    assert (events.outcomes(), events.findings()) == ([("a", "ok")], [])


def test_claude_desktop_tells_of_text_on_stdout(user, imported):
    log = ClaudeDesktop(user).prompt().remark("""Unexpected token 'S', "Starting s"... is not valid JSON""")

    assert imported(log).findings().values("anomaly", "rule") == [("violation", "text_on_stdout")]


def test_a_malformed_reply_is_not_the_callers_mistake(user, imported):
    error = "tool call error: tool call failed for `notes/a`\n\nCaused by:\n    Unexpected response type"

    assert imported(Codex(user).call("a", {}, error=error)).ends().values("blame") == ["server"]


def test_only_mcp_calls_are_read_and_each_prompt_begins_a_task(user, imported):
    transcript = ClaudeCode(user).prompt()
    transcript.answer(transcript.ask("Bash", {"command": "echo mcp__a__b"}, prefix=""), "failed", is_error=True)
    transcript.call("a", {}).answer(transcript.ask("b", {}, prefix="mcp__plugin_x_web__"), "fine")

    ends = imported(transcript.prompt().call("c", {})).ends()

    assert ends.values("server", "tool_name") == [("notes", "a"), ("plugin_x_web", "b"), ("notes", "c")]
    first, second, third = ends.values("task_id")
    assert first == second != third
    assert len({*ends.values("agent_id")}) == 1


def test_calls_of_one_turn_are_a_batch_and_no_loop(user, imported):
    transcript = ClaudeCode(user)
    for call_id in [transcript.ask("read", {"n": number}, turn="msg") for number in range(8)]:
        transcript.wait(2).answer(call_id, "It broke", is_error=True)

    assert imported(transcript).findings() == []


def test_the_same_id_in_another_conversation_is_another_call(user, imported):
    transcripts = [ClaudeCode(user, name).wait(later) for name, later in (("a", 0), ("b", 600))]
    for transcript in transcripts:
        transcript.answer(transcript.ask("read", {}, call_id="toolu_1"), "fine")

    assert len(imported(*transcripts).ends()) == 2


def test_a_call_that_may_still_be_waiting_is_left_for_later(user, imported):
    old, fresh = ClaudeCode(user, "old"), ClaudeCode(user, "fresh", start=time.time() - 60)
    old.ask("hung", {})
    fresh.ask("waiting", {})

    assert imported(old, fresh).where(event="call").values("tool_name", "direction") == [("hung", "request")]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("user rejected MCP tool call", "refused"),
        ("tool call error: tool call failed for `notes/a`\n\nCaused by:\n Mcp error: -32603: boom", "protocol_error"),
        ("tool call error: tool call failed for `notes/a`\n\nCaused by:\n Transport closed", "transport_error"),
    ],
)
def test_codex_tells_why_it_got_no_result(user, imported, error, outcome):
    assert imported(Codex(user).call("a", {}, error=error)).outcomes() == [("a", outcome)]


def test_geminis_older_chat_is_one_object(user, home):
    transcript = Gemini(user).prompt().call("a", {}).call("b", {}, "No", is_error=True)
    head, *records = map(json.loads, transcript.lines)
    file = transcript.save()
    file.unlink()
    messages = {record["id"]: record for record in records if "id" in record}
    file.with_suffix(".json").write_text(json.dumps(head | {"messages": [*messages.values()]}, indent=2))

    invoke("import")

    assert recorded(home).outcomes() == [("a", "ok"), ("b", "tool_error")]


def test_claude_desktop_tells_a_death_from_a_goodbye_and_its_two_logs_count_once(user, imported):
    log, died = ClaudeDesktop(user), "Server transport closed unexpectedly, this is likely due to"
    log.prompt().call("a", {}).remark("Client transport closed").remark("Server transport closed").remark(died)
    log.wait(60).prompt().ask("b", {})
    log.lines.append("TypeError: cannot read properties")
    log.remark("Server transport closed").remark("Client transport closed").remark(died)
    shared = [line.replace("[notes] [info]", "[info] [notes]") for line in log.lines if "[notes]" in line]
    log.save().with_name("mcp.log").write_text("\n".join(shared))

    events = imported()

    assert events.outcomes() == [("a", "ok"), ("b", "transport_error")]
    assert events.findings().values("anomaly", "error_type") == [("crash", "TypeError")]


def test_a_message_that_claude_desktop_cut_short_still_ends_its_call(user, imported):
    log = ClaudeDesktop(user).prompt()
    start = f'{{"jsonrpc":"2.0","id":{log.ask("export", {})},"result":{{"content":[{{"type":"text","text":"abc'

    events = imported(log.remark(f"Message from server: {start}...[200000 chars truncated]..."))

    assert events.outcomes() == [("export", "ok")]
    assert events.findings().values("anomaly") == ["large_reply"]


def test_what_is_not_understood_is_counted_and_named(user):
    transcript = ClaudeCode(user)
    transcript.version = "9.0.1"
    transcript.record("holo\x1bgram").record("holo\x1bgram").record("assistant", message={"content": 7, "x": "mcp__"})
    transcript.call("a", {}).save()
    ClaudeDesktop(user).remark('Message from client: method="tools/call" id=4 params').remark(
        "Message\xa0from client: {}"
    ).save()

    result = invoke("import")

    assert "Claude Code: added 1 call" in result.stdout
    assert "message on a line with an unexpected form (1)" in result.stderr
    for named in (
        r"type holo\x1bgram (2)",
        "version 9.0.1 (1)",
        "$.message.content (1)",
        "without its tool's name (1)",
    ):
        assert named in result.stderr


def test_a_hand_written_log_is_imported_with_its_exception_and_without_its_values(tmp_path, home):
    call = {"request_id": "a", "tool_name": "t", "timestamp": "2026-03-01T09:00:00Z"}
    end = {"direction": "error", "error_type": "KeyError", "error_message": "no key Zanzibar", "duration_ms": 20}
    lines = [call | {"direction": "request", "arguments": {"q": "Zanzibar"}}, call | end]
    (tmp_path / "mine.log").write_text("\n".join(map(json.dumps, lines)))

    invoke("import", tmp_path / "mine.log")
    invoke("import", tmp_path / "mine.log")

    assert recorded(home).ends().values("error_type", "error_message", "duration_ms") == [
        ("KeyError", "no key ***", 20)
    ]


def test_a_damaged_file_is_named_and_the_others_are_read(user, home, tmp_path):
    good = Codex(user).call("a", {}).save()
    (tmp_path / "cut.jsonl.gz").write_bytes(gzip.compress(good.read_bytes())[:20])

    result = invoke("import", tmp_path / "cut.jsonl.gz", good)

    assert (result.exit_code, len(recorded(home).ends())) == (2, 1)
    assert "cut.jsonl.gz" in result.stderr


@pytest.mark.parametrize(("name", "advice"), [("missing", "not a file or folder"), ("notes.txt", "not a transcript")])
def test_a_wrong_path_says_so(user, tmp_path, name, advice):
    (tmp_path / "notes.txt").write_text("milk")

    result = invoke("import", tmp_path / name)

    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_what_keep_would_prune_is_not_imported(user, home, imported):
    home.mkdir()
    (home / "config.toml").write_text('keep = "2d"')

    events = imported(Codex(user, "old").call("old", {}), Codex(user, start=time.time() - 600).call("new", {}))

    assert events.outcomes() == [("new", "ok")]


def test_several_processes_give_what_one_does(user, home, tmp_path, monkeypatch):
    for number in range(6):
        Codex(user, f"n{number}").wait(number * 100).call("a", {}).call("b", {}, "No", is_error=True).save()
    long = Codex(user, "long").wait(1000)
    for number in range(1100):
        long.call("c", {"number": number})
    long.save()
    invoke("import")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/hash.key").write_bytes((home / "hash.key").read_bytes())
    monkeypatch.setattr("mcpsight.importers.playing._WORTH_PROCESSES_BYTES", 0)

    invoke("import", "--home", tmp_path / "shared")

    assert len(recorded(home).ends()) == 1112
    assert not (tmp_path / "shared/import.tmp").exists()
    assert recorded(tmp_path / "shared") == recorded(home)


def test_check_judges_a_transcript_that_it_is_given_but_not_imported_history(user, imported):
    transcript = Codex(user)
    for number in range(12):
        transcript.call("a", {"number": number}, "It broke", is_error=True)
    imported(transcript)

    assert [invoke("check", *what).exit_code for what in (["--since", "2026-01-01"], [transcript.path])] == [0, 1]
