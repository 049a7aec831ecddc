name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yml

  release:
    needs: checks
    # The binary needs a glibc as new as its builder's.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo package --workspace --locked
      - run: scripts/release
      # If the tag is not the version, no file has this name.
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes target/dist/"espalier-${GITHUB_REF_NAME#v}"-*
        env:
          GH_TOKEN: ${{ github.token }}
