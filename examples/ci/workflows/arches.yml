# Builds each GPU architecture in a job of its own, and then joins them. See README.md beside this.
name: GPU build

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  TARGET: cutlass-cu126
  CACHE: ${{ vars.SPECNIX_CACHE }}

jobs:
  specnix:
    runs-on: ubuntu-24.04
    steps:
      - name: Build specnix, once for all jobs
        env:
          SOURCE: ${{ vars.SPECNIX_GIT }}
          COMMIT: ${{ vars.SPECNIX_COMMIT }}
        run: cargo install --locked --git "$SOURCE" --rev "$COMMIT" --root "$RUNNER_TEMP" specnix
      - uses: actions/upload-artifact@v4
        with:
          name: specnix
          path: ${{ runner.temp }}/bin/specnix

  arch:
    needs: specnix
    runs-on: ubuntu-24.04
    strategy:
      # The other architectures are worth finishing: the next run takes them from the cache.
      fail-fast: false
      matrix:
        arch: ["80", "90a"]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/specnix
        with:
          debian: ${{ vars.DEBIAN_MIRROR }}
      - name: Build one architecture
        env:
          ARCH: ${{ matrix.arch }}
          SPECNIX_CACHE_KEY: ${{ secrets.SPECNIX_CACHE_KEY }}
          SPECNIX_CACHE_TOKEN: ${{ secrets.SPECNIX_CACHE_TOKEN }}
        run: specnix build "$TARGET" --arch "$ARCH" --cache "$CACHE" --push --results-only

  join:
    needs: arch
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/specnix
        with:
          debian: ${{ vars.DEBIAN_MIRROR }}
      - name: Build the library for all architectures
        env:
          SPECNIX_CACHE_KEY: ${{ secrets.SPECNIX_CACHE_KEY }}
          SPECNIX_CACHE_TOKEN: ${{ secrets.SPECNIX_CACHE_TOKEN }}
        run: specnix build "$TARGET" --cache "$CACHE" --push --results-only --json >report.json
      - name: Check that no device code was compiled
        run: jq -e '.device_compiles | .run + .whole == 0' report.json
