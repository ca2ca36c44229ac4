"""What should I change in my tools? `aftermath` counts what follows failures, and `ranking` gives the answer."""
