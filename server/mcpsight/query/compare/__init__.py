"""Did the release make it worse? `sides` picks the calls, `samples` counts them, and `verdicts` judges."""
