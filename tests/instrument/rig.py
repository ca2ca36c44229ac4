"""Runs servers/deployed.py, with bare clients that any version of either SDK understands."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from programs import ROOT, SERVERS, free_port, is_listening, until

SCRIPT = SERVERS / "deployed.py"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tester", "version": "1"}}
GOOD = {"Authorization": "Bearer good"}
_ids = count(1)
FOLDERS = [Path(sys.prefix), *sorted(ROOT.glob(".venv-*")), *map(Path, os.environ.get("SDK_ENVIRONMENTS", "").split())]


def environments_with(*sdks):
    return [
        pytest.param(folder / "bin" / "python", sdk, id=f"{folder.name}-{package.name.removesuffix('.dist-info')}")
        for folder in FOLDERS
        for sdk in sdks
        for package in folder.glob(f"lib/*/site-packages/{sdk}-*.dist-info")
        if sdk == "fastmcp" or folder == FOLDERS[0] or not any(package.parent.glob("fastmcp-*"))
    ]


class Client:
    def greet(self):
        self.ask("initialize", HELLO)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self.ask("tools/list", {})
        return self

    def request(self, method, params):
        return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}

    def ask(self, method, params):
        return self.send(self.request(method, params))

    def call(self, tool, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})["result"]["content"][0]["text"]


class StdioClient(Client):
    def __init__(self, process):
        self.process = process

    def write(self, message):
        os.write(self.process.stdin.fileno(), json.dumps(message).encode() + b"\n")

    def send(self, message):
        self.write(message)
        if "id" not in message:
            return None
        reply = json.loads(self.process.stdout.readline())
        assert reply["id"] == message["id"]
        return reply


class HttpClient(Client):
    """Each request has a connection of its own, so that any worker may get it."""

    def __init__(self, url, headers=GOOD):
        self.url, self.headers = url, {"Accept": "application/json, text/event-stream", **headers}

    def send(self, message):
        """The reply, or the status of a refusal."""
        response = requests.post(self.url, json=message, headers=self.headers, timeout=60)
        if session := response.headers.get("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        return (
            json.loads(re.search(r"\{.*\}", response.text)[0]) if response.status_code == 200 else response.status_code
        )


@contextmanager
def _running(command, words, **streams):
    environment = os.environ | {"DEPLOYED": words}
    with subprocess.Popen(list(map(str, command)), env=environment, cwd=SERVERS, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def over_stdio(words="", python=sys.executable, script=SCRIPT, **streams):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with _running([python, script], words, **streams) as process:
        yield process, StdioClient(process).greet()


@contextmanager
def over_http(words="", command=(sys.executable, SCRIPT, "{}"), **streams):
    port = free_port()
    with _running(
        [port if word == "{}" else str(word).replace(":{}", f":{port}") for word in command],
        words,
        stdin=subprocess.DEVNULL,
        **streams,
    ) as process:
        until(lambda: is_listening(port) or process.poll() is not None)
        yield process, f"http://127.0.0.1:{port}"


def after(setup, script=SCRIPT):
    """The HTTP server's command, with `setup` run first."""
    return sys.executable, "-c", f"{setup}\nimport runpy; runpy.run_path({str(script)!r}, run_name='__main__')", "{}"


def uvicorn(*flags, python=sys.executable):
    return python, "-m", "uvicorn", "--factory", "deployed:make_app", "--port", "{}", "--log-level", "critical", *flags


def scraped(url, metric, **labels):
    families = text_string_to_metric_families(requests.get(f"{url}/metrics", timeout=60).text)
    samples = [sample for family in families for sample in family.samples if sample.name == metric]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def line_that_raises():
    return next(number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1) if line.endswith("# raises"))
