# Builds the package once, runs a night's shards with it, and merges them. See docs/scheduling.md.
name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      mute:
        description: The id of a finding to mute
      reason:
        description: Why it is muted
      drop:
        description: A backend, op or workload that earlier nights tested and that is gone for good
      new_state:
        description: Start from an empty state if the last night's is gone
        type: boolean

permissions: {}

# Each night starts from the state that the one before it saved.
concurrency: nightly

defaults:
  run:
    shell: bash

env:
  SHARDS: 4
  SHARD_SECONDS: 3600
  STATE_KEY: kvassay-state-${{ github.run_id }}-${{ github.run_attempt }}
  # A night that had lost its state would forget the open findings, and could pass.
  NEEDS_STATE: ${{ github.run_number > 1 && !inputs.new_state }}

jobs:
  package:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    outputs:
      shards: ${{ steps.shards.outputs.list }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: scripts/package
      - uses: actions/upload-artifact@v7
        with:
          name: package
          path: dist/*.deb
          if-no-files-found: error
          overwrite: true
          retention-days: 14
      - name: List the shards
        id: shards
        run: echo "list=[$(seq --separator=, "$SHARDS")]" >>"$GITHUB_OUTPUT"

  shard:
    needs: package
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.package.outputs.shards) }}
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: package
      - name: Install the package
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y ./kvassay_*.deb
      - name: Restore the last night's state
        uses: actions/cache/restore@v5
        with:
          path: kvassay-state
          key: ${{ env.STATE_KEY }}
          restore-keys: kvassay-state-
          fail-on-cache-miss: ${{ env.NEEDS_STATE }}
      - name: Drop what can no longer be tested
        if: ${{ inputs.drop }}
        # A mistyped name must not cost the night.
        continue-on-error: true
        env:
          DROPPED: ${{ inputs.drop }}
        run: kvassay drop --state kvassay-state -- "$DROPPED"
      # A finding, status 1, is for the merge to judge. A shared runner's timings say nothing.
      - name: Run the shard
        run: |
          kvassay nightly --shard "$SHARD/$SHARDS" --time "$SHARD_SECONDS" --skip benchmarks \
            --label "$GITHUB_SHA" --state kvassay-state --out "shards/$SHARD" || (($? == 1))
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shards
          overwrite: true
          retention-days: 2

  merge:
    needs: [package, shard]
    # Also when a shard has failed or vanished, which the report then says.
    if: ${{ !cancelled() && needs.package.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: package
      - name: Install the package
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y ./kvassay_*.deb
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - name: Restore the last night's state
        uses: actions/cache/restore@v5
        with:
          path: kvassay-state
          key: ${{ env.STATE_KEY }}
          restore-keys: kvassay-state-
          fail-on-cache-miss: ${{ env.NEEDS_STATE }}
      - name: Mute a finding
        if: ${{ inputs.mute }}
        # A mistyped id must not cost the night.
        continue-on-error: true
        env:
          FINDING: ${{ inputs.mute }}
          REASON: ${{ inputs.reason }}
        run: kvassay mute --state kvassay-state --reason="$REASON" -- "$FINDING"
      - name: Drop what can no longer be tested
        if: ${{ inputs.drop }}
        # A mistyped name must not cost the night.
        continue-on-error: true
        env:
          DROPPED: ${{ inputs.drop }}
        run: kvassay drop --state kvassay-state -- "$DROPPED"
      - name: Merge the shards
        run: |
          mapfile -t folders < <(seq --format=shards/%g "$SHARDS")
          kvassay merge "${folders[@]}" --shards "$SHARDS" --state kvassay-state --out report
      - name: Save the state
        if: ${{ !cancelled() && hashFiles('report/summary.json') != '' }}
        uses: actions/cache/save@v5
        with:
          path: kvassay-state
          key: ${{ env.STATE_KEY }}
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('report/summary.md') != '' }}
        run: cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
      # With the state, for `kvassay promote`, and since GitHub may drop a cache.
      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: |
            report
            kvassay-state
          overwrite: true
          retention-days: 14
