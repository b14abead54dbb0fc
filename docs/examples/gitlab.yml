# Add to .gitlab-ci.yml. Set the CI/CD variable DBGSTATS_GIT to dbgstats' git URL, and replace `make` and
# `build/app` with your own build and program.
debug-info:
  image: rust:latest
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - cargo install --locked --git "$DBGSTATS_GIT" dbgstats
    - base=$(mktemp -d)
    # A merged-results pipeline builds on the target branch's head, and only it sets the first variable.
    - git worktree add "$base" "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - make -C "$base"
    - make
    - >
      dbgstats diff "$base/build/app" build/app --max-drop 0.5 --max-lost 0 --max-undescribed 0
      -o comment.md -o report.html --source-url "$CI_PROJECT_URL/-/blob/$CI_COMMIT_SHA/{path}#L{line}"
  artifacts:
    when: always
    expose_as: Debug info
    paths: [report.html, comment.md]
