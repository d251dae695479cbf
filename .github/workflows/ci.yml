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

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The script expects Debian with Rust. The tests make namespaces and mounts, and run as root too.
    container:
      image: rust:1-bookworm
      # A test's folders can't lie on the container's own overlay, so /var/tmp is a volume.
      options: --privileged --init --volume /var/tmp
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run
