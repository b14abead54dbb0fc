//! The two shell scripts of a reproducer. One shows the fault to the reader of a bug report, and the other is
//! llvm-reduce's test. Both hold the *recipe*, which is the opt and llc commands, just as the report prints it.

use std::path::Path;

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
/// A module flag that the reduction must keep, since without it the same debug records mean something else.
const ASSIGNMENT_TRACKING: &str = "debug-info-assignment-tracking";

pub struct Scripts<'a> {
    pub tools: &'a Tools,
    pub subject: &'a Subject,
    /// What the scripts show, such as "dse loses x in f".
    pub claim: String,
    pub recipe: ShellRecipe,
}

/// Defines a shell function `name`. It runs the program that the environment `variable` names, or else `program`.
fn tool(name: &str, variable: &str, program: &Path) -> String {
    let program = shell_line([program.to_string_lossy()]);
    format!("[ -n \"${{{variable}-}}\" ] || {variable}={program}\n{name}() {{ command \"${variable}\" \"$@\"; }}\n")
}

impl Scripts<'_> {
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

    /// The script that shows the fault. It needs only LLVM, so that it can go with a bug report. `ir_file` lies beside
    /// it, and `display` prints what the recipe has made.
    pub fn show(&self, ir_file: &str, display: &str) -> String {
        let mut tools = tool("dwarfdump", "DWARFDUMP", &self.tools.dwarfdump);
        if display.contains("objdump") {
            tools += &tool("objdump", "OBJDUMP", &self.tools.objdump);
        }
        format!(
            "#!/bin/sh\n# Shows that {}.\n# Set OPT, LLC and the like to try another build of LLVM.\nset -eu\n\
             ir=${{1:-$(dirname \"$0\")/{ir_file}}}\n{tools}{}\n{display}",
            printable(&self.claim),
            self.body(),
        )
    }

    /// A shell line that prints the variable's entry in this object.
    pub fn dwarf_of(&self, object: &str) -> String {
        format!("dwarfdump {} {object} | sed 1,2d", shell_line([format!("--name={}", self.subject.variable)]))
    }

    pub fn dwarf_of_both_sides(&self) -> String {
        format!("for side in before after; do\n  echo \"== $side the pass\"\n  {}\ndone\n", self.dwarf_of("$side.o"))
    }

    /// The test for llvm-reduce, which ends by running dbgstats with the arguments in `check_arguments`. With
    /// `is_strict`, it also refuses the undefined behaviour that a reduction brings in.
    pub fn test(&self, check_arguments: &[String], original: &str, is_strict: bool) -> String {
        let subject = self.subject;
        // These checks are much quicker than the recipe, so they come first.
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
        format!(
            "#!/bin/sh\n# Succeeds if {} in the given IR.\n# Use it as: llvm-reduce --test ./test.sh FILE\nset -eu\n\
             ir=$1\n{guards}{}\n\"${{DBGSTATS:-dbgstats}}\" {}\n",
            printable(&self.claim),
            self.body(),
            shell_line(check_arguments),
        )
    }
}
