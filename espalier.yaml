# How Espalier works on itself. A plan needs only its tasks.
# scripts/lint and scripts/test-real install programs outside the sandbox, so they are left to CI.
jobs: 2
defaults:
  smoke: cargo fmt --check && cargo clippy --locked --all-targets -- -D warnings && cargo test --locked --workspace
  protect: [.ci/**, .github/**, scripts/**, deny.toml, rustfmt.toml]
  # A workspace's first build compiles every dependency.
  timeout: 1h
