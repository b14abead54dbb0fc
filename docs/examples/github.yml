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
      SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.sha }}/{path}#L{line}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - name: Install dbgstats
        env:
          DBGSTATS_GIT: ${{ vars.DBGSTATS_GIT }}
        run: cargo install --locked --git "$DBGSTATS_GIT" dbgstats
      # What is checked out is a merge, whose first parent is the base.
      - name: Measure the base
        run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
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
        # Other workflows comment under the same name, so a marker finds ours.
        run: |
          marker='<!-- dbgstats -->'
          { echo "$marker"; cat comment.md; } > body.md
          ours=$(gh api --paginate "repos/{owner}/{repo}/issues/$NUMBER/comments" \
            --jq ".[] | select(.user.type == \"Bot\" and (.body | startswith(\"$marker\"))) | .id" | tail -1)
          if [ -n "$ours" ]; then
            gh api --silent --method PATCH "repos/{owner}/{repo}/issues/comments/$ours" --field body=@body.md
          else
            gh pr comment "$NUMBER" --body-file body.md
          fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: debug-info
          path: report.html
