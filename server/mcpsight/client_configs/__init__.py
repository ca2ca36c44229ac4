"""Routes the servers in MCP clients' config files through `wrap`, and back.

A file is never written out from parsed data. `jsonc` and `toml` find where `command` and `args` stand in its text,
and `editing` splices them. The server's own command moves into `args` exactly as it was spelled, so the way back
needs no record of the past and keeps whatever else has changed since.
"""
