"""Feeds the evaluator from Loki."""
