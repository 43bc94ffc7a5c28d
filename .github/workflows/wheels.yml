name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  MANIFEST: crates/tensor-loader-python/Cargo.toml

jobs:
  # One abi3 wheel serves every CPython from 3.10 on.
  wheel:
    name: Wheel on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, manylinux: "2014" }
          - { os: ubuntu-24.04-arm, manylinux: "2_28" }
          - { os: macos-latest }
          - { os: macos-15-intel }
          - { os: windows-latest }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --strip --manifest-path ${{ env.MANIFEST }} --out dist
          manylinux: ${{ matrix.manylinux || 'off' }}
      - name: Use it with nothing else installed
        shell: bash
        run: |
          python -m pip install --no-index dist/*.whl
          tensor-loader convert fixtures/torch/mlp.pt "$RUNNER_TEMP/model.safetensors"
          python -m tensor_loader diff fixtures/torch/mlp.pt "$RUNNER_TEMP/model.safetensors"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  sdist:
    name: Source distribution
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --manifest-path ${{ env.MANIFEST }} --out dist
      - name: Build it as pip does
        run: |
          python -m pip install dist/*.tar.gz
          tensor-loader inspect fixtures/torch/mlp.pt
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
