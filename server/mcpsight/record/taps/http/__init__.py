"""Records an HTTP server from in front of it.

On the event loop, `relay` forwards each request that `guard` lets in to the `target`, and hands the bytes to a
`tap.Copy`. On the tap's thread, an `exchange.Exchange` decompresses and frames them, and finds their session.
`unanswered` keeps the requests whose connection has ended, while their reply may still come on another.
"""
