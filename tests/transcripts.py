"""Writes made-up transcripts in each client's format."""

import json
import os
from itertools import count

from mcpsight.events import Moment

START = 1_780_000_000


class Transcript:
    """`path` is where the client would keep it, below the user's folder."""

    def __init__(self, user, name="one", start=START):
        self.user, self.name, self.now, self.lines, self.ids = user, name, start, [], count(1)
        self.begin()

    def begin(self):
        pass

    def wait(self, seconds):
        self.now += seconds
        return self

    @property
    def stamp(self):
        return Moment(self.now, 0).timestamp[:23] + "Z"

    def new_id(self, prefix):
        return f"{prefix}_{self.name}_{next(self.ids)}"

    def add(self, record):
        self.lines.append(json.dumps(record, separators=(",", ":")))
        return self

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("".join(line + "\n" for line in self.lines))
        os.utime(self.path, (self.now, self.now))
        return self.path


class ClaudeCode(Transcript):
    version = "2.1.50"

    @property
    def path(self):
        return self.user / ".claude/projects/-home-project" / f"{self.name}.jsonl"

    def record(self, kind, **fields):
        common = {"parentUuid": None, "sessionId": self.name, "version": self.version, "uuid": self.new_id("u")}
        return self.add(common | {"type": kind, "timestamp": self.stamp} | fields)

    def prompt(self, text="Do it"):
        return self.record("user", message={"role": "user", "content": text})

    def ask(self, tool, arguments, turn=None, prefix="mcp__notes__", call_id=None):
        block = {"type": "tool_use", "id": call_id or self.new_id("toolu"), "name": prefix + tool, "input": arguments}
        self.record("assistant", message={"id": turn or self.new_id("msg"), "content": [block]})
        return block["id"]

    def answer(self, call_id, text, is_error=False, **fields):
        content = text if is_error or not isinstance(text, str) else [{"type": "text", "text": text}]
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
        return self.record("user", message={"role": "user", "content": [block]}, **fields)

    def call(self, tool, arguments, text="fine", is_error=False, seconds=1):
        call_id = self.ask(tool, arguments)
        return self.wait(seconds).answer(call_id, text, is_error).wait(3)


class Codex(Transcript):
    @property
    def path(self):
        return self.user / ".codex/sessions/2026/05/28" / f"rollout-{self.name}.jsonl"

    def begin(self):
        self.record("session_meta", id=self.name, cli_version="0.141.0")

    def record(self, kind, /, **payload):
        return self.add({"timestamp": self.stamp, "type": kind, "payload": payload})

    def prompt(self):
        return self.record("event_msg", type="task_started", turn_id=self.new_id("turn"))

    def call(self, tool, arguments, text="fine", is_error=False, seconds=1, error=None):
        call_id, sent = self.new_id("call"), {"server": "notes", "tool": tool, "arguments": arguments}
        request = {"name": f"mcp__notes__{tool}", "arguments": json.dumps(arguments), "call_id": call_id}
        self.record("response_item", type="function_call", **request).wait(seconds)
        result = {"Err": error} if error else {"Ok": {"content": [{"type": "text", "text": text}], "isError": is_error}}
        end = {"call_id": call_id, "invocation": sent, "duration": {"secs": seconds, "nanos": 0}, "result": result}
        self.record("event_msg", type="mcp_tool_call_end", **end)
        return self.record("response_item", type="function_call_output", call_id=call_id, output=text).wait(3)


class Gemini(Transcript):
    @property
    def path(self):
        return self.user / ".gemini/tmp/project/chats" / f"session-{self.name}.jsonl"

    def begin(self):
        self.add({"sessionId": self.name, "projectHash": "ab12", "startTime": self.stamp})

    def prompt(self):
        return self.add({"id": self.new_id("m"), "timestamp": self.stamp, "type": "user", "content": [{"text": "Go"}]})

    def call(self, tool, arguments, text="fine", is_error=False, seconds=1):
        message = {"id": self.new_id("m"), "timestamp": self.stamp, "type": "gemini", "content": ""}
        self.add(message).wait(seconds).add({"$set": {"lastUpdated": self.stamp}})
        response = {"output": text}
        if is_error:
            result = {"error": {"content": [{"type": "text", "text": text}], "isError": True}}
            sent, got = {"name": tool, "args": arguments}, [{"functionResponse": {"name": tool, "response": result}}]
            words = f"MCP tool '{tool}' reported tool error for function call: {json.dumps(sent)} with response: "
            response = {"error": words + json.dumps(got)}
        entry = {"id": self.new_id("c"), "name": tool, "args": arguments, "timestamp": self.stamp}
        entry |= {"displayName": f"{tool} (notes MCP Server)", "status": "error" if is_error else "success"}
        entry["result"] = [{"functionResponse": {"response": response}}]
        return self.add(message | {"toolCalls": [entry]}).add(message | {"toolCalls": [entry]}).wait(3)


class ClaudeDesktop(Transcript):
    @property
    def path(self):
        return self.user / ".config/Claude/logs/mcp-server-notes.log"

    def remark(self, text):
        self.lines.append(f"{self.stamp} [notes] [info] {text} {{ metadata: undefined }}")
        return self

    def message(self, sender, **body):
        return self.remark(f"Message from {sender}: {json.dumps(body, separators=(',', ':'))}")

    def prompt(self):
        self.ids = count(1)
        hello = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "claude-ai", "version": "0.1.0"}}
        self.remark("Initializing server...").message("client", method="initialize", params=hello, jsonrpc="2.0", id=0)
        return self.message("server", jsonrpc="2.0", id=0, result=hello | {"serverInfo": {"version": "4"}})

    def ask(self, tool, arguments):
        params, request_id = {"name": tool, "arguments": arguments}, next(self.ids)
        self.message("client", method="tools/call", params=params, jsonrpc="2.0", id=request_id)
        return request_id

    def call(self, tool, arguments, text="fine", is_error=False, seconds=1):
        request_id, result = self.ask(tool, arguments), {"content": [{"type": "text", "text": text}]}
        result["isError"] = is_error
        return self.wait(seconds).message("server", jsonrpc="2.0", id=request_id, result=result).wait(3)


ALL_CLIENTS = [ClaudeCode, Codex, Gemini, ClaudeDesktop]
