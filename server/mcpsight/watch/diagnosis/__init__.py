"""Asks a model about each finding above `info`."""
