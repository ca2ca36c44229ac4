"""Each view asks its questions here, and a template of the same name shows the answers."""
