"""The local dashboard. Its address holds all of its state, so that every view has a URL."""
