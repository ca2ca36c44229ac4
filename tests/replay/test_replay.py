import json
import os
import subprocess
import sys

import pytest

from mcpsight.replay.cases import Case, CaseCall, load
from mcpsight.replay.variables import save, with_variables
from programs import MCPSIGHT, ROOT, answer, free_port, invoke, mcpsight, recorded, serving, until
from recordings import Session
from transcripts import ClaudeCode

BROKEN = [sys.executable, str(ROOT / "tests/replay/orders_server.py")]
FIXED = [*BROKEN, "--fixed"]
TOKEN = "sk-live-4eC39HqLyjWDarjtT1zdp7dc"

pytestmark = [pytest.mark.usefixtures("user"), pytest.mark.slow]


def chain(home, capture="arguments"):
    session = Session(home, server="orders", capture=capture)
    session.call("order_total", order_id="a-1001").fails("Error executing tool order_total")
    session.call("refund", order_id="A-1001", api_token=TOKEN).returns()
    return session.save()


def case(tmp_path, *calls):
    (tmp_path / "case.json").write_text(json.dumps({"calls": calls}))
    return tmp_path / "case.json"


def test_a_failed_call_fails_again_until_it_is_fixed(home):
    session = chain(home)

    before = mcpsight("replay", session.chain_id[:8], "--step", 1, "--", *BROKEN)
    after = mcpsight("replay", session.events.ends()[0]["span_id"], "--", *FIXED)

    assert (before.returncode, after.returncode) == (1, 0)
    assert "FAIL  order_total  was tool_error, now tool_error" in before.stdout
    assert "pass  order_total  was tool_error, now ok" in after.stdout


@pytest.mark.parametrize(
    ("capture", "why", "example"),
    [("shape", "step 1 (order_total) were not recorded", '"order_id"'), ("arguments", "masked or cut", '"api_token"')],
)
def test_arguments_that_are_not_whole_are_never_sent(home, capture, why, example):
    result = invoke("replay", chain(home, capture).chain_id, "--yes", "--", "false")

    assert result.exit_code == 2
    assert why in result.stderr
    assert example in result.stderr


def test_an_argument_that_was_cut_is_never_sent(home):
    session = Session(home, capture="arguments")
    session.call("write", text="words " * 50_000).returns()

    assert "masked or cut" in invoke("replay", session.save().chain_id, "--", "false").stderr


def test_a_masked_argument_can_be_given_again_and_a_tool_that_writes_needs_a_yes(home):
    command = "replay", chain(home).chain_id, "--arguments", '2={"api_token": "again"}'

    refused, sent = mcpsight(*command, "--", *FIXED, input=""), mcpsight(*command, "--yes", "--", *FIXED)

    assert (refused.returncode, refused.stdout, "refunding" in refused.stderr) == (2, "", False)
    assert "may change something: refund. To send them, add --yes" in refused.stderr
    assert (sent.returncode, "refunding A-1001 with again" in sent.stderr) == (0, True)


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 0), (b"\n", 2)])
@pytest.mark.posix
def test_in_a_terminal_it_asks(tmp_path, typed, status):
    ours, its = os.openpty()
    os.write(ours, typed)

    file = case(tmp_path, {"tool": "refund", "arguments": {"order_id": "1", "api_token": "t"}})
    result = mcpsight("replay", file, "--", *FIXED, stdin=its)

    os.close(ours)
    os.close(its)
    assert (result.returncode, "refunding" in result.stderr) == (status, status == 0)


def test_a_case_from_a_transcript_has_no_secret_and_runs_with_it_set(user, home, tmp_path):
    ClaudeCode(user).call("refund", {"order_id": "A-1001", "api_token": TOKEN}).save()
    invoke("import")
    file = tmp_path / "refund.json"

    saved = invoke("replay", recorded(home).ends().only["chain_id"], "--save", file, "--keep-values")
    unset = invoke("replay", file, "--yes", "--", *FIXED)
    ran = mcpsight("replay", file, "--yes", "--", *FIXED, env=os.environ | {"MCPSIGHT_SECRET_API_TOKEN": "ci"})

    assert (saved.exit_code, TOKEN in file.read_text()) == (0, False)
    assert "Set MCPSIGHT_SECRET_API_TOKEN" in unset.stderr
    assert (ran.returncode, "refunding A-1001 with ci" in ran.stderr) == (0, True)


