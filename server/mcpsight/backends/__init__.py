"""Clients for Loki and the other HTTP services of the stack."""
