# Builds the wheel and the Debian package, tries the wheel, and adds both to a release that has been
# published. Started by hand, it leaves them as an artifact of the run. See docs/installing.md.
name: Release

on:
  release:
    types: [published]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: scripts/package --wheel
      - run: scripts/package
      - uses: actions/upload-artifact@v7
        with:
          name: packages
          path: dist
          if-no-files-found: error
          overwrite: true

  # With no checkout, on the oldest Ubuntu that we support, and with each of the wheel's sets of modules.
  try:
    needs: build
    runs-on: ubuntu-22.04
    timeout-minutes: 15
    strategy:
      matrix:
        python: ["3.10", "3.11", "3.x"]
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          name: packages
      - run: |
          python -m pip install ./kvassay-*.whl
          python -c 'import kvassay._bench_loop, kvassay._guard, kvassay._worker_loop'
          kvassay fuzz --time 20 --until-tested
          kvassay replay

  publish:
    needs: try
    if: ${{ github.event_name == 'release' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: packages
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          TAG: ${{ github.event.release.tag_name }}
        run: gh release upload --clobber -- "$TAG" ./kvassay-*.whl ./kvassay_*.deb
