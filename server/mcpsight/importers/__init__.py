"""Reads MCP calls out of the clients' own transcripts and logs.

Each format's file turns lines into `happenings`. `feed` plays those to the same core as live traffic, `recorded`
drops what the home already holds, and `run` appends the rest.
"""
