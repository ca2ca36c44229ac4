# Ships with Grafana Alloy in Promtail's place, from the same promtail/config.yaml. See docs/scaling.md.
# NOT RUN: this was written from Alloy's source. Run scripts/verify after the move.
services:
  promtail: # It keeps the name and the port, which Prometheus and the audit go by.
    image: docker.io/grafana/alloy:v1.18.1
    command:
      - run
      - --config.format=promtail
      - --storage.path=/var/lib/promtail/alloy # On the volume, or a new container would ship everything again.
      - --server.http.listen-addr=0.0.0.0:9080
      - --disable-reporting
      - /etc/promtail/config.yaml
    healthcheck:
      test: # The image has no HTTP client.
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/9080 && printf 'GET /-/ready HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP.* 200' <&3
