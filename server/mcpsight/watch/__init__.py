"""Where events go besides the file."""
