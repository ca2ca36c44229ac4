"""A stdio server with no SDK, whose tools misbehave on request."""

import json
import os
import signal
import sys
import time

out = sys.stdout.buffer
INTRODUCTIONS = {
    "initialize": {"protocolVersion": "2025-11-25", "serverInfo": {"version": "7"}},
    "tools/list": {"tools": [{"name": "fail", "description": "long " * 50_000, "inputSchema": {"required": ["why"]}}]},
}


def answer(request, text="fine", **more):
    result = {"content": [{"type": "text", "text": text}], **more}
    out.write(json.dumps({"result": result, "jsonrpc": "2.0", "id": request["id"]}).encode() + b"\n")
    out.flush()


for line in sys.stdin.buffer:
    request = json.loads(line)
    if result := INTRODUCTIONS.get(request["method"]):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
        continue
    tool, arguments = request["params"]["name"], request["params"]["arguments"]
    if tool == "large":
        text = 'a "quoted" word ' * (arguments["size"] // 36)
        answer(request, text, isError=True, structuredContent={"copy": text})
    elif tool == "raise":
        raise LookupError(f"cannot use {arguments['who']} with {sys.argv[1:]}")
    elif tool == "fail":
        answer(request, "'why' is missing, so Lindqvist stays locked", isError=True)
    elif tool == "exit":
        os._exit(arguments["code"])
    elif tool == "sleep":
        time.sleep(arguments["seconds"])
        answer(request)
    elif tool == "trap":
        # A handler could miss a signal that came just before the next read. TERM waits its turn, however slow we are.
        signal.pthread_sigmask(signal.SIG_BLOCK, [arguments["signal"], signal.SIGTERM])
        answer(request)
        os._exit(40 + signal.sigwait([arguments["signal"]]))
    elif tool != "ignore":
        answer(request)
