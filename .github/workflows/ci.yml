name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { node: 20, kubernetes: '1.34' }
          - { node: latest, kubernetes: '1.30' }
    steps:
      # The upgrade test builds earlier releases from the history.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # The tests install the control plane, kubectl, Helm and the rest with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        env:
          TRUEUP_KUBERNETES: ${{ matrix.kubernetes }}
          # Without this, a release that is missing from the history would only skip its tests.
          TRUEUP_NEEDS_HISTORY: 'true'
