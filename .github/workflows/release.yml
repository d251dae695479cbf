name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  dist:
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and the container's is root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: The tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package agent-jail | sed 's/.*[#@]//')"
      - run: cargo xtask dist --arch "$ARCH"
        env:
          ARCH: ${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: jail-${{ github.ref_name }}-${{ matrix.arch }}
          path: target/dist*/
          if-no-files-found: error
