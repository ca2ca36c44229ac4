# Written from grafana/thresholds.toml by `python -m mcpsight.stack rules`. Do not edit.
apiVersion: 1
groups:
- folder: MCP alerts
  name: mcpsight
  interval: 30s
  rules:
  - uid: mcp-error-rate
    title: Tool is failing
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ humanizePercentage .Value }} of its latest calls failed
        for the server''s reasons. The limit is {{ $labels.limit }}.{{ with $values.cause }}{{ if gt .Value 0.0
        }}{{ with .Labels.cause }} Leading cause: {{ . }}.{{ end }}{{ end }}{{ end }}{{ with $values.usual }}{{
        if gt .Value 0.0 }} In the day before, {{ humanizePercentage .Value }} failed.{{ end }}{{ end }}{{ end }}{{
        end }}'
      dashboard: mcp-tool
      runbook_panel: '1'
      window: 5m
      error_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.above }}{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((((((sum by (server, tool_name) (count_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} [5m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) > 0.1) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10) and (((((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [330s])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [330s])) > 0.1) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [30s]))))) or (((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [450s])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [450s])) > 0.1) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [150s]))))) or (((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [10m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [10m])) > 0.1) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m]))))))))) unless (((((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m]))) / 1.2) ^ 0.5 - 1.25 <= (sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction="error", blame!="caller", history!="true"} [24h] offset 30m))
          / (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [24h] offset 30m)) + 20) * sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m]))) ^ 0.5) and (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} [5m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) < 0.9))))) or ((((((min_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [10m]) by (server, tool_name) <= max_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap
          time | __error__="" [10m]) by (server, tool_name) - 60000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [10m])) >= 5))) or (((min_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [40m]) by (server, tool_name) <= max_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap
          time | __error__="" [40m]) by (server, tool_name) - 60000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [40m])) >= 5))) or (((min_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [2h]) by (server, tool_name) <= max_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap
          time | __error__="" [2h]) by (server, tool_name) - 60000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [2h])) >= 5)))) >= ((max_over_time({job="mcp_debug",
          direction="response", history!="true"} | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap
          time | __error__="" [2h]) by (server, tool_name)) or (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [2h])) * 0))) > bool 0)), "limit", "10%", "", ""),
          "above", "0.1", "", "")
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
    - refId: cause_query
      datasourceUid: loki
      model:
        refId: cause_query
        expr: 'label_replace(label_replace((topk by (server, tool_name) (1, sum by (server, tool_name, cause) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} | json cause, error_type | __error__="" | label_format
          cause=`{{ if .cause }}{{ .cause }}{{ else if eq .error_type "invalid_arguments" "unknown_tool" }}bad_request{{
          else }}unknown{{ end }}` [5m]))) or on (server, tool_name) topk by (server, tool_name) (1, sum by (server,
          tool_name, cause) (count_over_time({job="mcp_debug", direction="error", blame!="caller", history!="true"}
          | json cause, error_type | __error__="" | label_format cause=`{{ if .cause }}{{ .cause }}{{ else if eq
          .error_type "invalid_arguments" "unknown_tool" }}bad_request{{ else }}unknown{{ end }}` [2h])))), "limit",
          "10%", "", ""), "above", "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: cause
      datasourceUid: __expr__
      model:
        refId: cause
        type: reduce
        expression: cause_query
        reducer: last
    - refId: usual_query
      datasourceUid: loki
      model:
        refId: usual_query
        expr: 'label_replace(label_replace(sum by (server, tool_name) (count_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} [24h] offset 30m)) / (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [24h] offset 30m)) + 0), "limit", "10%", "", ""), "above",
          "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: usual
      datasourceUid: __expr__
      model:
        refId: usual
        type: reduce
        expression: usual_query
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ humanizePercentage .Value }} of calls failed in 5m,
        by the callers'' mistakes.{{ with $values.cause }}{{ if gt .Value 0.0 }}{{ with .Labels.cause }} Leading
        cause: {{ . }}.{{ end }}{{ end }}{{ end }}{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '4'
      window: 5m
      error_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}0.9{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((((sum by (server, tool_name) (count_over_time({job="mcp_debug", direction="error",
          history!="true"} [5m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m])) >= 0.9) and (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m])) >= 10) and (((((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", history!="true"} [330s])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [330s])) >= 0.9) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [30s]))))) or (((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", history!="true"} [450s])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [450s])) >= 0.9) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [150s]))))) or (((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", history!="true"} [10m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [10m])) >= 0.9) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m]))))))))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m])) / sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) > 0.1)), "limit", "10%", "", ""), "above", "0.1",
          "", "")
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
    - refId: cause_query
      datasourceUid: loki
      model:
        refId: cause_query
        expr: 'label_replace(label_replace(topk by (server, tool_name) (1, sum by (server, tool_name, cause) (count_over_time({job="mcp_debug",
          direction="error", history!="true"} | json cause, error_type | __error__="" | label_format cause=`{{ if
          .cause }}{{ .cause }}{{ else if eq .error_type "invalid_arguments" "unknown_tool" }}bad_request{{ else
          }}unknown{{ end }}` [5m]))), "limit", "10%", "", ""), "above", "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: cause
      datasourceUid: __expr__
      model:
        refId: cause
        type: reduce
        expression: cause_query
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ humanizePercentage .Value }} of requests failed in
        5m. The limit is {{ $labels.limit }}.{{ with $values.cause }}{{ if gt .Value 0.0 }}{{ with .Labels.cause
        }} Leading cause: {{ . }}.{{ end }}{{ end }}{{ end }}{{ with $values.usual }}{{ if gt .Value 0.0 }} In the
        day before, {{ humanizePercentage .Value }} failed.{{ end }}{{ end }}{{ end }}{{ end }}'
      dashboard: mcp-requests
      runbook_panel: '5'
      window: 5m
      error_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.above }}{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((((((((sum by (server, method) (count_over_time({job="mcp_debug", event="rpc",
          blame="server", history!="true"} | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected"
          [5m])) / sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"} | json
          method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m])) > 0.1)
          and (sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", blame="server", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [10m]))
          / sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"} | json method,
          error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [10m])) > 0.1))) unless
          (((sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", blame="server", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m])))
          / 1.2) ^ 0.5 - 1.25 <= (sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", blame="server",
          history!="true"} | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected"
          [24h] offset 30m)) / (sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [24h] offset
          30m)) + 20) * sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m])))
          ^ 0.5))) or (sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", blame!="", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m]))
          / sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"} | json method,
          error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m])) >= 0.9))) and (sum
          by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"} | json method, error_type
          | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [5m])) >= 10)), "limit", "10%", "",
          ""), "above", "0.1", "", "")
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
    - refId: cause_query
      datasourceUid: loki
      model:
        refId: cause_query
        expr: 'label_replace(label_replace(topk by (server, method) (1, sum by (server, method, cause) (count_over_time({job="mcp_debug",
          event="rpc", blame!="", history!="true"} | json method, error_type | method=~"prompts/get|resources/read"
          | error_type!="auth_rejected" | json cause, error_type | __error__="" | label_format cause=`{{ if .cause
          }}{{ .cause }}{{ else if eq .error_type "invalid_arguments" "unknown_tool" }}bad_request{{ else }}unknown{{
          end }}` [5m]))), "limit", "10%", "", ""), "above", "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: cause
      datasourceUid: __expr__
      model:
        refId: cause
        type: reduce
        expression: cause_query
        reducer: last
    - refId: usual_query
      datasourceUid: loki
      model:
        refId: usual_query
        expr: 'label_replace(label_replace(sum by (server, method) (count_over_time({job="mcp_debug", event="rpc",
          blame="server", history!="true"} | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected"
          [24h] offset 30m)) / (sum by (server, method) (count_over_time({job="mcp_debug", event="rpc", history!="true"}
          | json method, error_type | method=~"prompts/get|resources/read" | error_type!="auth_rejected" [24h] offset
          30m)) + 0), "limit", "10%", "", ""), "above", "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: usual
      datasourceUid: __expr__
      model:
        refId: usual
        type: reduce
        expression: usual_query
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Requests answered with 401 or 403 in 5m: {{ printf "%.0f"
        .Value }}.{{ end }}{{ end }}'
      dashboard: mcp-requests
      runbook_panel: '6'
      window: 5m
      error_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}0.5{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((sum by (server) (count_over_time({job="mcp_debug", event="rpc", blame="server",
          history!="true"} | json error_type | error_type="auth_rejected" [5m])) >= 10) and (((((sum by (server)
          (count_over_time({job="mcp_debug", event="rpc", blame="server", history!="true"} | json error_type | error_type="auth_rejected"
          [5m])) / sum by (server) (count_over_time({job="mcp_debug", event=~"call|rpc", direction!="request", history!="true"}
          | json sender, source | sender!="server" | source!="replay" [5m])) > 0.5) and (sum by (server) (count_over_time({job="mcp_debug",
          event="rpc", blame="server", history!="true"} | json error_type | error_type="auth_rejected" [10m])) /
          sum by (server) (count_over_time({job="mcp_debug", event=~"call|rpc", direction!="request", history!="true"}
          | json sender, source | sender!="server" | source!="replay" [10m])) > 0.5))) or ((((((min_over_time({job="mcp_debug",
          event="rpc", blame="server", history!="true"} | json error_type | error_type="auth_rejected" | label_format
          time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [30s]) by (server)) and (sum
          by (server) (count_over_time({job="mcp_debug", event="rpc", blame="server", history!="true"} | json error_type
          | error_type="auth_rejected" [30s])) >= 10))) or (((min_over_time({job="mcp_debug", event="rpc", blame="server",
          history!="true"} | json error_type | error_type="auth_rejected" | label_format time=`{{ __timestamp__
          | unixEpochMillis }}` | unwrap time | __error__="" [5m]) by (server)) and (sum by (server) (count_over_time({job="mcp_debug",
          event="rpc", blame="server", history!="true"} | json error_type | error_type="auth_rejected" [5m])) >=
          10)))) >= ((max_over_time({job="mcp_debug", event=~"call|rpc", direction!="request", history!="true"}
          | json sender, source | sender!="server" | source!="replay" | json error_type | error_type!="auth_rejected"
          | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [5m]) by (server))
          or (sum by (server) (count_over_time({job="mcp_debug", event="rpc", blame="server", history!="true"} |
          json error_type | error_type="auth_rejected" [5m])) * 0))))))), "limit", "10%", "", ""), "above", "0.1",
          "", "")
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Loops in the past hour: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '7'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly="loop" [1h])))
          unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly="loop" [24h] offset
          1h))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Hung calls in the past hour: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '8'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((((count by (server, tool_name) (sum by (server, tool_name, span_id) (count_over_time({job="mcp_debug",
          event="anomaly", history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical"
          | anomaly=~"hung_call|hung_call_resolved" [1h])))) unless (max_over_time({job="mcp_debug", event="anomaly",
          history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly=~"hung_call|hung_call_resolved"
          | unwrap duration_ms | __error__="" [1h]) by (server, tool_name) <= ((max_over_time({job="mcp_debug",
          event="anomaly", history!="true"} | json anomaly, severity, outcome | __error__="" | anomaly="hung_call_resolved"
          | outcome="ok" | unwrap duration_ms | __error__="" [168h]) by (server, tool_name) * 2) and (sum by (server,
          tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity,
          outcome | __error__="" | anomaly="hung_call_resolved" | outcome="ok" [168h])) >= 3))))) unless (((count
          by (server, tool_name) (sum by (server, tool_name, span_id) (count_over_time({job="mcp_debug", event="anomaly",
          history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly=~"hung_call|hung_call_resolved"
          [24h] offset 1h)))) unless (max_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly,
          severity, outcome | __error__="" | severity!~"info|critical" | anomaly=~"hung_call|hung_call_resolved"
          | unwrap duration_ms | __error__="" [24h] offset 1h) by (server, tool_name) <= ((max_over_time({job="mcp_debug",
          event="anomaly", history!="true"} | json anomaly, severity, outcome | __error__="" | anomaly="hung_call_resolved"
          | outcome="ok" | unwrap duration_ms | __error__="" [168h]) by (server, tool_name) * 2) and (sum by (server,
          tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity,
          outcome | __error__="" | anomaly="hung_call_resolved" | outcome="ok" [168h])) >= 3))))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Large replies in the past hour: {{ printf "%.0f" .Value
        }}.{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '9'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly="large_reply" [1h])))
          unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly="large_reply" [24h]
          offset 1h))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Changes in the past hour: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '10'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((sum by (server) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly,
          severity, outcome | __error__="" | severity!~"info|critical" | anomaly="drift" [1h]))) unless (sum by
          (server) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity,
          outcome | __error__="" | severity!~"info|critical" | anomaly="drift" [24h] offset 1h))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Violations in the past hour: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '11'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((sum by (server) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly,
          severity, outcome | __error__="" | severity!~"info|critical" | anomaly="violation" [1h]))) unless (sum
          by (server) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity,
          outcome | __error__="" | severity!~"info|critical" | anomaly="violation" [24h] offset 1h))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Crashes: {{ printf "%.0f" .Value }}.{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '12'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: sum by (server, at) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly,
          severity, outcome | __error__="" | anomaly="crash" | severity="critical" | label_format at=`{{ mul (div
          (__timestamp__ | unixEpoch) 900) 900 }}` [6h]))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Agents with it in 5m: {{ printf "%.0f" .Value }}.{{ end
        }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '13'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((((count by (server, tool_name, anomaly) (sum by (server, tool_name, anomaly, agent) (count_over_time({job="mcp_debug",
          event="anomaly", history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical"
          | label_format agent=`{{ or .agent_id .session_id }}` [5m]))) >= 5) and (sum by (server, tool_name, anomaly)
          (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity, outcome
          | __error__="" | severity!~"info|critical" [24h] offset 5m))))) unless (((((count by (server, tool_name,
          anomaly) (sum by (server, tool_name, anomaly, agent) (count_over_time({job="mcp_debug", event="anomaly",
          history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | label_format
          agent=`{{ or .agent_id .session_id }}` [5m])))) / 1.2) ^ 0.5 - 1.25 <= (sum by (server, tool_name, anomaly)
          (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity, outcome
          | __error__="" | severity!~"info|critical" [1h] offset 5m)) * 0.083333333) ^ 0.5) or (((count by (server,
          tool_name, anomaly) (sum by (server, tool_name, anomaly, agent) (count_over_time({job="mcp_debug", event="anomaly",
          history!="true"} | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | label_format
          agent=`{{ or .agent_id .session_id }}` [5m])))) / 1.2) ^ 0.5 - 1.25 <= (sum by (server, tool_name, anomaly)
          (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly, severity, outcome
          | __error__="" | severity!~"info|critical" [24h] offset 5m)) * 0.003472222) ^ 0.5))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Findings in the past hour: {{ printf "%.0f" .Value }}.{{
        end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '14'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly!~"crash|drift|hung_call|hung_call_resolved|large_reply|loop|violation"
          [1h]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, outcome | __error__="" | severity!~"info|critical" | anomaly!~"crash|drift|hung_call|hung_call_resolved|large_reply|loop|violation"
          [24h] offset 1h))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Findings: {{ printf "%.0f" .Value }}.{{ end }}{{ end }}'
      dashboard: mcp-findings
      runbook_panel: '15'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: sum by (server, at) (count_over_time({job="mcp_debug", event="anomaly", history!="true"} | json anomaly,
          severity, outcome | __error__="" | anomaly!~"crash" | severity="critical" | label_format at=`{{ mul (div
          (__timestamp__ | unixEpoch) 900) 900 }}` [6h]))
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
            - 0
  - uid: mcp-server-silent
    title: Server has gone silent
    condition: C
    for: 1m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}It has sent no heartbeat for at least two minutes, and
        told of no stop.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '16'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((((max_over_time({job="mcp_debug", event="heartbeat", history!="true"} | json tap, phase | __error__=""
          | tap!="shipper" | phase="alive" | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap
          time | __error__="" [24h]) by (host, server, tap) > bool 0) unless (((sum by (host, server, tap) (count_over_time({job="mcp_debug",
          event="heartbeat", history!="true"} | json tap, phase | __error__="" | tap!="shipper" [70s]))) or (max_over_time({job="mcp_debug",
          event="heartbeat", history!="true"} | json tap, phase | __error__="" | tap!="shipper" | phase="stopped"
          | label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [24h]) by (host,
          server, tap) >= max_over_time({job="mcp_debug", event="heartbeat", history!="true"} | json tap, phase
          | __error__="" | tap!="shipper" | phase="alive" | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [24h]) by (host, server, tap)))))) unless on (host) (((max_over_time({job="mcp_debug",
          event="heartbeat", history!="true"} | json tap, phase | __error__="" | tap="shipper" | phase="alive" |
          label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [24h]) by (host)
          > bool 0) unless (((sum by (host) (count_over_time({job="mcp_debug", event="heartbeat", history!="true"}
          | json tap, phase | __error__="" | tap="shipper" [70s]))) or (max_over_time({job="mcp_debug", event="heartbeat",
          history!="true"} | json tap, phase | __error__="" | tap="shipper" | phase="stopped" | label_format time=`{{
          __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [24h]) by (host) >= max_over_time({job="mcp_debug",
          event="heartbeat", history!="true"} | json tap, phase | __error__="" | tap="shipper" | phase="alive" |
          label_format time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [24h]) by (host)))))))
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
            - 0
  - uid: mcp-host-silent
    title: Host has stopped shipping
    condition: C
    for: 1m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Nothing has come from it for at least two minutes. Alerts
        about its servers are blind.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '17'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: ((max_over_time({job="mcp_debug", event="heartbeat", history!="true", host!="local"} | json tap, phase
          | __error__="" | tap="shipper" | phase="alive" | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [24h]) by (host) > bool 0) unless (((sum by (host) (count_over_time({job="mcp_debug",
          event="heartbeat", history!="true", host!="local"} | json tap, phase | __error__="" | tap="shipper" [70s])))
          or (max_over_time({job="mcp_debug", event="heartbeat", history!="true", host!="local"} | json tap, phase
          | __error__="" | tap="shipper" | phase="stopped" | label_format time=`{{ __timestamp__ | unixEpochMillis
          }}` | unwrap time | __error__="" [24h]) by (host) >= max_over_time({job="mcp_debug", event="heartbeat",
          history!="true", host!="local"} | json tap, phase | __error__="" | tap="shipper" | phase="alive" | label_format
          time=`{{ __timestamp__ | unixEpochMillis }}` | unwrap time | __error__="" [24h]) by (host)))))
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Events dropped in 5m: {{ printf "%.0f" .Value }}.{{ end
        }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '18'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: sum by (server) (sum_over_time({job="mcp_debug", event="gap", history!="true"} | json dropped | __error__=""
          | unwrap dropped | __error__="" [5m]))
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
            - 0
  - uid: mcp-server-down
    title: Server is down
    condition: C
    for: 1m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Its /metrics has not answered for at least a minute.{{
        end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '19'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: 1 - up{job="mcp-servers"} > 0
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
    for: 2m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}It has been failing for at least 2 minutes. Other alerts
        may be blind.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '20'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: 'label_replace(max by (job) (1 - up{job=~"promtail|loki|audit"}) > 0, "part", "$1", "job", "(.*)")

          or label_replace(sum(increase(loki_request_duration_seconds_count{route="loki_api_v1_query", status_code=~"[45].."}[2m]))
          > 0 unless sum(increase(loki_request_duration_seconds_count{route="loki_api_v1_query", status_code=~"2.."}[2m]))
          > 0, "part", "loki queries", "job", "(.*)")'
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
    for: 2m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Promtail has lines to send, and has sent none for at least
        2 minutes. Call alerts are blind.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '21'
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
      runbook_panel: '22'
    data:
    - refId: A
      datasourceUid: prometheus
      model:
        refId: A
        expr: sum by (reason) ((loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"}
          and on (instance) (time() - process_start_time_seconds{job="loki"} < 600)) or (loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"}
          - loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"} offset 600s)
          or (loki_discarded_samples_total{reason!~"rate_limited|per_stream_rate_limit|stream_limit"} and on (instance)
          (up{job="loki"} offset 600s == 1))) > 0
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
    for: 20m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}Lines {{ $labels.state }} in Loki: {{ printf "%.0f" .Value
        }}.{{ end }}{{ end }}'
      dashboard: mcp-pipeline
      runbook_panel: '23'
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
- folder: MCP alerts
  name: mcpsight-seldom
  interval: 120s
  rules:
  - uid: mcp-latency-p95
    title: Tool is slow
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}p95 was {{ printf "%.0f" .Value }} ms over 5m{{ if gt
        .Value (parseDuration (print (reReplaceAll "[.].*" "" $labels.above) "s")) }}. The limit is {{ $labels.limit
        }}.{{ else }}, more than 4 times its usual.{{ end }}{{ with $values.usual }}{{ if gt .Value 0.0 }} In the
        day before, it was {{ printf "%.0f" .Value }} ms.{{ end }}{{ end }}{{ end }}{{ end }}'
      dashboard: mcp-tool
      runbook_panel: '2'
      window: 5m
      p95_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ if gt .Value (parseDuration (print (reReplaceAll
        "[.].*" "" $labels.above) "s")) }}{{ $labels.above }}{{ else }}1000{{ end }}{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((quantile_over_time(0.95, {job="mcp_debug", direction=~"response|error",
          history!="true"} | waited!="true" | duration_ms!="" | unwrap duration_ms | __error__="" [5m]) by (server,
          tool_name)) and (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} | waited!="true" | duration_ms!="" [5m])) >= 10) and (((((quantile_over_time(0.95, {job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap duration_ms
          | __error__="" [5m]) by (server, tool_name) > 5000) and (((((quantile_over_time(0.95, {job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap duration_ms
          | __error__="" [330s]) by (server, tool_name) > 5000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [30s]))))) or (((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap
          duration_ms | __error__="" [450s]) by (server, tool_name) > 5000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [150s]))))) or (((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap
          duration_ms | __error__="" [10m]) by (server, tool_name) > 5000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [5m])))))))) / 2) or
          (((((quantile_over_time(0.95, {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true"
          | duration_ms!="" | unwrap duration_ms | __error__="" [5m]) by (server, tool_name) > 1000) and (((((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap
          duration_ms | __error__="" [330s]) by (server, tool_name) > 1000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [30s]))))) or (((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap
          duration_ms | __error__="" [450s]) by (server, tool_name) > 1000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [150s]))))) or (((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" | unwrap
          duration_ms | __error__="" [10m]) by (server, tool_name) > 1000) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [5m]))))))))) and (sum
          by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          | waited!="true" | duration_ms!="" | duration_ms > 1000 [5m])) >= 3)) / 4)) > ((((quantile_over_time(0.95,
          {job="mcp_debug", direction=~"response|error", history!="true"} | waited!="true" | unwrap duration_ms
          | __error__="" [24h] offset 30m) by (server, tool_name)) and (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} | waited!="true" | duration_ms!="" [24h] offset 30m)) >=
          10))) or ((((quantile_over_time(0.95, {job="mcp_debug", direction=~"response|error", history!="true"}
          | waited!="true" | duration_ms!="" | unwrap duration_ms | __error__="" [5m]) by (server, tool_name) >
          5000) * 0) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", event="anomaly", history!="true"}
          | json anomaly, severity, rule, cause | __error__="" | anomaly="loop" | severity="info" | rule="same_call"
          | cause="" [1h])))))))), "limit", "5000 ms", "", ""), "above", "5000", "", "")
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
    - refId: usual_query
      datasourceUid: loki
      model:
        refId: usual_query
        expr: 'label_replace(label_replace(quantile_over_time(0.95, {job="mcp_debug", direction=~"response|error",
          history!="true"} | waited!="true" | unwrap duration_ms | __error__="" [24h] offset 30m) by (server, tool_name),
          "limit", "5000 ms", "", ""), "above", "5000", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: usual
      datasourceUid: __expr__
      model:
        refId: usual
        type: reduce
        expression: usual_query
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
      summary: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ humanizePercentage .Value }} of the calls to its less
        used tools failed in 5m. The limit is {{ $labels.limit }}.{{ with $values.cause }}{{ if gt .Value 0.0 }}{{
        with .Labels.cause }} Leading cause: {{ . }}.{{ end }}{{ end }}{{ end }}{{ with $values.usual }}{{ if gt
        .Value 0.0 }} In the day before, {{ humanizePercentage .Value }} failed.{{ end }}{{ end }}{{ end }}{{ end
        }}'
      dashboard: mcp-tool
      runbook_panel: '3'
      window: 5m
      error_limit: '{{ with $values.B }}{{ if gt .Value 0.0 }}{{ $labels.above }}{{ end }}{{ end }}'
    data:
    - refId: A
      datasourceUid: loki
      model:
        refId: A
        expr: label_replace(label_replace(((((((sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) / sum by (server) ((sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [5m]))) unless (sum by
          (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [5m]))
          >= 10)) > 0.1) and (sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m])) >= 10)) >= 10) and (((((sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [330s]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) / sum by (server) ((sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [330s]))) unless (sum
          by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [5m])) >= 10)) > 0.1) and (sum by (server) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [30s]))))) or (((sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [450s]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) / sum by (server) ((sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [450s]))) unless (sum
          by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [5m])) >= 10)) > 0.1) and (sum by (server) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [150s]))))) or (((sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [10m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) / sum by (server) ((sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [10m]))) unless (sum
          by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [5m])) >= 10)) > 0.1) and (sum by (server) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m]))))))))) unless (((((sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10))) / 1.2) ^ 0.5 - 1.25 <= (sum by (server)
          (count_over_time({job="mcp_debug", direction="error", blame!="caller", history!="true"} [24h] offset 30m))
          / (sum by (server) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [24h]
          offset 30m)) + 20) * sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error",
          history!="true"} [5m])) >= 10))) ^ 0.5) and (sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) / sum by (server) ((sum by (server, tool_name)
          (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [5m]))) unless (sum by
          (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"} [5m]))
          >= 10)) < 0.9))))) and (sum by (server) ((sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} [5m]))) unless (sum by (server, tool_name) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [5m])) >= 10)) >= 3) and (count by (server) ((sum by (server,
          tool_name) (count_over_time({job="mcp_debug", direction="error", blame!="caller", history!="true"} [5m])))
          unless (sum by (server, tool_name) (count_over_time({job="mcp_debug", direction=~"response|error", history!="true"}
          [5m])) >= 10)) >= 2)), "limit", "10%", "", ""), "above", "0.1", "", "")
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
    - refId: cause_query
      datasourceUid: loki
      model:
        refId: cause_query
        expr: 'label_replace(label_replace(topk by (server) (1, sum by (server, cause) (count_over_time({job="mcp_debug",
          direction="error", blame!="caller", history!="true"} | json cause, error_type | __error__="" | label_format
          cause=`{{ if .cause }}{{ .cause }}{{ else if eq .error_type "invalid_arguments" "unknown_tool" }}bad_request{{
          else }}unknown{{ end }}` [5m]))), "limit", "10%", "", ""), "above", "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: cause
      datasourceUid: __expr__
      model:
        refId: cause
        type: reduce
        expression: cause_query
        reducer: last
    - refId: usual_query
      datasourceUid: loki
      model:
        refId: usual_query
        expr: 'label_replace(label_replace(sum by (server) (count_over_time({job="mcp_debug", direction="error",
          blame!="caller", history!="true"} [24h] offset 30m)) / (sum by (server) (count_over_time({job="mcp_debug",
          direction=~"response|error", history!="true"} [24h] offset 30m)) + 0), "limit", "10%", "", ""), "above",
          "0.1", "", "")

          or label_replace(vector(0), "placeholder", "true", "", "")'
        queryType: instant
      relativeTimeRange:
        from: 300
        to: 0
    - refId: usual
      datasourceUid: __expr__
      model:
        refId: usual
        type: reduce
        expression: usual_query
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
