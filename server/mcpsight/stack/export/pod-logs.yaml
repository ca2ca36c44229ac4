scrape_configs:
  - job_name: mcp_debug
    static_configs:
      - targets: [localhost]
        labels:
          job: mcp_debug
          # NAMESPACE_POD_UID/CONTAINER/RESTARTS.log. To read one namespace only: /var/log/pods/NAMESPACE_*/*/*.log
          __path__: /var/log/pods/*/*/*.log
    pipeline_stages:
      # Docker's format becomes that of containerd and CRI-O, whose stage then joins the parts of a long line.
      - match:
          selector: '{job="mcp_debug"} |~ "^[{]"'
          stages:
            - json:
                expressions: {log: log, stream: stream, time: time}
            - template:
                source: as_cri
                template: '{{ .time }} {{ .stream }} {{ if hasSuffix "\n" .log }}F{{ else }}P{{ end }} {{ trimSuffix "\n" .log }}'
            - output:
                source: as_cri
      - cri:
          max_partial_lines: 10000 # One for each container that is in the middle of a line.
          max_partial_line_size: 131072 # Twice the longest event.
          max_partial_line_size_truncate: true
      - labeldrop: [stream]

      # Cheaply leaves out most of what pods print.
      - match:
          selector: '{job="mcp_debug"} != "\"timestamp\""'
          action: drop
          drop_counter_reason: not_an_event
      # An event may follow output that the server has not ended with a newline.
      - regex:
          expression: '(?P<event_alone>\{"event":"[a-z_]+","v":1,"timestamp":".*)'
      - output:
          source: event_alone
      - json:
          drop_malformed: true
          expressions:
            is_event: v == `1` && timestamp && event && server && 'yes' || 'no'
      - drop:
          source: is_event
          value: "no"
          drop_counter_reason: not_an_event

      # Over Loki's default rate for a stream, a batch is taken in part and then sent again whole, so counts twice.
      - limit:
          rate: 2500
          burst: 2500
