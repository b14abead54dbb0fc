# Save as .github/workflows/debug-info.yml. Replace OWNER/dbgstats with dbgstats' repository, and `make` and
# `build/app` with your own build and program.
name: Debug info
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  coverage:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      # What is checked out is a merge, whose first parent is the base.
      - run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
          make -C "$RUNNER_TEMP/base"
          make
      - id: dbgstats
        uses: OWNER/dbgstats@main
        with:
          old: ${{ runner.temp }}/base/build/app
          new: build/app
          options: --max-drop 0.5 --max-lost 0 --max-undescribed 0
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.dbgstats.outputs.reports }}
        with:
          name: debug-info
          path: ${{ steps.dbgstats.outputs.reports }}
