"""Did the release make it worse?

`sides` picks the calls and `samples` counts them. `changes` finds what is much worse, `clusters` says how much of that
evidence is independent, and `verdicts` decides.
"""
