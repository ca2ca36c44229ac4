# Written by scripts/generate. The limits are in grafana/thresholds.toml, which the evaluator reads.
apiVersion: 1
groups:
- name: mcpsight
  folder: MCP alerts
  interval: 10s
  rules:
  - uid: mcp-server-down
    title: Server is down
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-overview
      runbook_panel: '1'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="server_down"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-error-rate
    title: Tool is failing
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }} Now: {{ humanizePercentage .Value
        }}.{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '2'
      trace: '{{ index $labels "trace" }}'
      window: '{{ index $labels "window" }}'
      error_limit: '{{ index $labels "above" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="error_rate"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-latency-p95
    title: Tool is slow
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }} Now: {{ printf "%.0f" .Value }}
        ms.{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '3'
      trace: '{{ index $labels "trace" }}'
      window: '{{ index $labels "window" }}'
      p95_limit: '{{ index $labels "above" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="latency_p95"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-server-error-rate
    title: Calls are failing across tools
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '4'
      trace: '{{ index $labels "trace" }}'
      window: '{{ index $labels "window" }}'
      error_limit: '{{ index $labels "above" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="server_error_rate"}[90m]))
          > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-caller-errors
    title: Nearly every call is a mistake
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '5'
      trace: '{{ index $labels "trace" }}'
      window: '{{ index $labels "window" }}'
      error_limit: '{{ index $labels "above" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="caller_errors"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-budget-burn
    title: Error budget is burning
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '6'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="budget_burn"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-read-errors
    title: Resources or prompts are failing
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-requests
      runbook_panel: '7'
      trace: '{{ index $labels "trace" }}'
      window: '{{ index $labels "window" }}'
      error_limit: '{{ index $labels "above" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="read_errors"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-auth-rejected
    title: Requests are being turned away
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-requests
      runbook_panel: '8'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="auth_rejected"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-loop
    title: Agent is looping
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '9'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="loop"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-hang
    title: Call hung
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '10'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="hang"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-hung-request
    title: Handshake hung
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '11'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="hung_request"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-blocked-loop
    title: Event loop was blocked
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '12'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="blocked_loop"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-large-reply
    title: Reply is too large
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '13'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="large_reply"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-drift
    title: Tools changed mid-session
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '14'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="drift"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-violation
    title: Protocol was broken
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '15'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="violation"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-crash
    title: Server crashed
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '16'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="crash"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-finding-spread
    title: A finding is spreading
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '17'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="finding_spread"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-other-finding
    title: Something else was found
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '18'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="other_finding"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-critical-finding
    title: Something critical was found
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
      kind: event
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '19'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="critical_finding"}[90m])) >
          0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-host-silent
    title: Host has stopped shipping
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '20'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="host_silent"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-recorder-gap
    title: Recorder dropped events
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.summary }}{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '21'
      trace: '{{ index $labels "trace" }}'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="recorder_gap"}[90m])) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-pipeline-down
    title: Pipeline is down
    condition: C
    for: 120s
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}It has been failing for at least 2 minutes. New trouble
        may go untold, and firing alerts stay.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '23'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: label_replace(max by (job) (1 - up{job=~"promtail|loki|audit|evaluator"}) > 0, "part", "$1", "job",
          "(.*)") or on () label_replace(absent(time() - mcpsight_evaluator_judged_timestamp_seconds < 60), "part",
          "evaluator", "", "")
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-pipeline-stalled
    title: Shipping has stalled
    condition: C
    for: 120s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Promtail has lines to send, and has sent none for at least
        2 minutes. Call alerts are blind.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '24'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: (sum(increase(promtail_batch_retries_total[2m])) > 0 or max(clamp_min(promtail_file_bytes_total -
          promtail_read_bytes_total, 0)) > 65536) unless (sum(increase(promtail_sent_entries_total[2m])) > 0 or
          max(up{job="loki"}) == 0)
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-pipeline-discards
    title: Loki discarded lines
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Lines discarded in 10m: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '25'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: sum by (reason) (((loki_discarded_samples_total and on (instance) time() - process_start_time_seconds
          < 600) or (loki_discarded_samples_total - loki_discarded_samples_total offset 600s) or (loki_discarded_samples_total
          and on (instance) up offset 600s == 1)) and loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"})
          > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-pipeline-miscount
    title: Loki differs from the files
    condition: C
    for: 1200s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Lines {{ $labels.state }} in Loki: {{ printf "%.0f" .Value
        }}.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '26'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max by (host, state) (mcp_audit_lines{state=~"missing|extra"}) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-thresholds-invalid
    title: Thresholds cannot be read
    condition: C
    for: 60s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}grafana/thresholds.toml has a mistake, so its last change
        is not in force.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '27'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: max(1 - mcpsight_evaluator_config_ok) > 0
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: mcp-target-down
    title: Server cannot be scraped
    condition: C
    for: 60s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Its /metrics has not answered for at least 3 minutes.{{
        end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '28'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: 1 - max_over_time(up{job="mcp-servers"}[3m]) > 0 and up{job="mcp-servers"} offset 3m unless on (server)
          (max without (job, instance, rule) (last_over_time(mcpsight_alert{rule="server_down"}[90m])) > 0)
        instant: true
        range: false
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
- name: mcpsight-backstop
  folder: MCP alerts
  interval: 60s
  rules:
  - uid: mcp-most-calls-failing
    title: Most calls are failing
    condition: C
    for: 600s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ humanizePercentage .Value }} of its calls are failing
        for the server''s reasons. Over half have for ten minutes.{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '22'
      error_limit: '0.5'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: (sum by (server) (count_over_time({job="mcp_debug", direction="error", blame!="caller", history!="true"}
          [5m])) >= 3) / sum by (server) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [5m]))
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0.5
deleteRules:
- orgId: 1
  uid: mcp-server-silent
