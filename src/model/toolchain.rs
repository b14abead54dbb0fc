//! The compiler and flags of a unit, from its producer string or recorded command line.

use std::collections::BTreeSet;

/// Flags whose operand is the next word.
const WITH_OPERAND: [&str; 22] = [
    "-o",
    "-x",
    "-D",
    "-U",
    "-I",
    "-L",
    "-MF",
    "-MT",
    "-MQ",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-isysroot",
    "-include",
    "-dumpdir",
    "-mllvm",
    "-Xclang",
    "-Xlinker",
    "-target",
    "-arch",
    "--param",
    "-resource-dir",
];
/// The starts of flags that name files or diagnostics. They differ between checkouts and leave the code alone.
const IRRELEVANT: [&str; 24] = [
    "-o",
    "-x",
    "-I",
    "-L",
    "-l",
    "-M",
    "-W",
    "-i",
    "-dump",
    "-Xlinker",
    "-resource-dir",
    "--driver-mode",
    "--sysroot",
    "-fdebug-prefix-map",
    "-ffile-prefix-map",
    "-fmacro-prefix-map",
    "-fdebug-compilation-dir",
    "-frandom-seed",
    "-fltrans",
    "-fresolution",
    "-fdiagnostics",
    "-fcolor-diagnostics",
    "-grecord-",
    "-frecord-",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Gcc,
    Rustc,
    /// Clang, and compilers of which nothing is known.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toolchain {
    pub family: Family,
    /// With its version.
    pub compiler: String,
    /// None if they are not recorded.
    pub flags: Option<BTreeSet<String>>,
}

impl Toolchain {
    pub fn new(producer: &str, command_line: Option<&str>) -> Self {
        if let Some(version) = producer.strip_prefix("clang LLVM (rustc version ") {
            let compiler = format!("rustc {}", version.strip_suffix(')').unwrap_or(version));
            return Self { family: Family::Rustc, compiler, flags: None };
        }
        // Go writes its version, a semicolon, and then its flags and experiments, if it has any.
        if let Some(rest) = producer.strip_prefix("Go cmd/compile ") {
            let (version, options) = rest.split_once(';').unwrap_or((rest, ""));
            let flags = options.split_whitespace().filter(|word| word.starts_with('-')).map(String::from).collect();
            return Self { family: Family::Other, compiler: format!("Go {version}"), flags: Some(flags) };
        }
        let (name, command) = producer.split_at(command_start(producer));
        let flags = if command.is_empty() { command_line.map(flags_of) } else { Some(flags_of(command)) };
        // The word after GNU is the language and its standard, which the flags repeat. `GNU AS` is the assembler.
        match name.strip_prefix("GNU ").and_then(|rest| rest.split_once(' ')) {
            Some((language, version)) if language != "AS" => {
                Self { family: Family::Gcc, compiler: format!("GCC {}", version.trim()), flags }
            }
            _ => Self { family: Family::Other, compiler: name.trim().to_owned(), flags },
        }
    }

    /// Whether the same source would give the same debug info, as far as the strings can tell.
    /// A macro on the command line is as good as an edit, so it does not count.
    pub fn is_like(&self, other: &Self) -> bool {
        fn code_flags(toolchain: &Toolchain) -> impl Iterator<Item = &String> {
            toolchain.flags.iter().flatten().filter(|flag| !flag.starts_with("-D") && !flag.starts_with("-U"))
        }
        // Two builds of a development compiler can differ and still have the same version.
        let is_released = !["(experimental)", ".0git", "-dev"].iter().any(|mark| self.compiler.contains(mark));
        is_released && self.compiler == other.compiler && code_flags(self).eq(code_flags(other))
    }

    /// Whether GCC's recorded flags show that variables were asked for.
    pub fn asks_for_variables(&self) -> bool {
        let is_lines_only = |flags: &BTreeSet<String>| flags.contains("-g1") || flags.contains("-ggdb1");
        self.family == Family::Gcc && self.flags.as_ref().is_some_and(|flags| !is_lines_only(flags))
    }
}

