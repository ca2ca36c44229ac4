"""Records an HTTP server from in front of it.

On the event loop, `relay` forwards each request that `route` lets in over a connection from `upstream`, with `wire` to
frame it, and hands the bytes to a `copy.Copy`. On the worker's thread, an `exchange.Exchange` decompresses them and
finds their session. `unadmitted` keeps requests back until the server has let them in, and `unanswered` keeps those
whose connection has ended, while their reply may still come on another.
"""