def test_a_secret_is_left_out_wherever_it_stands_and_comes_back(tmp_path, monkeypatch):
    arguments = {
        "login": {"password": "correct horse"},
        "argv": ["db", "--password", "battery staple"],
        "url": "https://ann:hunter22@db.example/x",
        "note": "it was correct horse, for ${HOME}",
    }
    file = tmp_path / "case.json"

    variables = save(Case(calls=[CaseCall("t", arguments)]), file, lambda *_: True)

    assert [word for word in ("horse", "staple", "hunter22") if word in file.read_text()] == []
    for variable, secret in zip(variables, ["correct horse", "battery staple", arguments["url"]], strict=True):
        monkeypatch.setenv(variable, secret)
    kept = CaseCall("t", json.loads(file.read_text())["calls"][0]["arguments"])
    assert with_variables(Case(calls=[kept])).calls[0].arguments == arguments


def test_each_way_of_ending_is_told_and_can_be_expected(tmp_path):
    endings = [("unflagged", "unflagged_error"), ("unflagged", "error"), ("exit", "transport_error")]
    calls = [{"tool": "misbehave", "arguments": {"how": how}, "expect": expect} for how, expect in endings]

    result = mcpsight("replay", case(tmp_path, *calls), "--json", "--", *FIXED)

    assert result.returncode == 0, result.stderr
    assert [call["outcome"] for call in json.loads(result.stdout)["calls"]][1:] == [
        "unflagged_error",
        "transport_error",
    ]


def test_by_url_and_a_hang_is_cancelled(tmp_path):
    port = free_port()
    file = case(tmp_path, {"tool": "misbehave", "arguments": {"how": "hang"}}, {"tool": "order_total"})
    with serving([*FIXED, str(port)], port, stop="kill") as url:
        result = mcpsight("replay", file, "--url", f"{url}/mcp", "--timeout", "5s", "--json")

    assert result.returncode == 1, result.stderr
    assert [(call["outcome"], call["cause"]) for call in json.loads(result.stdout)["calls"]] == [
        *(("cancelled", None), ("tool_error", "bad_request"))
    ]


def test_a_replay_through_a_tap_is_no_traffic(home, tmp_path):
    file = case(tmp_path, *[{"tool": "order_total", "arguments": {"order_id": "a-1001"}}] * 3)

    assert mcpsight("replay", file, "--", MCPSIGHT, "wrap", "--", *BROKEN).returncode == 1

    until(lambda: len(recorded(home).where(source="replay")) == 3)
    assert (answer("report")["calls"], recorded(home).findings()) == (0, [])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('{"calls": [{"tool": "a",}]}', "not valid JSON"),
        ('{"calls": [{"tool": "a", "expects": "ok"}]}', "unknown field `expects`"),
        ('{"calls": [{"tool": "a", "expect": "fine"}]}', "call 1 must expect one of"),
        ('{"calls": [{"tool": "a", "tool": "b"}]}', "given twice"),
        ('{"calls": [{"tool": "a", "arguments": {"n": NaN}}]}', "not valid JSON"),
        ('{"calls": [{"tool": "a", "contains": [""]}]}', "empty `contains`"),
        ('{"calls": []}', "would prove nothing"),
    ],
)
def test_a_mistake_in_a_case_is_named(tmp_path, text, advice):
    (tmp_path / "case.json").write_text(text)

    result = invoke("replay", tmp_path / "case.json", "--", "false")

    assert (result.exit_code, advice in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "target", [["--", "no-such-program"], ["--", "false"], ["--url", "http://127.0.0.1:{}/SECRET"]]
)
def test_a_server_that_is_not_there_gets_one_line(tmp_path, target):
    result = mcpsight("replay", case(tmp_path, {"tool": "a"}), *(word.format(free_port()) for word in target))

    assert (result.returncode, result.stderr.count("\n"), "SECRET" in result.stderr) == (2, 1, False), result.stderr


def test_a_secret_as_a_key_is_left_out_too(tmp_path, monkeypatch):
    arguments = {"scopes": {TOKEN: "read"}, "password": "", "note": f"use {TOKEN}"}

    variables = save(Case(calls=[CaseCall("grant", arguments)]), tmp_path / "case.json", lambda *_: True)

    assert TOKEN not in (tmp_path / "case.json").read_text()
    for variable in variables:
        monkeypatch.setenv(variable, TOKEN if variable.endswith("KEY") else f"use {TOKEN}")
    assert with_variables(load(tmp_path / "case.json")).calls[0].arguments == arguments


