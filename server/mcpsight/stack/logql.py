"""Until its importers have moved."""

from mcpsight.rules.logql import *  # noqa: F403
