//! The two shell scripts of a reproducer. Both hold the recipe as the bug report prints it.

use std::path::Path;

use super::loss::Loss;
use super::recipe::{INPUT, ShellRecipe};
use super::tools::Tools;
use crate::blame::subject::Subject;
use crate::report::shell_line;
use crate::report::text::printable;

/// llvm-reduce puts these in place of the values that it deletes, and a pass may do anything to code that uses them.
const UNDEFINED_BEHAVIOUR: [&str; 3] = [
    "(load|store|getelementptr) .*, ptr (null|undef|poison)",
    "(br|switch) i[0-9]+ (undef|poison)",
    "(call|invoke) .* (null|undef|poison)[(]",
];
/// Without this flag the same records mean something else.
const ASSIGNMENT_TRACKING: &str = "debug-info-assignment-tracking";

pub struct Scripts<'a> {
    pub tools: &'a Tools,
    pub subject: &'a Subject,
    pub pass: &'a str,
    pub recipe: ShellRecipe,
}

/// Defines a shell function `name`. It runs the program that the environment `variable` names, or else `program`.
fn tool(name: &str, variable: &str, program: &Path) -> String {
    let program = shell_line([program.to_string_lossy()]);
    format!("[ -n \"${{{variable}-}}\" ] || {variable}={program}\n{name}() {{ command \"${variable}\" \"$@\"; }}\n")
}

impl Scripts<'_> {
    fn claim(&self) -> String {
        printable(&format!("{} loses {} in {}", self.pass, self.subject.variable, self.subject.function)).into_owned()
    }

    /// Runs the recipe in the current folder.
    pub fn bare(&self) -> String {
        let (opt, llc) = (tool("opt", "OPT", &self.tools.opt), tool("llc", "LLC", &self.tools.llc));
        format!("{opt}{llc}\n{}\n", self.recipe.lines.join("\n"))
    }

    /// Runs the recipe on the file in `$ir`, in a temporary folder.
    fn body(&self) -> String {
        let enter =
            format!("work=$(mktemp -d)\ntrap 'rm -rf \"$work\"' EXIT\ncp \"$ir\" \"$work/{INPUT}\"\ncd \"$work\"\n");
        enter + &self.bare()
    }

    /// The script that shows the loss. It needs only LLVM, so that it can go with a bug report. `ir_file` lies beside
    /// it.
    pub fn show(&self, ir_file: &str) -> String {
        format!(
            "#!/bin/sh\n# Shows that {}.\n# Set OPT, LLC and DWARFDUMP to try another build of LLVM.\nset -eu\n\
             ir=${{1:-$(dirname \"$0\")/{ir_file}}}\n{}{}\n\
             for side in before after; do\n  echo \"== $side the pass\"\n  dwarfdump {} $side.o | sed 1,2d\ndone\n",
            self.claim(),
            tool("dwarfdump", "DWARFDUMP", &self.tools.dwarfdump),
            self.body(),
            shell_line([format!("--name={}", self.subject.variable)]),
        )
    }

    /// The test for llvm-reduce. With `is_strict`, it also refuses the undefined behaviour that a reduction brings in.
    pub fn test(&self, loss: &Loss, original: &str, is_strict: bool) -> String {
        let subject = self.subject;
        let mut guards = String::new();
        for text in [&format!("name: \"{}\"", subject.variable), ASSIGNMENT_TRACKING] {
            if original.contains(text) {
                guards += &format!("grep -qF {} \"$ir\"\n", shell_line([text]));
            }
        }
        if is_strict {
            for pattern in UNDEFINED_BEHAVIOUR {
                guards += &format!("if grep -Eq '{pattern}' \"$ir\"; then exit 1; fi\n");
            }
        }
        let mut judge = vec![
            format!("--function={}", subject.wanted_function),
            format!("--variable={}", subject.variable),
            format!("--line={}", subject.shown_line()),
            format!("--points={}", loss.points),
        ];
        if loss.keeps_scope {
            judge.push("--keeps-scope".to_owned());
        }
        if let Some(kills) = loss.kills {
            judge.push(format!("--kills={kills}"));
        }
        if !loss.lines.is_empty() {
            let lines: Vec<String> = loss.lines.iter().map(u32::to_string).collect();
            judge.push(format!("--at={}", lines.join(",")));
        }
        format!(
            "#!/bin/sh\n# Succeeds if {} in the given IR.\n# Use it as: llvm-reduce --test ./test.sh FILE\nset -eu\n\
             ir=$1\n{guards}{}\n\"${{DBGSTATS:-dbgstats}}\" is-lost {}\n",
            self.claim(),
            self.body(),
            shell_line(judge),
        )
    }
}