/// The part of a producer that names the compiler.
pub fn without_command(producer: &str) -> &str {
    let name = &producer[..command_start(producer)];
    if name.starts_with("Go ") { name.split(';').next().unwrap_or(name) } else { name.trim_end() }
}

/// Where the first flag or the driver's path starts. A version may hold either within its brackets.
fn command_start(producer: &str) -> usize {
    let mut depth = 0usize;
    let mut at = 0;
    for word in producer.split(' ') {
        if depth == 0 && word.starts_with(['-', '/']) {
            return at;
        }
        depth = (depth + word.matches('(').count()).saturating_sub(word.matches(')').count());
        at += word.len() + 1;
    }
    producer.len()
}

fn flags_of(command: &str) -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    let mut level = None;
    let mut words = command[command_start(command)..].split_whitespace();
    while let Some(word) = words.next() {
        let operand = if WITH_OPERAND.contains(&word) { words.next() } else { None };
        if !word.starts_with('-') || ["-c", "-w"].contains(&word) || IRRELEVANT.iter().any(|it| word.starts_with(it)) {
            continue;
        }
        if word.starts_with("-O") {
            // Only the last one has an effect.
            level = Some(word.to_owned());
            continue;
        }
        flags.insert(match operand {
            Some(name) if ["-D", "-U"].contains(&word) => format!("{word}{name}"),
            Some(operand) => format!("{word} {operand}"),
            None => word.to_owned(),
        });
    }
    flags.extend(level);
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(producer: &str, command_line: Option<&str>) -> (String, Option<String>) {
        let toolchain = Toolchain::new(producer, command_line);
        (toolchain.compiler, toolchain.flags.map(|flags| Vec::from_iter(flags).join(" ")))
    }

    #[test]
    fn each_producer_splits_into_a_compiler_and_its_flags() {
        let gcc = parts("GNU C17 12.2.0 -g -O0 -O2 --param max-vartrack-size=1 -frandom-seed=a.o", None);
        assert_eq!(gcc, ("GCC 12.2.0".into(), Some("--param max-vartrack-size=1 -O2 -g".into())));
        let rustc = parts("clang LLVM (rustc version 1.95.0 (59807616e 2026-04-14))", None);
        assert_eq!(rustc, ("rustc 1.95.0 (59807616e 2026-04-14)".into(), None));
        assert_eq!(parts("clang version 22.1.0 (a -b /c)", None), ("clang version 22.1.0 (a -b /c)".into(), None));
    }

    #[test]
    fn gos_flags_are_no_part_of_its_version() {
        assert_eq!(parts("Go cmd/compile go1.19.8; regabi", None), ("Go go1.19.8".into(), Some(String::new())));
        assert_eq!(parts("Go cmd/compile go1.19.8; -N -l regabi", None), ("Go go1.19.8".into(), Some("-N -l".into())));
    }

    #[test]
    fn a_command_line_loses_its_files_and_warnings() {
        let command = "/bin/clang -O2 -Wall -I /a -D N=1 -mllvm -x86-asm-syntax=intel -c /a/b.c -o b.o";
        let expected = ("clang version 22".into(), Some("-DN=1 -O2 -mllvm -x86-asm-syntax=intel".into()));
        assert_eq!(parts(&format!("clang version 22 {command}"), None), expected);
        assert_eq!(parts("clang version 22", Some(command)), expected);
    }

    #[test]
    fn a_development_compiler_is_not_even_like_itself() {
        let like = |old, new| Toolchain::new(old, None).is_like(&Toolchain::new(new, None));
        assert!(like("clang version 22.1.0 -O2 -DV=1", "clang version 22.1.0 -O2 -DV=2"));
        assert!(!like("clang version 22.1.0 -O2", "clang version 22.1.0 -O3"));
        assert!(!like("clang version 23.0.0git", "clang version 23.0.0git"));
    }
}
