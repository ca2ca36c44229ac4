"""Understands MCP, with no I/O and no clock: frames and a time go in, events come out.

`framing` cuts bytes into frames, `messages` decodes them, and a `session.Session` follows one
conversation. It pairs replies with requests (`pairing`), folds rounds and tasks into one call
(`operations`), has each ending judged (`failures`), and tells an `observer.Observer` what happened.
The detectors are such observers.
"""
