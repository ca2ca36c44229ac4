"""Fuzz targets: python tests/fuzz.py TARGET [libFuzzer's options]. Each takes bytes, and raises on a fault."""

import json
import sys
import tempfile
from pathlib import Path

from conversation import Talk, text_result, tool
from mcpsight.client_configs import checks, display, plans
from mcpsight.client_configs.config import Config, ConfigSource
from mcpsight.client_configs.document import ConfigError
from mcpsight.client_configs.editing import Change
from mcpsight.client_configs.known import OTHER
from mcpsight.events import MAX_LINE_BYTES, to_line
from mcpsight.log.lines import read_line
from mcpsight.model.assembly import assemble
from mcpsight.model.chains import chains_of
from mcpsight.model.documents import chain_document
from mcpsight.privacy import MESSAGE_LIMIT, Context, Privacy
from mcpsight.record.metrics import Metrics
from mcpsight.record.protocol.skimmer import Skimmer


def framing(data):
    """NUL passes the word to the other side. Every call must end once, and the outline of JSON must be JSON."""
    talk = Talk(capture="full")
    for turn, chunk in enumerate(data.split(b"\0")):
        talk.write(("client", "server")[turn % 2], chunk)
        talk.wait(20)
        try:
            json.loads(chunk.decode())
        except (ValueError, RecursionError):
            continue
        json.loads(Skimmer().feed(chunk).outline())
    talk.die(stderr=data.decode(errors="replace"))
    starts = talk.events.where(direction="request")
    assert sorted(starts.values("span_id")) == sorted(talk.events.ends().values("span_id"))


def events(data):
    entries, metrics = list(filter(None, map(read_line, data.split(b"\n")))), Metrics()
    for _, event in entries:
        assert len(to_line(event)) <= MAX_LINE_BYTES
        metrics.count(event)
    for chain in chains_of(assemble(entries)):
        json.dumps(chain_document(chain))
    list(metrics.collect())


def masking(data):
    """A value that an error repeats, and a key, are gone whatever stands around them."""
    before, value, after = [*data.decode(errors="replace").split("\0", 2), "", ""][:3]
    key = "sk-" + "a1" * 12
    kept = Privacy("shape", b"key").message(f"{before} {value} {after} {key}", Context({"argument": value})) or ""
    assert key not in kept
    assert len(kept) <= 3 * MESSAGE_LIMIT
    if len(value) >= 8 and value.isalpha():
        assert value not in kept


def after(step, config):
    changes = [change for entry in config.entries if isinstance(change := step(config, entry), Change)]
    for change in changes:
        display.outline(change.words)
        list(checks.start_problems(change.entry))
    return Config(config.source, config.changed(changes))


def configs(content):
    for name in ("config.json", "config.toml"):
        try:
            config = Config(ConfigSource(OTHER, Path(name)), content)
        except ConfigError as error:
            if "cannot edit" in str(error):
                raise
            continue
        list(checks.file_problems(config))
        clean = after(plans.uninstall, config)
        if not any(entry.wrapping for entry in clean.entries):
            installed = after(plans.Install(["/bin/mcpsight"], "/recordings"), clean)
            assert after(plans.uninstall, installed).content == clean.content


def _conversation():
    schema = {"properties": {"n": {"type": "integer", "maximum": 3}}, "required": ["n"], "$defs": {"a": {"$ref": "#"}}}
    call = {"name": "a", "arguments": {"n": "x"}, "task": {}, "_meta": {"progressToken": 1}}
    messages = [
        {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "c"}}},
        {"id": 0, "result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}},
        {"id": 1, "method": "tools/list", "params": {}},
        {"id": 1, "result": {"tools": [tool("a", **schema)]}},
        {"id": 2, "method": "tools/call", "params": call},
        {"id": 2, "result": text_result("no x", isError=True)},
        {"id": 3, "method": "tools/call", "params": call},
        {"id": 3, "result": {"task": {"taskId": "t", "status": "working"}}},
        {"id": 4, "method": "tasks/get", "params": {"taskId": "t"}},
        {"id": 4, "error": {"code": -32602, "message": "gone"}},
    ]
    return b"\0".join(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n" for message in messages)


def _recording():
    talk = Talk()
    for _ in range(3):
        talk.call("a", n=1).fails()
    return "".join(json.dumps(event) + "\n" for event in talk.events[-3:]).encode()


SEEDS = {
    framing: [_conversation()],
    events: [_recording()],
    masking: [b"No row for\0Margarethe\0at https://u:p@h/x?key=1, password=x, a@b.org, Bearer abcdefg 1234567"],
    configs: [file.read_bytes() for file in Path(__file__).parent.glob("client_configs/configs/*")],
}

if __name__ == "__main__":
    import atheris

    (target,) = [each for each in SEEDS if each.__name__ == sys.argv[1]]
    for name, module in list(sys.modules.items()):
        for member in vars(module).values() if name.startswith("mcpsight") else ():
            for function in vars(member).values() if isinstance(member, type) else [member]:
                if hasattr(function, "__code__") and function.__module__ == name:
                    atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={tempfile.gettempdir()}/", *sys.argv[2:]], target)
        atheris.Fuzz()
