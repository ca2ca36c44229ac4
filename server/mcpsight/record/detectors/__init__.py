"""Notices trouble in a session. One small detector for each kind; docs/findings.md describes them."""
