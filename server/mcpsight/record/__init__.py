"""From traffic to events: the protocol core, the detectors, and the taps that feed them."""
