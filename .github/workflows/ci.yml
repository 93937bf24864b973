name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.run }} ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - run: bin/lint
          - run: bin/test
          - run: bin/test apiserver
            kubernetes: 1.30.3
    env:
      LINKERD_TEST_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      # test/node/released builds the released commit, so the checkout needs the whole history.
      - uses: actions/checkout@v4
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo modprobe br_netfilter
      # The node tier needs root, and git must let root read the checkout.
      - run: git config --global --add safe.directory '*'
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" ${{ matrix.run }}
      - if: always()
        run: sudo chown -R "$USER" "$(go env GOCACHE)" "$(go env GOPATH)" || true

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod, cache: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: bin/release "$GITHUB_REF_NAME" --output dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
