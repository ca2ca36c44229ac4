"""Reads MCP calls out of the clients' own transcripts and logs.

Each format's file turns lines into `happenings`. `feed` passes those to the same core as live traffic,
`new_events` drops what the home has `recorded` already, and `run` appends the rest.
"""
