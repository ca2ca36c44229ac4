"""What the events mean: calls, chains, tasks and findings. Every reader gets them from here. There is no I/O."""
