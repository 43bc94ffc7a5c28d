name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_TERM_COLOR: always

jobs:
  checks:
    name: Checks and tests on Linux
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # Compatibility is checked against the released commit.
          fetch-depth: 0
      # Pinned, so that a new release's lints do not fail an unrelated change.
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
          components: clippy, rustfmt
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes valgrind
      - run: .ci/run

  tests:
    name: Tests on ${{ matrix.os }} with Rust ${{ matrix.rust }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, rust: stable }
          - { os: ubuntu-24.04-arm, rust: stable }
          - { os: windows-latest, rust: stable }
          - { os: ubuntu-latest, rust: "1.89", flags: --exclude tensor-loader-burn --exclude tensor-loader-candle }
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ matrix.rust }}
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --workspace --locked --features tensor-loader/ndarray ${{ matrix.flags }}

  rust-versions:
    name: Each crate with its oldest Rust
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/rust-versions
