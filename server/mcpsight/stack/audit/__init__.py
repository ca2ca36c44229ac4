"""Keeps Loki equal to the recordings.

Every host compares its own files with the central Loki, and has Promtail ship again the lines that are missing. Lines
that count twice are copied once within Loki, and only then deleted. Nothing is remembered that a restart could lose.
"""
