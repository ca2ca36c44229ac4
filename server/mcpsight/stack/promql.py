"""Until its importers have moved."""

from mcpsight.rules.promql import *  # noqa: F403
