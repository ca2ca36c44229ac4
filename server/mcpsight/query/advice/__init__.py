"""What should I change in my tools? `failed_calls` counts what follows failures, and `ranking` gives the answer."""
