# The reference server, and the stack's own small services. The context is the repository's root.
FROM docker.io/library/python:3.11.14-slim-bookworm

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY server/mcpsight server/mcpsight
COPY grafana grafana
COPY promtail promtail
RUN python -m pip install --no-cache-dir --disable-pip-version-check ".[notify]"

# A new volume takes the owner and mode of the folder that it covers.
RUN useradd --uid 10000 --no-create-home --home-dir /data mcpsight
RUN install -d -m 0700 -o 10000 /data /data/logs
USER 10000
WORKDIR /data
ENV MCPSIGHT_HOME=/data PYTHONUNBUFFERED=1

EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-m", "mcpsight.stack.probe", "http://127.0.0.1:8000/healthz"]
CMD ["mcpsight", "serve", "--http", "0.0.0.0:8000", "--allow-host", "server"]
