name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Every check and test, on real programs
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # Tests of an upgrade run an earlier commit.
      - uses: mamba-org/setup-micromamba@v2
      - name: Take Loki and Promtail from the pinned images
        run: |
          mkdir -p .tools/bin
          for program in loki promtail; do
            image=$(docker compose config --format json | jq -r ".services.$program.image")
            docker cp "$(docker create "$image"):/usr/bin/$program" ".tools/bin/$program"
          done
      - name: Run .ci/run, which needs Debian and root
        run: |
          docker run --rm --init --shm-size 1g --volume "$PWD:/mcpsight" --workdir /mcpsight \
            --volume "$MAMBA_EXE:/usr/local/bin/micromamba:ro" python:3.11-bookworm \
            sh -c 'git config --global safe.directory /mcpsight && .ci/run'

  docker:
    name: The stack in Docker, with Grafana
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[dev]'
      - name: Close the checkout as umask 077 would
        run: chmod -R go-rwx .
      - name: Bring the stack up, break it and verify it
        run: |
          docker info > /dev/null  # Without an engine, the test would skip.
          python -m pytest tests/stack/test_docker.py

  # A test that needs a program which only .ci/run installs is skipped here, with the reason.
  platforms:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      PYTHONUTF8: "1" # The tests read their own files as UTF-8.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install into .venv
        run: |
          python -m venv .venv
          if [ "$RUNNER_OS" = Windows ]; then folder=Scripts; else folder=bin; fi
          ".venv/$folder/python" -m pip install --editable '.[dev]'
          echo "$GITHUB_WORKSPACE/.venv/$folder" >> "$GITHUB_PATH"
      - name: Checks
        run: |
          ruff check
          ruff format --check
          mypy --platform linux
      - name: Tests
        run: python -m pytest
