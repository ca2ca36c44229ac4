# Several Lokis on S3-compatible storage. Start each with -config.expand-env=true. See docs/scaling.md.

auth_enabled: false # Keep it on a private network. Other hosts come in through central/.

analytics:
  reporting_enabled: false

server:
  http_listen_port: 3100
  grpc_server_max_recv_msg_size: 104857600
  grpc_server_max_send_msg_size: 104857600
  http_server_write_timeout: 3m
  log_level: warn

memberlist:
  join_members: [${LOKI_MEMBERS}]
  abort_if_cluster_join_fails: false

common:
  path_prefix: /loki
  replication_factor: ${LOKI_REPLICAS:-1}
  compactor_grpc_address: ${LOKI_COMPACTOR}
  ring:
    kvstore:
      store: memberlist
  storage:
    s3:
      endpoint: ${S3_ENDPOINT}
      bucketnames: ${S3_BUCKET}
      region: ${S3_REGION:-us-east-1}
      access_key_id: ${S3_ACCESS_KEY_ID}
      secret_access_key: ${S3_SECRET_ACCESS_KEY}
      s3forcepathstyle: true
      insecure: ${S3_WITHOUT_TLS:-false}

schema_config:
  configs:
    - from: "2020-01-01"
      store: tsdb
      object_store: s3
      schema: v13
      index:
        prefix: index_
        period: 24h

ingester:
  max_chunk_age: 48h # Half of this is how late a line may be: all of a daily file, in any order.
  lifecycler:
    min_ready_duration: 0s

compactor:
  retention_enabled: true
  # The audit deletes doubled lines. They stop counting at once, but must have left memory before they are removed.
  delete_request_cancel_period: 72h
  delete_request_store: s3

# A cached answer would hide lines that arrive late.
query_range:
  cache_results: false
  cache_index_stats_results: false
  cache_volume_results: false
  cache_series_results: false
  cache_label_results: false
  parallelise_shardable_queries: false

limits_config:
  retention_period: ${MCPSIGHT_RETENTION:-30d}
  reject_old_samples: false
  shard_streams:
    enabled: false # Shards would store a line twice when it is sent twice.
  ingestion_rate_mb: 32
  ingestion_burst_size_mb: 64
  per_stream_rate_limit: 32MB
  per_stream_rate_limit_burst: 64MB
  max_global_streams_per_user: 200000 # Each tool has about three streams in each daily file.
  max_query_series: 100000 # The roll-ups ask for up to 188 for each tool.
  max_query_length: 0s
  query_timeout: 2m
  split_queries_by_interval: 24h
  split_instant_metric_queries_by_interval: 0s
  discover_service_name: []
  discover_log_levels: false
