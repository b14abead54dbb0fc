//! Taking from a compiler's arguments those that choose what it writes, and where.

use std::path::Path;

use crate::error::{Error, InFile, Result};

/// Response files can name each other.
const MOST_RESPONSE_FILES: usize = 256;

pub struct Kept {
    pub arguments: Vec<String>,
    pub had_lto: bool,
}

/// Replaces each `@FILE` with the arguments in it, since those may name outputs too.
pub fn expand_response_files(mut pending: Vec<String>, folder: &Path, one_per_line: bool) -> Result<Vec<String>> {
    pending.reverse();
    let (mut expanded, mut files_read) = (Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let Some(path) = argument.strip_prefix('@').map(|name| folder.join(name)).filter(|path| path.is_file()) else {
            expanded.push(argument);
            continue;
        };
        files_read += 1;
        if files_read > MOST_RESPONSE_FILES {
            return Err(Error::in_file(
                path,
                format_args!("is past the limit of {MOST_RESPONSE_FILES} response files"),
            ));
        }
        let text = std::fs::read_to_string(&path).in_file(&path)?.replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}');
        let words = if one_per_line { Some(text.lines().map(str::to_owned).collect()) } else { shlex::split(text) };
        pending.extend(words.ok_or_else(|| Error::in_file(path, "has a quote that is not closed"))?.into_iter().rev());
    }
    Ok(expanded)
}

/// For clang and gcc. Files that are named after the object follow it into the temporary folder, and can stay.
pub fn without_c_outputs(arguments: Vec<String>) -> Kept {
    const WITH_VALUE: [&str; 12] = [
        "-o",
        "--output",
        "-MF",
        "-MT",
        "-MQ",
        "-MJ",
        "-dependency-file",
        "--serialize-diagnostics",
        "-serialize-diagnostics",
        "-aux-info",
        "-dumpbase",
        "-dumpdir",
    ];
    const ALONE: [&str; 8] =
        ["-c", "-S", "-E", "-emit-llvm", "-fsyntax-only", "--write-dependencies", "--write-user-dependencies", "-v"];
    const PREFIXES: [&str; 20] = [
        "-M",
        "-Wp,-M",
        "-Wa,-a",
        "--output=",
        "-save-temps",
        "--save-temps",
        "-save-stats",
        "-gsplit-dwarf",
        "-ftime-trace",
        "-fdump-",
        "-fdeps-",
        "-fopt-info",
        "-fsave-optimization-record",
        "-foptimization-record-",
        "-fprofile-note=",
        "-fmodule-output",
        "-fproc-stat-report",
        "-fthin-link-bitcode",
        "-fdiagnostics-format=",
        "-fdiagnostics-add-output=",
    ];
    const NEEDING_LTO: [&str; 2] = ["-fwhole-program-vtables", "-fvirtual-function-elimination"];
    let mut kept = Kept { arguments: Vec::new(), had_lto: false };
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        let text = argument.as_str();
        if matches!(text, "-Xclang" | "-Xpreprocessor" | "-Xlinker" | "-Xassembler" | "-mllvm") {
            let Some(inner) = rest.next() else { break };
            if text != "-Xlinker" && (WITH_VALUE.contains(&&*inner) || matches!(&*inner, "-MD" | "-MMD")) {
                rest.nth(1);
            } else if !inner.trim_start_matches('-').starts_with("opt-bisect") {
                kept.arguments.extend([argument, inner]);
            }
        } else if WITH_VALUE.contains(&text) {
            rest.next();
        } else if text == "-flto" || text.starts_with("-flto=") {
            kept.had_lto = true;
        } else if let Some(list) = text.strip_prefix("-fsanitize=") {
            kept.arguments.extend(without_cfi(list).map(|list| format!("-fsanitize={list}")));
        } else if !NEEDING_LTO.contains(&text) {
            let is_joined_output = text.starts_with("-o") && !text.starts_with("-objc");
            if !is_joined_output && !ALONE.contains(&text) && !PREFIXES.iter().any(|it| text.starts_with(it)) {
                kept.arguments.push(argument);
            }
        }
    }
    kept
}

/// Where the source file is among clang's arguments, if just one looks like it.
pub fn source_position(arguments: &[String]) -> Option<usize> {
    const SUFFIXES: [&str; 10] = ["c", "i", "C", "cc", "cpp", "cxx", "c++", "ii", "m", "mm"];
    let is_source = |&index: &usize| {
        let is_included = index > 0 && matches!(&*arguments[index - 1], "-include" | "-imacros");
        let suffix = arguments[index].rsplit_once('.').map_or("", |it| it.1);
        !is_included && !arguments[index].starts_with('-') && SUFFIXES.contains(&suffix)
    };
    let mut sources = (0..arguments.len()).filter(is_source);
    sources.next().filter(|_| sources.next().is_none())
}

