//! The GitHub action and the example jobs. Their shell steps run as written, with stand-ins for `gh` and `cargo`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::gates::builds;
use crate::support::{Folder, repository, succeed};

/// Keeps a pull request's comments in `comments.json`, and like GitHub has no user for a workflow's token.
const GH: &str = r#"#!/bin/bash
set -eu
comments=$RUNNER_TEMP/comments.json method=GET
[ "$1" = api ] && [ "$GH_TOKEN" = token ] && [ ! -e "$RUNNER_TEMP/read-only" ] || exit 1
while shift && [ $# -gt 0 ]; do
  case $1 in
    --method) shift; method=$1 ;;
    --jq) shift; filter=$1 ;;
    --field) shift; body=${1#body=@} ;;
    --silent | --paginate) ;;
    *) path=$1 ;;
  esac
done
case "$method $path" in
  'GET repos/team/app/issues/7/comments') exec jq -r "$filter" "$comments" ;;
  'POST repos/team/app/issues/7/comments') edit='. + [{id: length, user: {type: "Bot"}, body: $body}]' ;;
  'PATCH repos/team/app/issues/comments/'*) edit=".[${path##*/}].body = \$body" ;;
  *) echo '{"message": "Resource not accessible by integration"}'; exit 1 ;;
esac
jq --rawfile body "$body" "$edit" "$comments" > "$comments.new" && mv "$comments.new" "$comments"
"#;

/// Installs the program under test in place of building it again.
const CARGO: &str = r#"#!/bin/bash
set -eu
[ "${*:1:5}" = 'install --locked --path . --root' ] && [ -f Cargo.lock ] && [ -z "${RUSTFLAGS-}" ]
[ -z "${CC-}${CFLAGS-}${CFLAGS_x86_64_unknown_linux_gnu-}${RUSTUP_TOOLCHAIN-}" ]
mkdir -p "$6/bin" && ln -s "$PROGRAM" "$6/bin/dbgstats" && echo built >> "$RUNNER_TEMP/builds"
"#;

fn yaml(path: &str) -> Value {
    serde_json::from_str(&succeed(Command::new("yq").arg(".").arg(repository().join(path)))).unwrap()
}

/// A job of pull request 7 in `team/app`, whose workspace has the builds `old` and `new`.
struct Job {
    folder: Folder,
    /// What each `${{ NAME }}` stands for.
    context: BTreeMap<String, String>,
}

impl Job {
    fn new() -> Self {
        let folder = builds();
        folder.write("bin/gh", GH);
        folder.write("bin/cargo", CARGO);
        let others = json!([
            {"id": 0, "user": {"type": "Bot"}, "body": "Another workflow"},
            {"id": 1, "user": {"type": "User"}, "body": "<!-- dbgstats --> quoted by a person"},
        ]);
        folder.write("temp/comments.json", others.to_string());
        folder.sh("chmod +x bin/*");
        let context = [
            ("github.server_url", "https://github.example"),
            ("github.repository", "team/app"),
            ("github.sha", "abc"),
            ("github.token", "token"),
            ("github.event.pull_request.number", "7"),
            ("github.event.pull_request.head.repo.full_name", "team/app"),
        ];
        Self { folder, context: context.map(|(name, value)| (name.into(), value.into())).into() }
    }

    fn expand(&self, text: &Value) -> String {
        let mut parts = text.as_str().unwrap_or_default().split("${{ ");
        let start = parts.next().unwrap().to_owned();
        let parts = parts.map(|part| part.split_once(" }}").unwrap());
        parts.fold(start, |text, (name, rest)| text + &self.context[name] + rest)
    }

