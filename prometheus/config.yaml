# Live process metrics, the pipeline's health, the evaluator's verdicts and the audit's roll-ups.
# Every count of calls comes from Loki.

global:
  scrape_interval: 15s

storage:
  tsdb:
    out_of_order_time_window: 10y # A roll-up is written at the time of its calls, however old those are.

scrape_configs:
  - job_name: mcp-servers
    honor_labels: true # A server's own `server` label beats its target's.
    static_configs:
      - targets: ["server:8000"]
        labels:
          server: shop
    file_sd_configs:
      - files: [/etc/prometheus/targets/*.yaml]
        refresh_interval: 30s
    relabel_configs:
      # Alerts are grouped by server, so a target that names none goes by its address.
      - source_labels: [server, __address__]
        regex: ";(.+)"
        target_label: server

  - job_name: promtail
    static_configs:
      - targets: ["promtail:9080"]
    metric_relabel_configs:
      # Alloy (alloy/compose.yaml) has the same two counters under other names.
      - source_labels: [__name__]
        regex: loki_write_(sent_entries|batch_retries)_total
        target_label: __name__
        replacement: promtail_${1}_total

  - job_name: loki
    static_configs:
      - targets: ["loki:3100"]

  - job_name: audit
    static_configs:
      - targets: ["audit:9081"]

  - job_name: evaluator
    scrape_interval: 5s # So that an alert is prompt.
    static_configs:
      - targets: ["evaluator:9082"]