/// The other sanitizers in a list, if there are any. Control-flow integrity needs LTO.
fn without_cfi(sanitizers: &str) -> Option<String> {
    let others: Vec<&str> = sanitizers.split(',').filter(|name| !name.starts_with("cfi")).collect();
    (!others.is_empty()).then(|| others.join(","))
}

/// What can stay of one of rustc's `-Z` options once LTO is off.
fn unstable_without_lto(option: &str) -> Option<String> {
    const NEEDING_LTO: [&str; 3] = ["virtual-function-elimination", "split-lto-unit", "sanitizer-cfi-"];
    match option.strip_prefix("sanitizer=") {
        Some(list) => without_cfi(list).map(|list| format!("sanitizer={list}")),
        None => (!NEEDING_LTO.iter().any(|it| option.replace('_', "-").starts_with(it))).then(|| option.to_owned()),
    }
}

pub fn without_rust_outputs(arguments: Vec<String>) -> Kept {
    const OPTIONS: [&str; 7] = ["-o", "--out-dir", "--emit", "--error-format", "--json", "--cap-lints", "--print"];
    const CODEGEN: [&str; 5] = ["incremental", "codegen-units", "split-debuginfo", "save-temps", "extra-filename"];
    let mut kept = Kept { arguments: Vec::new(), had_lto: false };
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        let codegen = match argument.as_str() {
            "-C" | "--codegen" => rest.next(),
            other => other.strip_prefix("-C").or(other.strip_prefix("--codegen=")).map(str::to_owned),
        };
        let name_of = |option: &str| option.split('=').next().unwrap_or_default().replace('_', "-");
        if let Some(codegen) = codegen {
            let name = name_of(&codegen);
            if matches!(&*name, "lto" | "linker-plugin-lto") {
                kept.had_lto |= !matches!(codegen.rsplit('=').next(), Some("off" | "no" | "n" | "false"));
            } else if !CODEGEN.contains(&&*name) {
                kept.arguments.extend(["-C".to_owned(), codegen]);
            }
        } else if let Some(joined) = argument.strip_prefix("-Z") {
            let option = if joined.is_empty() { rest.next().unwrap_or_default() } else { joined.to_owned() };
            kept.arguments.extend(unstable_without_lto(&option).map(|option| format!("-Z{option}")));
        } else if OPTIONS.contains(&&*argument) {
            rest.next();
        } else if !OPTIONS.contains(&&*name_of(&argument)) && !argument.starts_with("-o") {
            kept.arguments.push(argument);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(filter: fn(Vec<String>) -> Kept, line: &str) -> (String, bool) {
        let kept = filter(line.split(' ').map(str::to_owned).collect());
        (kept.arguments.join(" "), kept.had_lto)
    }

    #[test]
    fn every_spelling_of_a_c_output_goes() {
        let line = "-O2 -MD -MT a.o -MFa.d -Wp,-MMD,.a.d -Xclang -dependency-file -Xclang b.d -oa.o -c a.c -o a.o";
        assert_eq!(kept(without_c_outputs, line), ("-O2 a.c".into(), false));
        assert_eq!(
            kept(without_c_outputs, "-flto=thin -Xlinker -S -mllvm -o3"),
            ("-Xlinker -S -mllvm -o3".into(), true)
        );
    }

    #[test]
    fn what_needs_lto_goes_with_it() {
        let line = "-flto -fsanitize=cfi-icall -fsanitize=kcfi,cfi,bounds -fvirtual-function-elimination a.c";
        assert_eq!(kept(without_c_outputs, line), ("-fsanitize=kcfi,bounds a.c".into(), true));
        let line = "-Clto -Z sanitizer=cfi -Zsanitizer-cfi-normalize-integers -Z mir-opt-level=0 a.rs";
        assert_eq!(kept(without_rust_outputs, line), ("-Zmir-opt-level=0 a.rs".into(), true));
    }

    #[test]
    fn what_cargo_adds_for_its_own_files_goes() {
        let line =
            "lib.rs --error-format=json --emit=dep-info,link -Copt-level=3 -C incremental=x --out-dir d -C lto=off";
        assert_eq!(kept(without_rust_outputs, line), ("lib.rs -C opt-level=3".into(), false));
    }
}
