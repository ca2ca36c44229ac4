# Merge what you need into your Loki's config. A few servers' live events are exact on Loki's defaults.
# Structured metadata must be on. It is by default, with schema v13.

limits_config: # Or under `overrides:` in the runtime config, for one tenant.
  allow_structured_metadata: true
  # Default: 500. An alert has a series for each tool, and the Users dashboard one for each user. Past this, they fail.
  max_query_series: 20000
  # Default: 5000. Each tool has about four streams in each pod or daily file. Past this, shipping waits.
  max_global_streams_per_user: 200000
  # By default, a line that is sent twice can land in two shards, and then shows twice.
  shard_streams:
    enabled: false

  # The rest is for shipping files (promtail/files.yaml), which may be old, large, or added to by `mcpsight import`.
  # Default: lines over a week old are refused.
  reject_old_samples: false
  # Defaults: 4, 6, 3MB and 15MB. A batch that is refused in part is sent again whole, and counts twice.
  ingestion_rate_mb: 32
  ingestion_burst_size_mb: 64
  per_stream_rate_limit: 32MB
  per_stream_rate_limit_burst: 64MB

ingester:
  # Default: 2h. A line is refused if it is over half of this behind its file's newest, and an import can be a day behind.
  # This holds for all tenants, and keeps more in memory.
  max_chunk_age: 48h
