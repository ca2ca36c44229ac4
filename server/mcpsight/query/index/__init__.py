"""The index: the recordings as Parquet, in the home's index/ folder. It is only a copy, and may be deleted at any time.

Lines are decoded and joined by the same code as in `watch`. DuckDB only stores the result.
"""
