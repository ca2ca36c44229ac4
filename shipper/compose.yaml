# Ships this host's recordings to a central Loki, and nothing else. See docs/scaling.md.
name: mcpsight-shipper

# docker-compose.yml gives the reasons for these settings.
x-environment: &environment
  NO_PROXY: &no-proxy localhost,127.0.0.1,loki,promtail,${NO_PROXY:-${no_proxy:-}}
  no_proxy: *no-proxy
  MCPSIGHT_HOST: ${MCPSIGHT_HOST:?Set it in shipper/.env}

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["label=disable"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}
  environment: *environment

x-mcpsight: &mcpsight
  <<: *service
  user: root
  image: localhost/mcpsight:${COMPOSE_PROJECT_NAME:-mcpsight-shipper}
  pull_policy: never

x-host-logs: &host-logs ${MCPSIGHT_HOME:-${SNAP_REAL_HOME:-~}/.mcpsight}/logs:/var/log/mcpsight/host:ro

services:
  init:
    <<: *mcpsight
    build:
      context: ..
      dockerfile: server/Dockerfile
    pull_policy: build
    restart: "no"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    command: [python, -m, mcpsight.stack, init, --home, /host-home, --owner-of, /checkout-file]
    volumes:
      - ${MCPSIGHT_HOME:-${SNAP_REAL_HOME:-~}/.mcpsight}:/host-home
      - ./compose.yaml:/checkout-file:ro
    healthcheck:
      disable: true

  promtail:
    <<: *service
    image: docker.io/grafana/promtail:3.6.11
    cap_add: [DAC_OVERRIDE]
    command: [-config.file=/etc/promtail/config.yaml]
    volumes:
      - ../promtail/config.yaml:/etc/promtail/config.yaml:ro
      - *host-logs
      - audit:/var/log/mcpsight/audit:ro
      - positions:/var/lib/promtail
    depends_on:
      init:
        condition: service_completed_successfully
      loki:
        condition: service_started
    healthcheck:
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/9080 && printf 'GET /ready HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP.* 200' <&3
      interval: 10s

  # Shows that this host is alive, and mends what a killed Promtail has lost or doubled.
  audit:
    <<: *mcpsight
    cap_add: [DAC_OVERRIDE]
    command: [python, -m, mcpsight.stack, audit-host]
    volumes:
      - *host-logs
      - audit:/var/log/mcpsight/audit
    depends_on:
      init:
        condition: service_completed_successfully
      promtail: # Stops this first, so that its last heartbeat is still shipped.
        condition: service_started
    healthcheck:
      test: [CMD, sh, -c, "find /var/log/mcpsight/audit -type f -mmin -2 | grep -q ."]
      interval: 10s

  # Not a Loki, but under its name, so that every host runs the same promtail/config.yaml.
  loki:
    <<: *service
    image: docker.io/library/caddy:2.11.2-alpine
    cap_add: [DAC_OVERRIDE, NET_BIND_SERVICE]
    command:
      - sh
      - -c
      - >-
        CREDENTIALS=$$(printf %s "$$MCPSIGHT_HOST:$$MCPSIGHT_PASSWORD" | base64 | tr -d '\n')
        exec caddy run --config /etc/caddy/Caddyfile
    environment:
      <<: *environment
      MCPSIGHT_CENTRAL: ${MCPSIGHT_CENTRAL:?Set it in shipper/.env}
      MCPSIGHT_PASSWORD: ${MCPSIGHT_PASSWORD:?Set it in shipper/.env}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ./trusted:/etc/trusted:ro
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "3100"]
      interval: 10s

volumes:
  audit:
  positions:
