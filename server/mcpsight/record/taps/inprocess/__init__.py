"""Records a Python server from inside.

`streams` copies what passes through the SDK's `Server.run`. mcp 2.x serves Streamable HTTP and in-memory
clients without it, so there `middleware` copies. Both hand their copies to a `tap.Tap`.
"""
