"""`mcpsight wrap`: a forwarder between client and server, and a recorder in a process of its own.

A client waits for the forwarder to start, so its modules import next to nothing: not even `typing` or `subprocess`.
Only `recording`, `inbox` and `naming` run in the recorder.
"""
