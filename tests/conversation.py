"""Scripted conversations with the core, on a clock that the test moves."""

import json
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from mcpsight.events import Moment, to_line
from mcpsight.privacy import Privacy
from mcpsight.record.detectors.blocked_loop import report_blocked_loop
from mcpsight.record.detectors.drift import History
from mcpsight.record.detectors.registry import AllDetectors
from mcpsight.record.protocol.calls import Caller, Raised
from mcpsight.record.protocol.framing import LineFramer
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin, Session
from mcpsight.settings import BY_TOOL_OPTIONS, Settings, ToolSettings

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": {"name": "agent", "version": "2"},
}


def tool(name, description="", **schema):
    return {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}


def text_result(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


class Events(list):
    def where(self, **fields):
        return Events(event for event in self if all(event.get(name) == value for name, value in fields.items()))

    def ends(self):
        return Events(event for event in self.where(event="call") if event["direction"] != "request")

    def outcomes(self):
        return [(event.get("tool_name"), event["outcome"]) for event in self.ends()]

    def findings(self, **fields):
        return self.where(event="anomaly", **fields)

    def alarms(self):
        return [finding for finding in self.findings() if finding["severity"] != "info"]

    def values(self, *names):
        return [event.get(names[0]) if len(names) == 1 else tuple(map(event.get, names)) for event in self]

    @property
    def only(self):
        assert len(self) == 1, self
        return self[0]


class Pending:
    def __init__(self, talk, request_id, answerer, call=None):
        self.talk, self.id, self.answerer, self.call = talk, request_id, answerer, call

    def waits_at(self, slow_at, slow_in=None):
        """As `instrument()` finds by sampling the stack."""
        self.call.slow_at, self.call.slow_in = slow_at, slow_in
        return self

    def blocks_loop(self, seconds, slow_at, slow_in=None):
        self.waits_at(slow_at, slow_in).talk.now += seconds
        report_blocked_loop(
            self.talk.server, self.call, self.talk.at, duration_ms=seconds * 1000, slow_at=slow_at, slow_in=slow_in
        )
        return self

    def raises(self, name, message, stack=("shop:lookup:12",)):
        """As `instrument()` sees an exception, whose text the SDK withholds from the client."""
        self.call.raised = Raised(name, message, stack[-1], list(stack))
        self.fails(f"Error executing tool {self.call.tool_name}")

    def result(self, result):
        self.talk.send(self.answerer, id=self.id, result=result)

    def returns(self, text="fine"):
        self.result(text_result(text))

    def fails(self, text="it broke"):
        self.result(text_result(text, isError=True))

    def error(self, code, message="refused"):
        self.talk.send(self.answerer, id=self.id, error={"code": code, "message": message})

    def cancel(self):
        self.talk.notify("client", "notifications/cancelled", requestId=self.id)

    def progress(self):
        self.talk.notify("server", "notifications/progress", progressToken=f"p{self.id}", progress=1)


class Talk:
    def __init__(
        self,
        known_tools=None,
        start=1_800_000_000,
        server="shop",
        session_id="s1",
        agent="agent-1",
        tap="wrap",
        transport="stdio",
        nonce="",
        **settings,
    ):
        self.start = start
        self.events = Events()
        self.now = 0.0
        self.caller = None
        self._ids = count(1)
        self._framers = {"client": LineFramer(), "server": LineFramer()}
        by_tool = {name: settings.pop(name) for name in BY_TOOL_OPTIONS & settings.keys()}
        chosen = Settings(Path("unused"), **{"defaults": ToolSettings(**by_tool)} | settings)
        self.server = RecordedServer(server, chosen, Privacy(chosen.capture, b"key"), self._keep)
        origin = Origin(session_id, tap, transport, agent, nonce)
        history = History(lambda: nullcontext({} if known_tools is None else known_tools))
        self.session = Session(self.server, origin, AllDetectors(self.server, origin, history, self.on_fault), self.at)

    def _keep(self, event):
        self.events.append(json.loads(to_line(event)))

    def on_fault(self, where, fault):
        raise fault

    @property
    def at(self):
        return Moment(self.start + self.now, self.now)

    def wait(self, seconds):
        self.now += seconds
        self.session.time_passed(self.at)

    def by(self, user=None, tenant=None, **more):
        """Who sends the requests from here on: the fields of a `Caller`."""
        self.caller = Caller(user, tenant, **more)
        return self

    def write(self, sender, data, exchange=None):
        call = None
        for frame in self._framers[sender].feed(data):
            call = self.session.receive(sender, frame, self.at, exchange, caller=self.caller)
        return call

    def send(self, sender, exchange=None, **message):
        return self.write(sender, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n", exchange)

    def notify(self, sender, method, **params):
        self.send(sender, method=method, params=params)

    def ask(self, method, params=None, *, sender="client", request_id=None):
        request_id = next(self._ids) if request_id is None else request_id
        call = self.send(sender, id=request_id, method=method, params=params or {})
        return Pending(self, request_id, "server" if sender == "client" else "client", call)

    def call(self, name, /, request_id=None, **arguments):
        request_id = next(self._ids) if request_id is None else request_id
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": f"p{request_id}"}}
        return self.ask("tools/call", params, request_id=request_id)

    def handshake(self, list_changed=True, protocol="2025-11-25", client="agent"):
        self.ask("initialize", {"protocolVersion": protocol, "clientInfo": {"name": client, "version": "1"}}).result(
            {
                "protocolVersion": protocol,
                "capabilities": {"tools": {"listChanged": list_changed}},
                "serverInfo": {"name": "its own name", "version": "3.1"},
            }
        )

    def lists(self, *tools):
        self.ask("tools/list").result({"tools": list(tools)})

    def leave(self, code=0):
        self.session.client_left()
        self.session.close(Exit(code), self.at)

    def die(self, code=1, stderr=""):
        self.session.close(Exit(code, stderr), self.at)
