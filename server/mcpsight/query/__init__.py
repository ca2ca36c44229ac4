"""Questions over the recordings."""
