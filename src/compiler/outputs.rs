//! Removing from a clang or gcc command the options that choose what it writes, and where.
//!
//! Files that are named after the object follow it into the temporary folder, so their options can stay. An option that
//! is missing from these lists is stopped by [`confine`](super::confine).

use super::arguments::{FilteredArguments, without_cfi};

/// Options whose value is the next argument. Those of the driver, of `cc1` and of `clang -cc1` are listed together.
const WITH_VALUE: [&str; 34] = [
    "-o",
    "--output",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-analyzer-dump-egraph",
    "-as-secure-log-file",
    "-aux-info",
    "-coverage-notes-file",
    "-dependency-dot",
    "-dependency-file",
    "-diagnostic-log-file",
    "-dsym-dir",
    "-dumpbase",
    "--dumpbase",
    "-dumpbase-ext",
    "--dumpbase-ext",
    "-dumpdir",
    "--dumpdir",
    "-gen-cdb-fragment-path",
    "-header-include-file",
    "-index-store-path",
    "-index-unit-output-path",
    "-module-dependency-dir",
    "-opt-record-file",
    "-opt-record-format",
    "-opt-record-passes",
    "-serialize-diagnostic-file",
    "--serialize-diagnostics",
    "-serialize-diagnostics",
    "-split-dwarf-file",
    "-split-dwarf-output",
    "-stack-usage-file",
];
/// Options that have no value.
const ALONE: [&str; 13] = [
    "-c",
    "--compile",
    "-S",
    "--assemble",
    "-E",
    "--preprocess",
    "-emit-llvm",
    "-fsyntax-only",
    "--write-dependencies",
    "--write-user-dependencies",
    "-v",
    "-fstack-usage",
    "-ftest-coverage",
];
/// The starts of options that are one argument, with or without a value in it.
const PREFIXES: [&str; 32] = [
    "-M",
    "--output=",
    "--output-pch=",
    "-aux-info=",
    "-coverage-notes-file=",
    "-dump-minimization-hints=",
    "-fcallgraph-info",
    "-fcrash-diagnostics",
    "-fdeps-",
    "-fdiagnostics-add-output=",
    "-fdiagnostics-format=",
    "-fdiagnostics-set-output=",
    "-fdump-",
    "-fmodule-output",
    "-fmodules-cache-path=",
    "-fopt-info",
    "-foptimization-record-",
    "-fproc-stat-report",
    "-fprofile-note=",
    "-fsave-optimization-record",
    "-fthin-link-bitcode",
    "-ftime-trace",
    "-gen-reproducer",
    "-gsplit-dwarf",
    "-save-stats",
    "--save-stats",
    "-save-temps",
    "--save-temps",
    "-stats-file",
    "--symbol-graph-dir=",
    "-emit-symbol-graph",
    "-time=",
];
const NEEDING_LTO: [&str; 2] = ["-fwhole-program-vtables", "-fvirtual-function-elimination"];
/// LLVM's own options that name a file or folder to write, without their dashes.
pub const LLVM_OUTPUTS: [&str; 8] = [
    "cfg-dot-filename-prefix",
    "dot-cfg-dir",
    "info-output-file",
    "ir-dump-directory",
    "pass-remarks-output",
    "print-on-crash-path",
    "stack-usage-file",
    "time-trace-file",
];

/// The program to which the driver hands an option.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiver {
    Driver,
    /// The preprocessor, or the compiler proper.
    FrontEnd,
    Assembler,
    Linker,
    Llvm,
}

impl Receiver {
    /// If the option chooses an output, returns how many of the next arguments are its values. Otherwise returns None.
    fn values_of_output(self, option: &str) -> Option<usize> {
        match self {
            Self::Assembler => match option {
                "-o" | "--MD" | "-MD" | "-as-secure-log-file" => Some(1),
                _ if option.starts_with("--MD=") || is_listing(option) => Some(0),
                _ => None,
            },
            Self::Linker => {
                let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
                if !option.starts_with('-') || !matches!(name, "o" | "Map" | "dependency-file" | "out-implib") {
                    return None;
                }
                Some(if option.contains('=') { 0 } else { 1 })
            }
            Self::Llvm => {
                let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
                if !LLVM_OUTPUTS.contains(&name) && !name.starts_with("opt-bisect") {
                    return None;
                }
                Some(if option.contains('=') { 0 } else { 1 })
            }
            // For the driver, `-MD` has no value. For the front end, it is followed by the dependency file.
            Self::FrontEnd if matches!(option, "-MD" | "-MMD") => Some(1),
            _ if WITH_VALUE.contains(&option) => Some(1),
            Self::Driver if option.starts_with("-o") && !option.starts_with("-obj") => Some(0),
            _ if ALONE.contains(&option) || PREFIXES.iter().any(|prefix| option.starts_with(prefix)) => Some(0),
            _ => None,
        }
    }
}

