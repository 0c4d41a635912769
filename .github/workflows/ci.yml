name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest of each. With no version, the tests use the sandbox's own, which is the newest.
        include:
          - { node: 20, kubernetes: '' }
          - { node: 26, kubernetes: '1.30' }
    steps:
      # The upgrade test builds earlier releases from the history.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v6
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

  macos:
    runs-on: macos-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: brew install micromamba
      - run: npm run demo
