"""Copies traffic without changing or delaying it, and hands the copy to a `recorder.Recorder`."""
