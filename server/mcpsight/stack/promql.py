"""The PromQL that alert rules and dashboards share."""

_REFUSED = "loki_discarded_samples_total"
# Promtail sends a line again after these, so it is not lost.
DISCARDED = _REFUSED + '{reason!~"rate_limited|per_stream_rate_limit|stream_limit"}'
UNREAD_BYTES = "clamp_min(promtail_file_bytes_total - promtail_read_bytes_total, 0)"
JUDGING = "time() - mcpsight_evaluator_judged_timestamp_seconds < 60"
"""Empty while the evaluator is dead, is stuck, or cannot read Loki."""
_HELD_FOR = "90m"  # Less than the two hours for which the evaluator offers an ended alert as 0.


def discarded_within(seconds: str) -> str:
    """By reason. increase() would miss the first loss, since Loki's counter is born already above zero."""
    ago = f"offset {seconds}s"
    since_restart = f"{_REFUSED} and on (instance) time() - process_start_time_seconds < {seconds}"
    grown = f"{_REFUSED} - {_REFUSED} {ago}"
    born = f"{_REFUSED} and on (instance) up {ago} == 1"
    return f"sum by (reason) ((({since_restart}) or ({grown}) or ({born})) and {DISCARDED})"


def firing(*matchers: str, keep_rule: bool = False) -> str:
    """The evaluator's alerts that hold. One that ends becomes 0, so looking back only outlasts a dead evaluator."""
    dropped = "job, instance" if keep_rule else "job, instance, rule"
    return f"max without ({dropped}) (last_over_time({verdicts(*matchers)}[{_HELD_FOR}])) > 0"


def verdicts(*matchers: str) -> str:
    return f"mcpsight_alert{{{', '.join(matchers)}}}"
