"""Records an HTTP server from in front of it.

On the event loop, `relay` forwards each request that `route` lets in over a connection from `upstream`, with `wire` to
parse it, and `copy` queues its bytes. `reachability` checks the target between requests.

On the worker's thread, `exchange` decompresses those bytes and finds their session. `held_requests` delays recording a
request until the server has accepted it, and `resumable` keeps one open while its reply may come on another connection.
"""
