"""Runs the real command-line clients in a scratch home, against a model on loopback that follows a script."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from programs import program

PROMPT = "Tidy my notes"


def sse(events):
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    )


def anthropic(request, turn, calls):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{turn}_{place}", "name": f"mcp__notes__{tool}", "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for place, (tool, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def openai(request, turn, calls):
    yield {"type": "response.created", "response": {"id": f"resp_{turn}"}}
    items = [
        {"type": "function_call", "call_id": f"call_{turn}_{place}", "namespace": "mcp__notes", "name": tool}
        | {"arguments": json.dumps(arguments)}
        for place, (tool, arguments) in enumerate(calls)
    ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}]
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.completed", "response": {"id": f"resp_{turn}", "usage": usage}}


def google(request, turn, calls):
    parts = [{"functionCall": {"name": f"mcp_notes_{tool}", "args": arguments}} for tool, arguments in calls]
    content = {"role": "model", "parts": parts or [{"text": "Done."}]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": {"totalTokenCount": 2}}


APIS = {"/v1/messages": anthropic, "/v1/responses": openai, ":streamGenerateContent": google}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for end, api in APIS.items() if self.path.partition("?")[0].endswith(end)), None)
        if api is None:
            self.send_error(404)
            return
        self.server.requests.append(request)
        calls = self.server.turns.pop(0) if request.get("tools") and self.server.turns else []
        body = sse(api(request, len(self.server.requests), calls)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model(turns):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.turns, server.requests = list(turns), []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def claude_code(user, url, server, allowed):
    write(user / ".claude.json", json.dumps({"mcpServers": {"notes": {"command": server[0], "args": server[1:]}}}))
    environment = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "x", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    environment |= {"MCP_CONNECTION_NONBLOCKING": "false", "MCP_TIMEOUT": "120000"}
    tools = ",".join(f"mcp__notes__{tool}" for tool in allowed)
    return [program("claude"), "-p", PROMPT, "--permission-mode", "default", "--allowedTools", tools], environment


def codex(user, url, server, allowed):
    approved = "".join(f'tools.{tool}.approval_mode = "approve"\n' for tool in allowed)
    config = f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.scripted = {{name = "scripted", base_url = "{url}/v1", wire_api = "responses"}}
[mcp_servers.notes]
command = {json.dumps(server[0])}
args = {json.dumps(server[1:])}
required = true
startup_timeout_sec = 120
{approved}"""
    write(user / ".codex/config.toml", config)
    return [program("codex"), "exec", "--skip-git-repo-check", PROMPT], {}


def gemini(user, url, server, allowed):
    settings = {
        "mcpServers": {"notes": {"command": server[0], "args": server[1:], "trust": True, "includeTools": allowed}},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    write(user / ".gemini/settings.json", json.dumps(settings))
    environment = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "x", "GEMINI_CLI_NO_RELAUNCH": "true"}
    return [program("gemini"), "-m", "gemini-2.5-flash", "-p", PROMPT], environment


CLIENTS = {"claude-code": claude_code, "codex": codex, "gemini": gemini}


def run_client(client, user, server, turns, allowed):
    """`turns` are the model's, each a list of (tool, arguments). The user allows only the tools in `allowed`."""
    (user / "project").mkdir(parents=True)
    with scripted_model(turns) as url:
        command, environment = CLIENTS[client](user, url, [str(word) for word in server], allowed)
        # Whatever else a client wants from the network goes to the scripted model, which refuses it.
        environment |= {"HOME": str(user), "PATH": os.environ["PATH"], "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        options = {"cwd": user / "project", "env": environment, "stdin": subprocess.DEVNULL, "timeout": 240}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
