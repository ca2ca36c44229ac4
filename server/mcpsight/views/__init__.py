"""Shows the answers: in the terminal, in a browser, and to an agent."""
