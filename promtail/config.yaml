# Ships every recording to Loki, here and on further hosts (shipper/).
# Grafana Alloy can run this file as long as it needs no -config.expand-env, no WAL and no limits_config.

server:
  http_listen_port: 9080
  grpc_listen_address: 127.0.0.1
  grpc_listen_port: 0
  health_check_target: false # Ready even before the first recording exists.

positions:
  filename: /var/lib/promtail/positions.yaml
  sync_period: 1s # What was sent since the last sync is sent again after a kill.

clients:
  - url: http://loki:3100/loki/api/v1/push
    timeout: 1m # A batch that times out is sent again, though Loki may have kept it.
    backoff_config:
      max_period: 10s
      max_retries: 0 # For ever.

scrape_configs:
  - job_name: mcp_debug
    static_configs:
      - targets: [localhost]
        labels:
          job: mcp_debug
          __path__: /var/log/mcpsight/*/tools_*.jsonl
    pipeline_stages:
      - replace:
          expression: '^(\x{FEFF})'
          replace: ""
      - drop:
          expression: '^\s*$'
          drop_counter_reason: blank

      # A line that is not JSON is shipped with no `event` label, so no query about calls sees it.
      # The fallbacks after || also cover hand-written logs, which have no event or server.
      - json:
          expressions:
            timestamp: timestamp
            raw_event: event || (direction && 'call')
            raw_direction: (direction && is_error && 'error') || direction
            # A shipper's heartbeat is about its host, and must not list a server.
            raw_server: tap != 'shipper' && server || null
            server: tap != 'shipper' && 'unknown' || null
            history: history && 'true' || null
            # The events of 0.1 have no blame, and get it only here. A replayed call counts nowhere.
            raw_blame: >-
              (is_error || direction == 'error') && source != 'replay'
              && (blame || ((error_type == 'invalid_arguments' || error_type == 'unknown_tool') && 'caller') || 'server')
            raw_tool: tool_label || tool_name
            tool_name: (tool_name || direction) && '_other'
            call_ms: direction && duration_ms
            duration_ms: duration_ms
            waited: waited
            session_id: session_id
            request_id: request_id
            trace_id: trace_id
            span_id: span_id
            chain_id: chain_id
            agent_id: agent_id
      - timestamp:
          source: timestamp
          format: RFC3339Nano

      # One malformed label makes Loki refuse a whole batch, so only well-formed values get through.
      # A backtick would end the string in which the dashboards quote a server's name.
      - replace:
          source: raw_server
          expression: '([`\p{Cc}\x{FFFD}])'
          replace: _
      - regex:
          source: raw_server
          expression: '^(?P<server>.{1,128})'
      - regex:
          source: raw_tool
          expression: '^(?P<tool_name>[A-Za-z0-9_./-]{1,128})$'
      - regex:
          source: raw_event
          expression: '^(?P<event>[a-z_]{1,32})$'
      - regex:
          source: raw_direction
          expression: '^(?P<direction>request|response|error)$'
      - regex:
          source: raw_blame
          expression: '^(?P<blame>caller|server)$'
      - replace:
          source: request_id # The only id that a peer chooses freely.
          expression: '([\p{Cc}\x{FFFD}])'
          replace: _
      - template:
          source: host
          template: '{{ env "MCPSIGHT_HOST" | default "local" }}'

      # The histogram takes the labels of the moment. With `filename` it would start new series daily.
      - labeldrop: [job, filename]
      - labels:
          server:
          tool_name:
      - metrics:
          tool_duration_ms:
            type: Histogram
            description: Duration of ended tool calls, counted when they are shipped.
            prefix: mcp_
            source: call_ms
            max_idle_duration: 720h
            config:
              buckets: [10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000]

      # `host` and `filename` keep each file in streams of its own. Loki refuses a line that is far
      # behind the newest of its stream, as an older file's lines would be.
      - labels:
          job:
          host:
          filename:
          event:
          direction:
          blame:
          history:
      - structured_metadata:
          duration_ms:
          waited:
          session_id:
          request_id:
          trace_id:
          span_id:
          chain_id:
          agent_id:
