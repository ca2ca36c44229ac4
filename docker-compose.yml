# `docker compose up -d` needs no other step. Settings: .env.example. Manual: docs/stack.md.
name: mcpsight

# Docker hands its proxy settings to every container, and a proxy cannot reach these names.
x-environment: &environment
  NO_PROXY: &no-proxy localhost,127.0.0.1,loki,prometheus,promtail,grafana,alert-sink,audit,evaluator,server,host.docker.internal,${NO_PROXY:-${no_proxy:-}}
  no_proxy: *no-proxy

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  # SELinux would bar the mounted files, and relabelling them would change the user's home.
  # Not no-new-privileges, and no `init: true`: under snap's Docker, no container starts with those.
  security_opt: ["label=disable"]
  logging:
    driver: json-file # The one that both Docker and Podman have.
    options: {max-size: 20m, max-file: "5"}
  environment: *environment

x-after-init: &after-init
  init:
    condition: service_completed_successfully

# `init` builds this image, and no registry is ever asked for it.
x-mcpsight: &mcpsight
  <<: *service
  image: localhost/mcpsight:${COMPOSE_PROJECT_NAME:-mcpsight}
  pull_policy: never
  depends_on: *after-init
  stop_signal: SIGINT # As process 1, Python would not hear SIGTERM.

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 2m

# Under snap's Docker, ~ is a folder of the snap's own.
x-host-logs: &host-logs ${MCPSIGHT_HOME:-${SNAP_REAL_HOME:-~}/.mcpsight}/logs:/var/log/mcpsight/host:ro

services:
  # Generates Grafana's secrets, makes the configs readable, and hands over the home folder if Docker has just
  # created it as root.
  init:
    <<: *mcpsight
    build:
      context: .
      dockerfile: server/Dockerfile
    pull_policy: build # Or after a `git pull`, the services would keep running the old code.
    depends_on: {}
    restart: "no"
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    command:
      [python, -m, mcpsight.stack, init, --home, /host-home, --owner-of, /checkout-file, --secrets, /secrets, --configs, /configs]
    environment:
      <<: *environment
      GRAFANA_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
    volumes:
      - ${MCPSIGHT_HOME:-${SNAP_REAL_HOME:-~}/.mcpsight}:/host-home
      - ./docker-compose.yml:/checkout-file:ro
      - ./grafana:/configs/grafana
      - ./loki:/configs/loki
      - ./prometheus:/configs/prometheus
      - secrets:/secrets
    healthcheck:
      disable: true

  server:
    <<: *mcpsight
    ports: ["127.0.0.1:${SERVER_PORT:-8000}:8000"]
    volumes: &server-volumes
      - server-home:/data
      - server-logs:/data/logs
    healthcheck:
      <<: *health
      test: [CMD, python, -m, mcpsight.stack.probe, "http://127.0.0.1:8000/healthz"]

  promtail:
    <<: *service
    image: docker.io/grafana/promtail:3.6.11
    cap_add: [DAC_OVERRIDE] # Recordings are readable by their owner only.
    command: [-config.file=/etc/promtail/config.yaml]
    volumes:
      - ./promtail/config.yaml:/etc/promtail/config.yaml:ro
      - *host-logs
      - server-logs:/var/log/mcpsight/server:ro
      - evaluator-logs:/var/log/mcpsight/evaluator:ro
      - audit:/var/log/mcpsight/audit:ro
      - positions:/var/lib/promtail
    depends_on:
      <<: *after-init
      loki: # Also stops Promtail first, while Loki can still take its last batch.
        condition: service_healthy
    healthcheck:
      <<: *health
      test: # The image has no HTTP client.
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/9080 && printf 'GET /ready HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP.* 200' <&3

  loki:
    <<: *service
    image: docker.io/grafana/loki:3.6.11
    command: [-config.file=/etc/loki/config.yaml, "-store.retention=${MCPSIGHT_RETENTION:-30d}"]
    stop_grace_period: 1m
    volumes:
      - ./loki/config.yaml:/etc/loki/config.yaml:ro
      - loki:/loki
    depends_on: *after-init
    healthcheck:
      <<: *health
      test: [CMD, /usr/bin/loki, -health, "-health.url=http://127.0.0.1:3100/ready"]

  prometheus:
    <<: *service
    image: docker.io/prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/config.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=${MCPSIGHT_RETENTION:-30d}
      - --web.enable-remote-write-receiver # For the roll-ups. Prometheus is not published.
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./prometheus/config.yaml:/etc/prometheus/config.yaml:ro
      - ./prometheus/targets:/etc/prometheus/targets:ro
      - prometheus:/prometheus
    depends_on: *after-init
    healthcheck:
      <<: *health
      test: [CMD, promtool, check, ready]

  grafana:
    <<: *service
    image: docker.io/grafana/grafana:13.3.1
    # The image's own script takes an unreadable secret for an empty one, and falls back to a public default.
    entrypoint:
      - sh
      - -c
      - grep -q . "$$GF_SECURITY_ADMIN_PASSWORD__FILE" && grep -q . "$$GF_SECURITY_SECRET_KEY__FILE" && exec /run.sh
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      <<: *environment
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/admin_password
      GF_SECURITY_SECRET_KEY__FILE: /secrets/secret_key
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:${GRAFANA_PORT:-3000}}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_AUTH_ANONYMOUS_ENABLED: "false"
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true" # It would download apps. The image has the two datasources.
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_UNIFIED_ALERTING_ALERTMANAGER_CONFIG_POLL_INTERVAL: 10s # Until then, the routing is not in force.
      # Grafana will not start on an empty URL, and its own files cannot hold a default.
      SLACK_WEBHOOK_URL: ${SLACK_WEBHOOK_URL:-http://alert-sink:8080}
      SLACK_CRITICAL_WEBHOOK_URL: ${SLACK_CRITICAL_WEBHOOK_URL:-${SLACK_WEBHOOK_URL:-http://alert-sink:8080}}
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/alerting:/etc/grafana/provisioning/alerting:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - secrets:/secrets:ro
      - grafana:/var/lib/grafana
    # Grafana does not wait for the rest to be healthy: it is what reports that they are not.
    depends_on: *after-init
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3000/api/health"]

  # Reads Loki, probes the shop, and decides which alerts hold. Grafana's rules ask Prometheus for its verdicts.
  evaluator:
    <<: *mcpsight
    command:
      - mcpsight
      - watch
      - --loki=http://loki:3100
      - --config=/etc/mcpsight/thresholds.toml
      - --probe=shop=http://server:8000/mcp
      - --listen=0.0.0.0:9082
    extra_hosts: ["host.docker.internal:host-gateway"]
    environment:
      <<: *environment
      PROBE_TOKEN: ${PROBE_TOKEN:-}
    volumes:
      - ./grafana:/etc/mcpsight:ro # The folder, since an editor replaces the file.
      - evaluator-home:/data
      - evaluator-logs:/data/logs
    healthcheck:
      <<: *health
      test: [CMD, python, -m, mcpsight.stack.probe, "http://127.0.0.1:9082/healthz"]

  # Stands in for Slack until SLACK_WEBHOOK_URL is set.
  alert-sink:
    <<: *mcpsight
    command: [python, -m, mcpsight.stack, alert-sink, --listen, "0.0.0.0:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, mcpsight.stack.probe, "http://127.0.0.1:8080/healthz"]

  # Mends what a killed Promtail has lost or doubled, and keeps the roll-ups behind Trends.
  audit:
    <<: *mcpsight
    user: root
    cap_add: [DAC_OVERRIDE]
    command: [python, -m, mcpsight.stack, audit, --listen, "0.0.0.0:9081"]
    volumes:
      - *host-logs
      - server-logs:/var/log/mcpsight/server:ro
      - evaluator-logs:/var/log/mcpsight/evaluator:ro
      - audit:/var/log/mcpsight/audit
    healthcheck:
      <<: *health
      test: [CMD, python, -m, mcpsight.stack.probe, "http://127.0.0.1:9081/metrics"]

  # docker compose --profile demo up -d
  demo:
    <<: *mcpsight
    profiles: [demo]
    restart: "no"
    network_mode: none
    command: [mcpsight, demo-traffic, --for, 15m]
    volumes: *server-volumes
    depends_on: [server] # Two containers that are created at once race to fill a new volume.
    healthcheck:
      disable: true

  # docker compose run --rm tools --help
  tools:
    <<: *mcpsight
    profiles: [tools]
    restart: "no"
    user: root
    cap_add: [DAC_OVERRIDE]
    working_dir: /checkout
    entrypoint: [python, -m, mcpsight.stack]
    command: [--help]
    environment:
      <<: *environment
      GRAFANA_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
    volumes:
      - ./grafana:/checkout/grafana:ro
      - *host-logs
      - server-logs:/var/log/mcpsight/server:ro
      - evaluator-logs:/var/log/mcpsight/evaluator:ro
      - secrets:/secrets:ro
    healthcheck:
      disable: true

volumes:
  server-home:
  server-logs:
  evaluator-home:
  evaluator-logs:
  audit:
  positions:
  loki:
  prometheus:
  grafana:
  secrets:
