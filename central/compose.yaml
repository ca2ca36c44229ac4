# Added to docker-compose.yml on the machine that takes in other hosts' recordings. See docs/scaling.md.
# Paths are relative to the repository's root.
services:
  gateway:
    image: docker.io/library/caddy:2.11.2-alpine
    restart: unless-stopped
    cap_drop: [ALL]
    # The key is readable by its owner only, and the image's binary will not start without the second.
    cap_add: [DAC_OVERRIDE, NET_BIND_SERVICE]
    # docker-compose.yml gives the reasons for these three.
    security_opt: ["label=disable"]
    logging:
      driver: json-file
      options: {max-size: 20m, max-file: "5"}
    environment: {NO_PROXY: "*", no_proxy: "*"}
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    ports: ["${CENTRAL_PORT:-3443}:3443"]
    volumes:
      - ./central/Caddyfile:/etc/caddy/Caddyfile:ro
      - ./central/private:/etc/gateway:ro
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "3443"]
      interval: 10s
