"""Moved to mcpsight.backends.loki."""

from mcpsight.backends.loki import DAY, HOUR, NANOSECONDS, Loki, Row, end_of

__all__ = ["DAY", "HOUR", "NANOSECONDS", "Loki", "Row", "end_of"]
