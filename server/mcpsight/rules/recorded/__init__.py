"""Gives the evaluator its window and its baselines from the index, for `check` and the views. It decides nothing."""

from mcpsight.rules.recorded.episodes import episodes
from mcpsight.rules.recorded.moment import firing
from mcpsight.rules.recorded.uptime import outages

__all__ = ["episodes", "firing", "outages"]
