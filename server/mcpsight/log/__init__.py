"""The home folder: appending to the recordings, following them, pruning them, and decoding a line."""
