name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the session `package` installs from the clone
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.8
            3.12
            3.11
      - uses: mamba-org/setup-micromamba@v3
      # The tests hide CPU cores in a user namespace, which Ubuntu 24.04 forbids by default.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
