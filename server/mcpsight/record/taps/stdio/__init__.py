"""`mcpsight wrap`: one process forwards the bytes, and a second records them."""
