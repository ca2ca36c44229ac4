"""Runs the troubleshooting page's steps as they stand there."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from programs import MCPSIGHT, ROOT, recorded, until
from transcripts import ClaudeCode

PAGE = (ROOT / "docs/troubleshooting.md").read_text()
STEPS = "".join(re.findall(r"```sh\n(.*?)```", PAGE.partition("\n## ")[0], re.DOTALL)).splitlines()
SERVER = (ROOT / "tests/replay/orders_server.py").read_text()
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "agent", "version": "1"}}


def an_agent_asks(folder, user, home):
    """Through `wrap`, with a transcript of its own."""
    transcript, before = ClaudeCode(user, f"at{time.time()}", start=time.time()), len(recorded(home).ends())
    arguments = {"order_id": "a-1001"}
    call_id = transcript.ask("order_total", arguments)
    call = {"name": "order_total", "arguments": arguments, "_meta": {"claudecode/toolUseId": call_id}}
    command = [MCPSIGHT, "wrap", "--name", "orders", "--", sys.executable, "server.py"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for number, (method, params) in enumerate([("initialize", HELLO), ("tools/call", call)]):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            result = json.loads(server.stdout.readline())["result"]
    transcript.now = time.time()
    transcript.answer(call_id, result["content"][0]["text"], result["isError"]).save()
    until(lambda: len(recorded(home).ends()) > before)


@pytest.mark.slow
@pytest.mark.posix
def test_from_a_failure_to_its_values_a_fix_replay_and_compare(user, home, tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    an_agent_asks(tmp_path, user, home)
    chain, steps = recorded(home).ends().only["chain_id"][:8], iter(STEPS)

    def next_step(status=0):
        environment = os.environ | {"PATH": f"{Path(MCPSIGHT).parent}{os.pathsep}{os.environ['PATH']}"}
        line = next(steps).replace("181aec1e", chain)
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"y\n")
        streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": terminal}
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, text=True, **streams)
        os.close(terminal)
        os.close(keyboard)
        assert done.returncode == status
        return done.stdout

    assert chain in next_step()
    story = next_step()
    assert ("Step 1 (order_total) failed" in story, "a-1001" in story) == (True, False)
    assert '"a-1001"' in next_step()
    assert "FAIL  order_total" in next_step(status=1)

    (tmp_path / "server.py").write_text(SERVER.replace('"--fixed" in sys.argv', "True"))
    assert "pass  order_total  was tool_error, now ok" in next_step()

    for _ in range(3):
        an_agent_asks(tmp_path, user, home)
    compared = next_step()
    assert ("version 1.0 -> version 1.1" in compared, "Gone (1 call" in compared) == (True, True)
    with pytest.raises(StopIteration):
        next(steps)


def test_the_example_case_loads(tmp_path):
    from mcpsight.replay.cases import load

    (tmp_path / "case.json").write_text(*re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL))

    assert [call.expect for call in load(tmp_path / "case.json").calls] == ["ok", "not_found"]
