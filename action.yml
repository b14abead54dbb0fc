name: dbgstats
description: Compare the debug info of two builds, gate on the result, and report it on the pull request
inputs:
  old:
    description: The base's build or snapshot
    required: true
  new:
    description: The build or snapshot to judge
    required: true
  options:
    description: More options for `dbgstats diff`, such as gates. Quotes group words, and nothing is expanded
    default: ""
  source-url:
    description: Where places link to. Empty leaves it to dbgstats.toml
    default: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.sha }}/{path}#L{line}
  comment:
    description: "When to start a comment: always, on-failure or never"
    default: always
  name:
    description: Tells apart the comments of several jobs, as in a matrix
    default: ""
  working-directory:
    description: Where to run, and so where dbgstats.toml is read
    default: .
  token:
    description: The token that comments
    default: ${{ github.token }}
outputs:
  status:
    description: 0 if all gates passed, 1 if one failed, 2 if the builds could not be compared
    value: ${{ steps.compare.outputs.status }}
  reports:
    description: The folder that holds comment.md, report.html and report.json
    value: ${{ steps.compare.outputs.reports }}
runs:
  using: composite
  steps:
    # hashFiles() sees only the workspace, and the action's checkout lies outside it.
    - id: tool
      name: Identify the sources
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find Cargo.toml Cargo.lock src -type f -exec cksum {} + | LC_ALL=C sort | git hash-object --stdin)
        # A program linked against a newer C library does not start on an older image.
        echo "key=dbgstats-$RUNNER_OS-$RUNNER_ARCH-$(getconf GNU_LIBC_VERSION 2> /dev/null | tr -cd 0-9.)-$sources" >> "$GITHUB_OUTPUT"
        echo "root=$RUNNER_TEMP/dbgstats-$sources" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.tool.outputs.root }}
        key: ${{ steps.tool.outputs.key }}
    - id: build
      name: Build dbgstats
      shell: bash
      env:
        ROOT: ${{ steps.tool.outputs.root }}
      run: |
        if [ ! -x "$ROOT/bin/dbgstats" ]; then
          # The job's own compiler settings are for its program, not for this one.
          cd "$GITHUB_ACTION_PATH"
          unset RUSTUP_TOOLCHAIN RUSTC RUSTC_WRAPPER RUSTC_WORKSPACE_WRAPPER RUSTFLAGS CARGO_ENCODED_RUSTFLAGS
          unset CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS HOST_CC HOST_AR HOST_CFLAGS TARGET_CC TARGET_AR TARGET_CFLAGS
          unset "${!CC_@}" "${!AR_@}" "${!CFLAGS_@}" "${!CARGO_BUILD_@}" "${!CARGO_PROFILE_@}" "${!CARGO_TARGET_@}"
          cargo install --locked --path . --root "$ROOT" --target-dir "$RUNNER_TEMP/dbgstats-target"
          echo built=true >> "$GITHUB_OUTPUT"
        fi
        echo "$ROOT/bin" >> "$GITHUB_PATH"
    # actions/cache itself saves only after a job that passed.
    - if: steps.build.outputs.built == 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.tool.outputs.root }}
        key: ${{ steps.tool.outputs.key }}
    - id: compare
      name: Compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OLD: ${{ inputs.old }}
        NEW: ${{ inputs.new }}
        OPTIONS: ${{ inputs.options }}
        SOURCE_URL: ${{ inputs.source-url }}
        NAME: ${{ inputs.name }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/dbgstats-reports.XXXXXX")
        words=$(xargs printf '%s\n' <<< "$OPTIONS")
        options=(-o "$reports/comment.md" -o "$reports/report.html" -o "$reports/report.json")
        [ -z "$SOURCE_URL" ] || options+=(--source-url "$SOURCE_URL")
        while IFS= read -r word; do [ -z "$word" ] || options+=("$word"); done <<< "$words"
        status=0
        dbgstats diff "${options[@]}" -- "$OLD" "$NEW" || status=$?
        # Or else the comment of an earlier run would stand, and might say that all is well.
        [ "$status" -le 1 ] || echo '### dbgstats could not compare the builds; the log says why' > "$reports/comment.md"
        [ -z "$NAME" ] || printf '\n%s\n' "\`$(tr -d '\140\n' <<< "${NAME:0:64}")\`" >> "$reports/comment.md"
        cat "$reports/comment.md" >> "$GITHUB_STEP_SUMMARY"
        printf 'status=%s\nreports=%s\n' "$status" "$reports" >> "$GITHUB_OUTPUT"
    - name: Comment
      shell: bash
      env:
        WHEN: ${{ inputs.comment }}
        NAME: ${{ inputs.name }}
        GH_TOKEN: ${{ inputs.token }}
        STATUS: ${{ steps.compare.outputs.status }}
        REPORTS: ${{ steps.compare.outputs.reports }}
        NUMBER: ${{ github.event.pull_request.number }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
      run: |
        case $WHEN in
          never) exit 0 ;;
          always | on-failure) ;;
          *) echo '::error::comment has to be always, on-failure or never'; exit 2 ;;
        esac
        [ -n "$NUMBER" ] || exit 0
        if [ "$GITHUB_EVENT_NAME" = pull_request ] && [ "$HEAD_REPOSITORY" != "$GITHUB_REPOSITORY" ]; then
          echo 'A pull request from another repository cannot comment. The report is in the summary.'
          exit 0
        fi
        export GH_HOST=${GITHUB_SERVER_URL#*://} GH_ENTERPRISE_TOKEN=$GH_TOKEN
        # Other workflows comment under the same name, so a marker finds ours.
        export MARKER="<!-- dbgstats${NAME:+ $(cksum <<< "$NAME")} -->"
        body=$RUNNER_TEMP/dbgstats-comment.md
        { echo "$MARKER"; cat "$REPORTS/comment.md"; } > "$body"
        # Only a person's token has a user.
        LOGIN=$(gh api user --jq .login 2> /dev/null) || LOGIN=
        export LOGIN
        post() {
          local ours issues=repos/$GITHUB_REPOSITORY/issues
          ours=$(gh api --paginate "$issues/$NUMBER/comments" --jq '.[]
            | select(if env.LOGIN == "" then .user.type == "Bot" else .user.login == env.LOGIN end)
            | select(.body | startswith(env.MARKER)) | .id' | tail -1) || return
          if [ -n "$ours" ]; then
            gh api --silent --method PATCH "$issues/comments/$ours" --field "body=@$body"
          elif [ "$WHEN" = always ] || [ "$STATUS" != 0 ]; then
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$body"
          fi
        }
        post || echo '::warning::dbgstats could not comment. The job needs gh, and the permission pull-requests: write.'
    - name: Gate
      shell: bash
      env:
        STATUS: ${{ steps.compare.outputs.status }}
      run: exit "$STATUS"
