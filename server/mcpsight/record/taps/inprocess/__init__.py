"""Records a Python server from inside. `hooks` attaches the rest.

`streams` copies what passes through the SDK's `Server.run`. mcp 2.x serves Streamable HTTP and in-memory clients
without it, so there `middleware` copies; and `mounted` does for a fastmcp server that a parent calls. `apps` sees an
HTTP app start and stop, and `arrivals` the requests that never reach the server.

All of these call a `tap.Tap` on the event loop. It queues jobs for a `recording.RecordingTap`, which feeds the core on
the worker's thread. On that thread too, `watchdog` checks the event loop and samples the stacks of slow calls.
"""
