name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  compatibility:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: newest
        with:
          python-version: "3.x"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/compat "${{ steps.newest.outputs.python-path }}"

  # These two have not been run yet.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/try-install "$PWD"
      - run: python -m pip install -e .
      # The samples against their committed baselines, with their levels read side by side.
      - run: pytest --npucov pyproject.toml
