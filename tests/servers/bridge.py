"""Carries a stdio client's messages to an HTTP server: bridge.py URL."""

import json
import re
import sys

import requests

session = requests.Session()
session.headers["Accept"] = "application/json, text/event-stream"
for line in sys.stdin:
    response = session.post(sys.argv[1], json=json.loads(line), timeout=60)
    if session_id := response.headers.get("Mcp-Session-Id"):
        session.headers["Mcp-Session-Id"] = session_id
    if reply := re.search(r"\{.*\}", response.text):
        print(reply[0], flush=True)