    /// Runs the action's shell steps up to the first that fails, and returns its exit status.
    fn run(&mut self, inputs: &[(&str, &str)]) -> i32 {
        let action = yaml("action.yml");
        for (name, input) in action["inputs"].as_object().unwrap() {
            let given = [("old", "old"), ("new", "new")].iter().chain(inputs).rfind(|given| given.0 == name);
            let value = given.map_or_else(|| self.expand(&input["default"]), |given| given.1.to_owned());
            self.context.insert(format!("inputs.{name}"), value);
        }
        self.folder.write("temp/summary", "");
        self.folder.write("temp/path", "");
        for step in action["runs"]["steps"].as_array().unwrap().iter().filter(|step| step["run"].is_string()) {
            let code = self.run_step(step);
            if code != 0 {
                return code;
            }
        }
        0
    }

    fn run_step(&mut self, step: &Value) -> i32 {
        let (folder, script) = (&self.folder, step["run"].as_str().unwrap());
        assert!(!script.contains("${{") && step["if"].is_null(), "an input would become shell code");
        folder.write("temp/output", "");
        let path = folder.read("temp/path").replace('\n', ":");
        let mut bash = Command::new("bash");
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script])
            .current_dir(folder.path(&self.expand(&step["working-directory"])))
            .env("PATH", format!("{path}{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap()))
            .envs([("GITHUB_OUTPUT", "temp/output"), ("GITHUB_PATH", "temp/path")].map(|it| (it.0, folder.path(it.1))))
            .envs(
                [("GITHUB_STEP_SUMMARY", "temp/summary"), ("RUNNER_TEMP", "temp")].map(|it| (it.0, folder.path(it.1))),
            )
            .envs([("GITHUB_EVENT_NAME", "pull_request"), ("GITHUB_REPOSITORY", "team/app")])
            .envs([("GITHUB_SERVER_URL", "https://github.example"), ("RUSTFLAGS", "-Dwarnings")])
            .envs(
                ["CC", "CFLAGS", "CFLAGS_x86_64_unknown_linux_gnu", "RUSTUP_TOOLCHAIN"].map(|name| (name, "the job's")),
            )
            .env("GITHUB_ACTION_PATH", repository())
            .env("PROGRAM", env!("CARGO_BIN_EXE_dbgstats"))
            .envs(step["env"].as_object().into_iter().flatten().map(|(name, value)| (name, self.expand(value))));
        let output = bash.output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        for (name, value) in folder.read("temp/output").lines().filter_map(|line| line.split_once('=')) {
            self.context.insert(format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()), value.to_owned());
        }
        output.status.code().unwrap()
    }

    /// The action's own. The two that were there before have to be as they were.
    fn comments(&self) -> Vec<String> {
        let all: Vec<Value> = serde_json::from_str(&self.folder.read("temp/comments.json")).unwrap();
        assert_eq!([&all[0]["body"], &all[1]["body"]], ["Another workflow", "<!-- dbgstats --> quoted by a person"]);
        all[2..].iter().map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }
}

#[test]
#[ignore = "needs jq and yq"]
fn one_comment_follows_the_pull_request_from_failure_to_pass_to_error() {
    let mut job = Job::new();
    for (new, code, words) in
        [("new", 1, "### FAILED max-drop 1"), ("old", 0, "Passed max-drop 1"), ("none", 2, "could not")]
    {
        assert_eq!(job.run(&[("new", new), ("options", "--max-drop 1")]), code);
        let summary = job.folder.read("temp/summary");
        assert!(summary.contains(words), "{summary}");
        assert_eq!(summary.contains("https://github.example/team/app/blob/abc/vendor/b.c#L1"), code == 1);
        assert_eq!(job.comments(), [format!("<!-- dbgstats -->\n{summary}")]);
    }
    assert_eq!(job.folder.read("temp/builds"), "built\n");
}

#[test]
#[ignore = "needs jq and yq"]
fn names_keep_comments_apart_and_a_pass_need_not_start_one() {
    let mut job = Job::new();
    assert_eq!(job.run(&[("comment", "on-failure")]), 0);
    assert_eq!(job.run(&[("comment", "never"), ("options", "--max-drop 1")]), 1);
    assert_eq!(job.comments().len(), 0);
    for name in ["gcc", "clang \"22\" -->", "gcc"] {
        assert_eq!(job.run(&[("name", name), ("comment", "on-failure"), ("options", "--max-drop 1")]), 1);
    }
    assert_eq!(job.run(&[("name", "gcc"), ("comment", "on-failure")]), 0);
    assert_eq!(job.comments().iter().map(|comment| comment.contains("FAILED")).collect::<Vec<_>>(), [false, true]);
    assert_eq!(job.run(&[("comment", "yes")]), 2);
}

