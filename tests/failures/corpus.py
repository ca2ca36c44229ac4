"""Plays the tasks of a corpus of real agents' calls as MCP traffic: to the core, or over stdio through `wrap`.

A corpus is a folder of `*.jsonl.gz`, one task a line: `task`, `tools` (each with its `server`) and `calls`.
A call has `server`, `tool`, `arguments`, `is_error` and `text`. It may have `turn`, `seconds_from_start`, `duration`,
`protocol_error`, `client_note`, and `unflagged_error` as its label.

Run as a program, this file is the server that gives the recorded replies.
"""

import gzip
import json
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "corpus", "version": "1"}}
WELCOME = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "corpus"}}
SECONDS_A_TURN = 5
_STATED_SIZE = re.compile(r"result \(([\d,]+) characters\)|Output too large \(([\d.]+)KB\)")
_LINE_OF_A_PAGE = '  uid=1_204 link "Section 12" url="https://example.org/wiki/Page#part_12"\n'


class Exchange(NamedTuple):
    request: dict
    reply: dict
    call: dict | None = None


def tasks_in(folder):
    for file in sorted(Path(folder).glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            yield from map(json.loads, lines)


def servers_of(task):
    return list(dict.fromkeys(call["server"] for call in task["calls"]))


def turns_of(tasks, server):
    """One session with a server, as batches of exchanges. The calls of a turn are sent together."""
    exchanges = []

    def exchange(method, params, reply, call=None):
        envelope = {"jsonrpc": "2.0", "id": len(exchanges)}
        exchanges.append(Exchange(envelope | {"method": method, "params": params}, envelope | reply, call))
        return exchanges[-1]

    yield [exchange("initialize", HELLO, {"result": WELCOME})]
    tools = {tool["name"]: tool for task in tasks for tool in task.get("tools") or () if tool["server"] == server}
    if tools:
        listed = [{key: value for key, value in tool.items() if key != "server"} for tool in tools.values()]
        yield [exchange("tools/list", {}, {"result": {"tools": listed}})]
    for task in tasks:
        calls = [call for call in task["calls"] if call["server"] == server]
        for _, batch in groupby(calls, key=lambda call: call.get("turn", object())):
            yield [
                exchange("tools/call", {"name": call["tool"], "arguments": call["arguments"]}, _reply(call), call)
                for call in batch
            ]


def _reply(call):
    text = call["text"]
    if call.get("protocol_error"):
        code = re.match(r"MCP error (-\d+)", text)
        return {"error": {"code": int(code[1]) if code else -32603, "message": text}}
    # The client kept only the size of a reply that was too large for it.
    if call.get("client_note") and (stated := _STATED_SIZE.search(text[:100])):
        size = int(stated[1].replace(",", "")) if stated[1] else int(float(stated[2]) * 1024)
        text = _LINE_OF_A_PAGE * (size // len(_LINE_OF_A_PAGE))
    return {"result": {"content": [{"type": "text", "text": text}], "isError": call["is_error"]}}


def through_core(task, server):
    """Each call of the task to this server, with its end event and its findings. Time passes as it was recorded."""
    from conversation import Talk

    talk, played = Talk(server=server), {}
    for turn in turns_of([task], server):
        first = turn[0].call or {}
        talk.now = max(talk.now, first.get("seconds_from_start", first.get("turn", 0) * SECONDS_A_TURN))
        for exchange in turn:
            talk.write("client", _line(exchange.request))
        talk.wait(first.get("duration") or 0.01)
        for exchange in turn:
            talk.write("server", _line(exchange.reply))
            played[str(exchange.request["id"])] = exchange.call
    findings = talk.events.findings()
    return [
        (played[end["request_id"]], end, findings.where(request_id=end["request_id"])) for end in talk.events.ends()
    ]


def through_wrap(tasks, server, home):
    """Plays the tasks' calls to this server as one real session, and checks that each reply arrives unchanged."""
    turns = list(turns_of(tasks, server))
    with NamedTemporaryFile() as replies:
        replies.writelines(_line(exchange.reply) for turn in turns for exchange in turn)
        replies.flush()
        wrap = [sys.executable, "-m", "mcpsight", "wrap", "--home", home, "--name", server]
        command = [*wrap, "--", sys.executable, "-S", __file__, replies.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            for turn in turns:
                process.stdin.write(b"".join(_line(each.request) for each in turn))
                process.stdin.flush()
                for exchange in turn:
                    assert process.stdout.readline() == _line(exchange.reply)
    assert process.returncode == 0


def _line(message):
    return json.dumps(message).encode() + b"\n"


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as recorded:
        for _, reply in zip(sys.stdin.buffer, recorded, strict=False):
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
