"""Sends recorded calls to a server again: from the recordings, or from a case that was saved for CI."""
