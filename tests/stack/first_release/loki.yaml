# One Loki on a local disk. loki/s3.yaml is the same for several instances.

auth_enabled: false # Loki is not published. Other hosts come in through central/.

analytics:
  reporting_enabled: false

server:
  http_listen_port: 3100
  grpc_listen_address: 127.0.0.1
  grpc_server_max_recv_msg_size: 104857600
  grpc_server_max_send_msg_size: 104857600
  http_server_write_timeout: 3m
  log_level: warn

common:
  path_prefix: /loki
  instance_addr: 127.0.0.1
  replication_factor: 1
  ring:
    kvstore:
      store: inmemory
  storage:
    filesystem:
      chunks_directory: /loki/chunks
      rules_directory: /loki/rules

schema_config:
  configs:
    - from: "2020-01-01"
      store: tsdb
      object_store: filesystem
      schema: v13
      index:
        prefix: index_
        period: 24h

ingester:
  query_store_max_look_back_period: -1 # Older files can be queried as soon as they arrive.
  max_chunk_age: 48h # Half of this is how late a line may be: all of a daily file, in any order.
  lifecycler:
    min_ready_duration: 0s

compactor:
  retention_enabled: true
  delete_request_store: filesystem

# A cached answer would hide lines that arrive late.
query_range:
  cache_results: false
  cache_index_stats_results: false
  cache_volume_results: false
  cache_series_results: false
  cache_label_results: false
  parallelise_shardable_queries: false

limits_config:
  retention_period: 30d # docker-compose.yml sets this from MCPSIGHT_RETENTION.
  reject_old_samples: false
  shard_streams:
    enabled: false # Shards would store a line twice when it is sent twice.
  ingestion_rate_mb: 32
  ingestion_burst_size_mb: 64
  per_stream_rate_limit: 32MB
  per_stream_rate_limit_burst: 64MB
  max_global_streams_per_user: 200000 # Each tool has about three streams in each daily file.
  max_query_series: 20000
  max_query_length: 0s
  query_timeout: 2m
  split_queries_by_interval: 24h
  split_instant_metric_queries_by_interval: 0s
  discover_service_name: []
  discover_log_levels: false