def test_a_dispatched_call_is_saved_as_it_was_sent(user, home, tmp_path):
    sent = {"name": "order_total", "arguments": {"order_id": "A-1001"}}
    ClaudeCode(user).call("call_tool", sent).save()
    invoke("import")

    invoke("replay", recorded(home).ends().only["chain_id"], "--save", tmp_path / "case.json", "--keep-values")

    assert [(call.tool, call.arguments) for call in load(tmp_path / "case.json").calls] == [("call_tool", sent)]


def test_a_name_that_the_client_respelled_is_found_and_a_death_is_no_expected_error(tmp_path):
    server = """
import os
from mcp.server import MCPServer
server = MCPServer("notes")
server.tool("notes.count")(lambda: 3)
server.tool("die")(lambda: os._exit(1))
server.run()
"""
    file = case(tmp_path, {"tool": "notes_count"}, {"tool": "die", "expect": "error"})

    result = mcpsight("replay", file, "--yes", "--json", "--", sys.executable, "-c", server)

    calls = json.loads(result.stdout)["calls"]
    assert [(call["tool_name"], call["ok"]) for call in calls] == [("notes.count", True), ("die", False)]


UNMARKED = {
    "command": "psql -c \"ALTER ROLE app WITH PASSWORD 'xyzzy1'\"",
    "env": {"PAYMENTS": "xyzzy2", "xyzzy3": "on"},
    "code": 482913,
    "flags": [True],
}


def imported(user, home, arguments):
    ClaudeCode(user).call("run", arguments).save()
    invoke("import")
    return recorded(home).ends().only["chain_id"]


def test_with_no_terminal_every_value_becomes_a_variable_of_its_own_type(user, home, tmp_path, monkeypatch):
    saved = invoke("replay", imported(user, home, UNMARKED), "--save", tmp_path / "case.json")

    written = (tmp_path / "case.json").read_text() + saved.output
    assert ("xyzzy" in written, "482913" in written, "--keep-values" in written) == (False, False, True)
    for name, value in UNMARKED.items():
        monkeypatch.setenv(f"MCPSIGHT_SECRET_{name.upper()}", value if isinstance(value, str) else json.dumps(value))
    assert with_variables(load(tmp_path / "case.json")).calls[0].arguments == UNMARKED
    monkeypatch.setenv("MCPSIGHT_SECRET_ENV", "PAYMENTS=1")
    assert "MCPSIGHT_SECRET_ENV must hold JSON" in invoke("replay", tmp_path / "case.json", "--", "false").stderr


@pytest.mark.posix
def test_in_a_terminal_only_what_was_shown_and_agreed_to_is_written(user, home, tmp_path):
    chain_id = imported(user, home, {"city": "Oslo", "command": "login -p xyzzy", "api_token": TOKEN})
    ours, its = os.openpty()
    os.write(ours, b"y\n\n")

    subprocess.run([MCPSIGHT, "replay", chain_id, "--save", tmp_path / "case.json"], stdin=its, stderr=its, check=True)

    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(its)
    assert ('city = "Oslo"' in shown, TOKEN in shown) == (True, False)
    assert load(tmp_path / "case.json").calls[0].arguments == {
        "city": "Oslo",
        "command": "${MCPSIGHT_SECRET_COMMAND}",
        "api_token": "${MCPSIGHT_SECRET_API_TOKEN}",
    }


def test_a_wrong_answer_fails_a_case_that_says_what_the_result_holds(tmp_path):
    wanted = ["19.90", ["19", ".90"], {"result": "19.90"}, "21.50", ["19", "EUR"], {"result": "19"}, "content"]
    calls = [{"tool": "order_total", "arguments": {"order_id": "A-1001"}, "contains": each} for each in wanted]

    result = mcpsight("replay", case(tmp_path, *calls), "--", *FIXED)

    assert [line[:4] for line in result.stdout.splitlines()[:-1]] == ["pass"] * 3 + ["FAIL"] * 4
    assert (result.returncode, 'the result lacks "EUR"' in result.stdout) == (1, True)


def test_a_result_that_breaks_its_schema_fails(tmp_path):
    server = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    tool = {"name": "count", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["n"]}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": ""}},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [], "structuredContent": {}},
    }
    found = results.get(request["method"])
    reply = {"result": found} if found else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""

    result = mcpsight(
        "replay", case(tmp_path, {"tool": "count"}), "--yes", "--json", "--", sys.executable, "-c", server
    )

    assert (result.returncode, json.loads(result.stdout)["calls"][0]["outcome"]) == (1, "invalid_result")
