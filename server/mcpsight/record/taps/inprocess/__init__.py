"""Records a Python server from inside. `hooks` attaches the rest.

`streams` copies what passes through the SDK's `Server.run`. mcp 2.x serves Streamable HTTP and in-memory clients
without it, so there `middleware` copies; and `mounted` does for a fastmcp server that a parent calls. `apps` sees what
happens in HTTP around the server, and `stopping` the end of its process.

All tell a `tap.Tap`, which makes `notes` of it. The `courier` carries them to a `desk`, as a rule in the `helper`
process, where `recording` feeds them to the core.
"""