#[test]
#[ignore = "needs jq and yq"]
fn a_job_that_cannot_comment_still_reports_and_gates() {
    let mut job = Job::new();
    job.folder.write("temp/read-only", "");
    assert_eq!([job.run(&[]), job.run(&[("options", "--max-drop 1")])], [0, 1]);
    job.folder.sh("rm temp/read-only");
    job.context.insert("github.event.pull_request.head.repo.full_name".into(), "visitor/app".into());
    assert_eq!(job.run(&[("options", "--max-drop 1")]), 1);
    assert!(job.comments().is_empty() && job.folder.read("temp/summary").contains("FAILED"));
}

#[test]
#[ignore = "needs jq and yq"]
fn inputs_stay_text() {
    let mut job = Job::new();
    job.folder.sh("mv new 'core/-a $(touch ran)'");
    let options = "--max-drop 1\n--exclude 'vendor/*' --exclude \"$(touch ran)\"";
    let inputs = [("working-directory", "core"), ("old", "../old"), ("new", "-a $(touch ran)"), ("options", options)];
    assert_eq!(job.run(&inputs), 0);
    assert!(!job.folder.path("core/ran").exists());
}

/// actionlint reads only workflows, so the action's steps are also given to it as those of one.
#[test]
#[ignore = "needs actionlint, shellcheck and yq"]
fn actionlint_accepts_the_action_and_the_example() {
    let (folder, action) = (Folder::new(), yaml("action.yml"));
    let inputs: serde_json::Map<_, _> =
        action["inputs"].as_object().unwrap().keys().map(|name| (name.clone(), json!({"type": "string"}))).collect();
    let job = json!({"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]});
    let workflow = json!({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}});
    folder.write(".github/workflows/steps.yml", format!("{workflow:#}"));
    folder.sh(&format!(
        "git init -q && cp {0}/action.yml . && sed 's|OWNER/dbgstats@main|./|' {0}/docs/examples/github.yml > .github/workflows/example.yml
         shellcheck --version && $({0}/scripts/need-actionlint) >&2",
        repository().display()
    ));
}

/// After the branch starts, the target gains a variable. Only the right base leaves nothing added.
#[test]
#[ignore = "needs make and yq"]
fn the_gitlab_job_takes_the_base_that_its_pipeline_built_on() {
    let folder = Folder::new();
    folder.write("Makefile", "build/app: a.c\n\tmkdir -p build && cc -g -shared a.c -o build/app\n");
    folder.write("a.c", "int first(int x) { return x; }\n");
    let script = yaml("docs/examples/gitlab.yml")["debug-info"]["script"].clone();
    let steps: Vec<&str> = script.as_array().unwrap().iter().map(|step| step.as_str().unwrap()).collect();
    folder.write("job", steps[1..].join("\n"));
    folder
        .sh("git init -q && git add Makefile a.c && commit() { git -c user.name=a -c user.email=a@a commit -qam $1; }
         commit start && echo 'int second(int y) { return y; }' >> a.c && commit target");
    for (target, is_added) in [("HEAD", false), ("", true)] {
        folder.sh(&format!(
            "PATH=$(dirname {}):$PATH TMPDIR=$PWD CI_PROJECT_URL=https://gitlab.example/app \
             CI_MERGE_REQUEST_TARGET_BRANCH_SHA={target} CI_MERGE_REQUEST_DIFF_BASE_SHA=HEAD^ bash -e job",
            env!("CARGO_BIN_EXE_dbgstats")
        ));
        assert_eq!(folder.read("comment.md").contains("1 added"), is_added);
    }
}
