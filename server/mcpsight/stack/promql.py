"""The PromQL that alert rules and dashboards share."""

# Promtail sends a line again after these, so it is not lost.
DISCARDED = 'loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"}'
UNREAD_BYTES = "clamp_min(promtail_file_bytes_total - promtail_read_bytes_total, 0)"


def discarded_within(seconds: str) -> str:
    """By reason. increase() would miss the first loss, since Loki's counter is born already above zero."""
    ago = f"offset {seconds}s"
    since_restart = f'{DISCARDED} and on (instance) (time() - process_start_time_seconds{{job="loki"}} < {seconds})'
    grown = f"{DISCARDED} - {DISCARDED} {ago}"
    born = f'{DISCARDED} and on (instance) (up{{job="loki"}} {ago} == 1)'
    return f"sum by (reason) (({since_restart}) or ({grown}) or ({born}))"
