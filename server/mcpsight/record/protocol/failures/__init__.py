"""Judges how a call ended: whether it failed, why, and whose fault that is. docs/findings.md describes the rules."""
