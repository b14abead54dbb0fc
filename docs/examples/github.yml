# Save as .github/workflows/debug-info.yml. Set the repository variable DBGSTATS_GIT to dbgstats' git URL,
# and replace `make` and `build/app` with your own build and program.
name: Debug info
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  coverage:
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.sha }}/{path}#L{line}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install dbgstats
        env:
          DBGSTATS_GIT: ${{ vars.DBGSTATS_GIT }}
        run: cargo install --locked --git "$DBGSTATS_GIT" dbgstats
      - name: Measure the base
        run: |
          git worktree add "$RUNNER_TEMP/base" "$BASE"
          make -C "$RUNNER_TEMP/base"
          dbgstats snapshot "$RUNNER_TEMP/base/build/app" -o base.dbgstats
      - name: Compare
        run: |
          make
          dbgstats diff base.dbgstats build/app --max-drop 0.5 --source-url "$SOURCE_URL" -o comment.md -o report.html
      - name: Show the report
        if: ${{ !cancelled() && hashFiles('comment.md') != '' }}
        run: cat comment.md >> "$GITHUB_STEP_SUMMARY"
      # The token of a pull request from a fork cannot write.
      - name: Comment
        if: ${{ !cancelled() && hashFiles('comment.md') != '' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last || gh pr comment "$NUMBER" --body-file comment.md
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: debug-info
          path: report.html
