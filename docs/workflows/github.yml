# Copy to .github/workflows/jetson.yml. requirements.txt must install pytest-jetson.
name: jetson

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baselines, on a new branch
        type: boolean

permissions:
  contents: read

jobs:
  # No hardware: today's limits on every board's recordings, then the models in emulation and in NVIDIA's builder.
  replay:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -U pip && pip install -r requirements.txt 'tensorrt-rtx-cu13==1.7.*'
      - run: pytest suites/ --device=orin --jetson-mode=replay --jetson-report=replay.md
      - run: pytest suites/ --device=cpu --jetson-builder -m 'not jetson_hardware' --jetson-report=emulated.md
      - if: always()
        run: cat replay.md emulated.md >> "$GITHUB_STEP_SUMMARY" || true

  # Never for pull requests: their code would run on your boards. A pull request can edit this file, though,
  # so keep the repository private, or put the runners in a group that only this workflow on main may use.
  # Each board needs python3-venv, git-lfs, the groups video and render, and a NOPASSWD rule for jetson_clocks.
  # Its runner must be 2.327.1 or later, since these actions run on Node 24.
  nightly:
    if: github.event_name != 'pull_request'
    strategy:
      fail-fast: false
      matrix:
        module: [agx-orin-64gb, orin-nano-8gb] # give each runner its module as a label
    runs-on: [self-hosted, "${{ matrix.module }}"]
    timeout-minutes: 360
    env:
      RUN: runs/${{ matrix.module }}
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - run: python3 -m venv .venv && .venv/bin/pip install -U pip && .venv/bin/pip install -r requirements.txt
      - run: sudo -n jetson_clocks
      - run: >-
          .venv/bin/pytest suites/ --device=${{ matrix.module }}
          --jetson-mode=live --jetson-strict --jetson-heavy --jetson-out="$RUN"
          --jetson-report="$RUN/report.html" --junitxml="$RUN/junit.xml"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: run-${{ matrix.module }}
          path: runs/

  report:
    needs: nightly
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          pattern: run-*
          path: runs
          merge-multiple: true
      - run: pip install -U pip && pip install -r requirements.txt
      - run: pytest-jetson report runs/* --out fleet.html --out fleet.md && cat fleet.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        with:
          name: fleet
          path: fleet.html

  # A variant that fails its build or its accuracy is refused, and then nothing is pushed.
  accept:
    needs: nightly
    if: ${{ !cancelled() && inputs.accept }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          pattern: run-*
          path: runs
          merge-multiple: true
      - run: pip install -U pip && pip install -r requirements.txt
      - run: for run in runs/*; do pytest-jetson accept "$run"; done
      - run: |
          git add baselines
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" commit -m "Record baselines"
          git push origin "HEAD:refs/heads/baselines-$GITHUB_RUN_ID"
