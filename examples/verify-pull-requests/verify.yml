# Checks a pull request that Espalier opened against its receipts, and runs their gates again.
# Copy this to .github/workflows/, and set the repository variable ESPALIER_GIT to the URL of Espalier's repository.
name: Verify

# Never `pull_request_target`: a receipt's commands are the pull request's own code.
on: pull_request

permissions:
  contents: read

jobs:
  verify:
    if: startsWith(github.head_ref, 'espalier/')
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
      - name: Install Espalier
        env:
          ESPALIER_GIT: ${{ vars.ESPALIER_GIT }}
        run: cargo install --locked --git "$ESPALIER_GIT" espalier-cli
      # Install here whatever your gates need.
      - name: Verify each commit
        env:
          BASE: origin/${{ github.base_ref }}
        run: |
          git fetch origin 'refs/espalier/receipts/*:refs/espalier/receipts/*'
          commits=$(git rev-list --reverse --first-parent "$BASE..HEAD")
          # Work that answers feedback is judged whole, so its receipt is for the pull request as one change.
          whole=$(git log -1 --format=%B |
            git -c user.name=ci -c user.email=ci commit-tree -p "$(git merge-base "$BASE" HEAD)" 'HEAD^{tree}')
          if espalier verify "$whole" >/dev/null; then commits=$whole; fi
          for commit in $commits; do
            espalier verify "$commit" --rerun
          done
