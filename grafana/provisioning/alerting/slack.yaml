apiVersion: 1

contactPoints:
  - name: slack
    receivers:
      - uid: mcp-slack
        type: slack
        settings:
          url: $SLACK_WEBHOOK_URL
          title: &title '{{ template "mcp.title" . }}'
          text: &text '{{ template "mcp.text" . }}'
  - name: slack-critical
    receivers:
      - uid: mcp-slack-critical
        type: slack
        settings:
          url: $SLACK_CRITICAL_WEBHOOK_URL
          title: *title
          text: *text
  # A finding is over when it is told, so these two send no "Resolved".
  - name: slack-event
    receivers:
      - uid: mcp-slack-event
        type: slack
        disableResolveMessage: true
        settings:
          url: $SLACK_WEBHOOK_URL
          title: *title
          text: *text
  - name: slack-critical-event
    receivers:
      - uid: mcp-slack-critical-event
        type: slack
        disableResolveMessage: true
        settings:
          url: $SLACK_CRITICAL_WEBHOOK_URL
          title: *title
          text: *text

# One message for each server. Alerts about the pipeline have no server, and share one.
# A refused message is tried again, and a further alert joins its group, only at the next group_interval.
policies:
  - receiver: slack
    group_by: [server]
    group_wait: 30s
    group_interval: 30s
    repeat_interval: 12h
    routes:
      # Each finding has a message of its own, so that the next one does not repeat it.
      - receiver: slack-critical-event
        object_matchers:
          - [kind, "=", event]
          - [severity, "=", critical]
        group_by: [server, alertname, at]
        group_wait: 10s
        group_interval: 30s
        repeat_interval: 24h
      - receiver: slack-event
        object_matchers:
          - [kind, "=", event]
        group_by: [server, alertname, tool_name]
        group_wait: 30s
        group_interval: 30s
        repeat_interval: 24h
      - receiver: slack-critical
        object_matchers:
          - [severity, "=", critical]
        group_wait: 10s
        group_interval: 30s
        repeat_interval: 1h

# Grafana escapes nothing for Slack, so every value passes through mcp.plain or mcp.param.
# The text of a failed query (the Error annotation) is never shown. Dollars here are not expanded.
templates:
  - name: mcp
    template: |
      {{ define "mcp.plain" -}}
        {{ . | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" | reReplaceAll "[`\\pC]" "_" }}
      {{- end }}

      {{ define "mcp.param" }}{{ urlquery . | reReplaceAll "[+]" "%20" }}{{ end }}

      {{ define "mcp.title" -}}
        {{ with .Alerts.Firing }}{{ len . }} firing{{ else }}Resolved{{ end }}
        {{- with or .GroupLabels.server .CommonLabels.server }} on {{ template "mcp.plain" . }}
        {{- else }}{{ if (index .Alerts 0).Labels.server }} on several servers{{ else }} in mcpsight's pipeline{{ end }}{{ end }}
      {{- end }}

      {{ define "mcp.what" -}}
        {{ template "mcp.plain" (or .Labels.rulename .Labels.alertname) }}
        {{- with or .Labels.tool_name .Labels.method .Labels.part .Labels.reason .Labels.state .Labels.instance }}: `{{ template "mcp.plain" . }}`{{ end }}
        {{- with .Labels.anomaly }} ({{ template "mcp.plain" . }}){{ end }}
        {{- with .Labels.host }}{{ if ne . "local" }} on host {{ template "mcp.plain" . }}{{ end }}{{ end }}
      {{- end }}

      {{ define "mcp.view" -}}
        /d/{{ template "mcp.param" (or .Annotations.dashboard "mcp-overview") }}
        {{- /* From some minutes before a finding or an outage, which may have come late, or else an hour before the alert. */ -}}
        ?from={{ if .Labels.at }}{{ template "mcp.param" (reReplaceAll "...$" "000" .Labels.at) }}000{{ else }}{{ (.StartsAt.Add -3600000000000).UnixMilli }}{{ end }}
        {{- if eq .Status "resolved" }}&amp;to={{ .EndsAt.UnixMilli }}{{ else }}&amp;to=now{{ end }}
        {{- with .Labels.server }}&amp;var-server={{ template "mcp.param" . }}{{ end }}
        {{- with .Labels.tool_name }}&amp;var-tool={{ template "mcp.param" . }}{{ end }}
        {{- with .Labels.method }}&amp;var-method={{ template "mcp.param" . }}{{ end }}
        {{- with .Annotations.loki }}&amp;var-loki={{ template "mcp.param" . }}{{ end }}
        {{- with .Annotations.window }}&amp;var-window={{ template "mcp.param" . }}{{ end }}
        {{- with .Annotations.error_limit }}&amp;var-error_limit={{ template "mcp.param" . }}{{ end }}
        {{- with .Annotations.p95_limit }}&amp;var-p95_limit={{ template "mcp.param" . }}{{ end }}
      {{- end }}

      {{ define "mcp.text" -}}
      {{ $grafana := reReplaceAll "/$" "" .ExternalURL -}}
      {{ range $index, $alert := .Alerts.Firing }}{{ if lt $index 10 -}}
      *{{ template "mcp.what" . }}*
      {{ if eq .Labels.alertname "DatasourceError" }}Grafana cannot query Prometheus.
      {{- else }}{{ template "mcp.plain" .Annotations.summary }}{{ end }}
      <{{ $grafana }}{{ template "mcp.view" . }}|Dashboard>
      {{- with .Annotations.runbook_panel }} · <{{ $grafana }}/d/mcp-runbooks?viewPanel={{ template "mcp.param" . }}|Runbook>{{ end }}
      {{- with .Annotations.trace }}{{ if match "^https?://[^|\\s]+$" . }} · <{{ template "mcp.plain" . }}|Trace>{{ end }}{{ end }}
      {{ end }}{{ end -}}
      {{ range $index, $alert := .Alerts.Resolved }}{{ if lt $index 10 -}}
      Resolved: {{ template "mcp.what" . }} · <{{ $grafana }}{{ template "mcp.view" . }}|Dashboard>
      {{ end }}{{ end -}}
      {{ if or (gt (len .Alerts.Firing) 10) (gt (len .Alerts.Resolved) 10) -}}
      <{{ $grafana }}/alerting/list|All {{ len .Alerts }} alerts>
      {{ end -}}
      {{ end }}