/// Whether this is GNU as's `-a[cdghlmns][=FILE]`.
fn is_listing(option: &str) -> bool {
    let Some(rest) = option.strip_prefix("-a") else { return false };
    rest.split('=').next().unwrap_or_default().chars().all(|letter| "cdghilmns".contains(letter))
}

/// Drops the outputs among the options that one receiver gets. It has state, because an option and its value can come
/// in separate arguments of the driver, as in `-Xlinker -o -Xlinker FILE`.
struct OutputFilter {
    receiver: Receiver,
    values_to_skip: usize,
}

impl OutputFilter {
    fn new(receiver: Receiver) -> Self {
        Self { receiver, values_to_skip: 0 }
    }

    fn keeps(&mut self, word: &str) -> bool {
        if self.values_to_skip > 0 {
            self.values_to_skip -= 1;
            return false;
        }
        let Some(values) = self.receiver.values_of_output(word) else { return true };
        self.values_to_skip = values;
        false
    }

    /// What is left of an argument such as `-Wp,A,B`, if anything is.
    fn rest_of_list(&mut self, prefix: &str, list: &str) -> Option<String> {
        let kept: Vec<&str> = list.split(',').filter(|word| self.keeps(word)).collect();
        if kept.is_empty() { None } else { Some(format!("{prefix}{}", kept.join(","))) }
    }
}

pub fn without_c_outputs(arguments: Vec<String>) -> FilteredArguments {
    let receivers = [Receiver::Driver, Receiver::FrontEnd, Receiver::Assembler, Receiver::Linker, Receiver::Llvm];
    let [mut driver, mut front_end, mut assembler, mut linker, mut llvm] = receivers.map(OutputFilter::new);
    let mut kept = FilteredArguments { arguments: Vec::new(), had_lto: false };
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        let text = argument.as_str();
        if !driver.keeps(text) || NEEDING_LTO.contains(&text) {
            continue;
        }
        if matches!(text, "-Xclang" | "-Xpreprocessor" | "-Xlinker" | "-Xassembler" | "--for-assembler" | "-mllvm") {
            let Some(inner) = rest.next() else { break };
            let is_kept = match text {
                "-Xlinker" => linker.keeps(&inner),
                "-Xassembler" | "--for-assembler" => assembler.keeps(&inner),
                "-mllvm" => llvm.keeps(&inner),
                _ => front_end.keeps(&inner),
            };
            if is_kept {
                kept.arguments.extend([argument, inner]);
            }
        } else if text == "-flto" || text.starts_with("-flto=") {
            kept.had_lto = true;
        } else if text == "-fno-lto" {
            kept.had_lto = false;
        } else if let Some(list) = text.strip_prefix("-Wp,") {
            kept.arguments.extend(front_end.rest_of_list("-Wp,", list));
        } else if let Some(list) = text.strip_prefix("-Wa,") {
            kept.arguments.extend(assembler.rest_of_list("-Wa,", list));
        } else if let Some(list) = text.strip_prefix("-Wl,") {
            kept.arguments.extend(linker.rest_of_list("-Wl,", list));
        } else if let Some(list) = text.strip_prefix("-fsanitize=") {
            kept.arguments.extend(without_cfi(list).map(|list| format!("-fsanitize={list}")));
        } else {
            let is_kept = match text.split_once('=') {
                Some(("-Xclang", inner)) => front_end.keeps(inner),
                Some(("--for-assembler", inner)) => assembler.keeps(inner),
                Some(("-mllvm", inner)) => llvm.keeps(inner),
                _ => true,
            };
            if is_kept {
                kept.arguments.push(argument);
            }
        }
    }
    kept
}
