# Tests a pull request, and runs a short campaign on it. See docs/scheduling.md.
name: Pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: scripts/test

  campaign:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Never saved. With it, a finding that has been muted does not fail the pull request.
      - name: Restore the last night's state
        uses: actions/cache/restore@v5
        with:
          path: kvassay-state
          key: kvassay-state-none
          restore-keys: kvassay-state-
      # A shared runner's timings say nothing about the change.
      - name: Run the campaign
        run: scripts/run nightly --time 600 --skip benchmarks --state kvassay-state --out report
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('report/summary.md') != '' }}
        run: cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: report
          overwrite: true
