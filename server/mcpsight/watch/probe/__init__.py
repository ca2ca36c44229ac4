"""Checks a server from outside, as a client would."""
