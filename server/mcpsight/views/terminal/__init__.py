"""Shows answers in the terminal."""
