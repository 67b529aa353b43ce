name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", boundscheck: "0" }
          - { python: "3.12", boundscheck: "0" }
          - { python: "3.13", boundscheck: "1" }
          - { python: "3.14", boundscheck: "0" }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - run: bash .ci/run
        env:
          NUMBA_BOUNDSCHECK: ${{ matrix.boundscheck }}

  oldest:
    name: The oldest versions that pyproject.toml allows
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - run: pip install -e ".[test,dask,spark]" --constraint .ci/oldest.txt
      - run: pytest -n auto
      - run: pytest -m cluster

  other-systems:
    name: ${{ matrix.os }} (not yet run)
    runs-on: ${{ matrix.os }}
    continue-on-error: true
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install -e ".[test]"
      - run: pytest -n auto
        env:
          PYTHONUTF8: "1"
