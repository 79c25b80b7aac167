# Copy this file to .github/workflows/ in your repository, and fill in the three places marked EDIT.
# It fuzzes your kernels for five minutes on each pull request, and for an hour each night.
# Run it once by hand, which starts the state that the nights keep.
name: Kernels

on:
  pull_request:
  schedule:
    - cron: "43 1 * * *"
  workflow_dispatch:
    inputs:
      mute:
        description: The id of a finding to mute
      reason:
        description: Why it is muted
      drop:
        description: Something that earlier nights tested and that is gone for good

permissions:
  contents: read

# Each night starts from the state that the one before it saved.
concurrency:
  group: kernels-${{ github.event.pull_request.number || 'night' }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  fuzz:
    # Kernels that run on a GPU need a runner that has one.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # EDIT: install what your kernels import. Install a released wheel of kvassay here too, or the
      # next step builds one from source on its first run.
      - run: python -m pip install numpy
      # EDIT: name the repository and the version of kvassay.
      - uses: OWNER/kvassay/deploy/github@VERSION
        with:
          # EDIT: name the file that registers your kernels.
          plugin: tests/kernels.py
          time: ${{ github.event_name == 'pull_request' && 300 || 3600 }}
          mute: ${{ inputs.mute }}
          reason: ${{ inputs.reason }}
          drop: ${{ inputs.drop }}
