//! The command line that the user typed, from which a report makes the commands that it suggests.

use super::{NextStep, shell_line};

/// The options that say how to read a build, which a command on the same build needs too.
const INPUT_OPTIONS: [&str; 6] = ["--debug-file", "--debug-dir", "--arch", "--path-map", "--config", "--source-dir"];

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The arguments before `--`, without the program's name.
    arguments: Vec<String>,
    /// `--` and all that follows it.
    trailing: Vec<String>,
}

impl Invocation {
    pub fn new(arguments: impl IntoIterator<Item = String>) -> Self {
        let mut arguments = Vec::from_iter(arguments);
        let separator = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
        let trailing = arguments.split_off(separator);
        Self { arguments, trailing }
    }

    pub fn trailing(&self) -> &[String] {
        &self.trailing
    }

    /// The words of every use of these long options, each of which takes a value.
    pub fn options(&self, names: &[&str]) -> Vec<String> {
        let mut found = Vec::new();
        let mut words = self.arguments.iter();
        while let Some(word) = words.next() {
            if names.contains(&word.as_str()) {
                found.push(word.clone());
                found.extend(words.next().cloned());
            } else if word.split_once('=').is_some_and(|(name, _)| names.contains(&name)) {
                found.push(word.clone());
            }
        }
        found
    }

    pub fn has(&self, option: &str) -> bool {
        self.arguments.iter().any(|word| word.split('=').next() == Some(option))
    }

    /// The same command with more arguments.
    pub fn again(&self, purpose: &'static str, more: &[&str]) -> NextStep {
        let words = self.arguments.iter().map(String::as_str).chain(more.iter().copied());
        NextStep::dbgstats(purpose, words.chain(self.trailing.iter().map(String::as_str)))
    }

    /// The same command with other arguments in place of a flag.
    pub fn replacing(&self, purpose: &'static str, flag: &str, others: &[&str]) -> NextStep {
        let arguments = self.arguments.iter().filter(|word| *word != flag).cloned().collect();
        Self { arguments, trailing: self.trailing.clone() }.again(purpose, others)
    }

    /// The same command with a report saved as `file`. None if it saves one of that format already.
    pub fn again_saving(&self, purpose: &'static str, file: &str) -> Option<NextStep> {
        let extension = &file[file.rfind('.')?..];
        let is_saved = self.arguments.iter().any(|word| word.ends_with(extension));
        if is_saved { None } else { Some(self.again(purpose, &["-o", file])) }
    }

    /// Another command, which reads builds in the way that this one did.
    pub fn on_builds(&self, purpose: &'static str, mut words: Vec<String>) -> NextStep {
        words.extend(self.options(&INPUT_OPTIONS));
        if self.has("--allow-incomplete") {
            words.push("--allow-incomplete".into());
        }
        NextStep::dbgstats(purpose, words.iter().map(String::as_str))
    }
}

impl NextStep {
    pub fn dbgstats<'w>(purpose: &'static str, arguments: impl IntoIterator<Item = &'w str>) -> Self {
        Self { purpose, command: shell_line(["dbgstats"].into_iter().chain(arguments)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(line: &str) -> Invocation {
        Invocation::new(shlex::split(line).unwrap())
    }

    #[test]
    fn more_options_go_before_the_compile_command() {
        let step = typed("blame --top 3 -- cc '-DA=a b' a.c").again("", &["--reduce", "bug"]);
        assert_eq!(step.command, "dbgstats blame --top 3 --reduce bug -- cc '-DA=a b' a.c");
    }

    #[test]
    fn another_command_takes_only_the_options_that_find_the_debug_info() {
        let invocation = typed("app --debug-dir 'a b' --min-coverage 5 --arch=arm64 -- --config x");
        let step = invocation.on_builds("", vec!["audit".into(), "app".into()]);
        assert_eq!(step.command, "dbgstats audit app --debug-dir 'a b' --arch=arm64");
    }
}
