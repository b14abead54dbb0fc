//! Reading a compiler's arguments, and removing those that choose what it writes and where.

use super::identity::Compiler;
use super::outputs::LLVM_OUTPUTS;

pub struct FilteredArguments {
    pub arguments: Vec<String>,
    /// Whether the command asked for link-time optimisation, which is removed too.
    pub had_lto: bool,
}

/// Removes the output options of opt or llc. Their options take one dash or two, and their value after `=` or as the
/// next argument.
pub fn without_tool_outputs(arguments: Vec<String>) -> FilteredArguments {
    const WITH_VALUE: [&str; 7] = [
        "o",
        "filetype",
        "opt-bisect",
        "opt-bisect-limit",
        "split-dwarf-file",
        "split-dwarf-output",
        "thin-link-bitcode-file",
    ];
    const ALONE: [&str; 5] = ["S", "f", "disable-output", "thinlto-bc", "time-trace"];
    let mut kept = FilteredArguments { arguments: Vec::new(), had_lto: false };
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        let option = argument.strip_prefix("--").or(argument.strip_prefix('-')).unwrap_or_default();
        let name = option.split('=').next().unwrap_or_default();
        let takes_value = |name: &str| WITH_VALUE.contains(&name) || LLVM_OUTPUTS.contains(&name);
        if takes_value(option) {
            // It has no `=`, so its value is the next argument.
            rest.next();
        } else if !takes_value(name) && !ALONE.contains(&name) {
            kept.arguments.push(argument);
        }
    }
    kept
}

/// Where the source file is among the arguments, if just one looks like it.
pub fn source_position(arguments: &[String], compiler: Compiler) -> Option<usize> {
    let mut sources = source_positions(arguments, compiler);
    match (sources.next(), sources.next()) {
        (Some(only), None) => Some(only),
        _ => None,
    }
}

pub fn source_positions(arguments: &[String], compiler: Compiler) -> impl Iterator<Item = usize> {
    let suffixes: &[&str] = match compiler {
        Compiler::Clang | Compiler::Gcc => &["c", "i", "C", "cc", "cpp", "cxx", "c++", "ii", "m", "mm"],
        Compiler::Rustc => &["rs"],
        Compiler::Opt | Compiler::Llc => &["ll", "bc"],
    };
    let is_source = move |&index: &usize| {
        let is_included = index > 0 && matches!(&*arguments[index - 1], "-include" | "-imacros");
        let suffix = arguments[index].rsplit_once('.').map_or("", |(_, suffix)| suffix);
        !is_included && !arguments[index].starts_with('-') && suffixes.contains(&suffix)
    };
    (0..arguments.len()).filter(is_source)
}

/// Whether the argument at `index` is an assembly file or a header that is given as an input. With `-c`, clang and gcc
/// would make a second output of it, and so refuse `-o`.
pub fn is_assembly_or_header(arguments: &[String], index: usize) -> bool {
    let previous = arguments[..index].iter().rev().find(|&word| word != "-Xclang" && word != "-Xpreprocessor");
    let is_included = previous.is_some_and(|word| matches!(&**word, "-include" | "--include" | "-imacros"));
    let suffix = arguments[index].rsplit_once('.').map_or("", |(_, suffix)| suffix);
    !is_included && !arguments[index].starts_with('-') && matches!(suffix, "s" | "S" | "sx" | "asm" | "h" | "hpp")
}

/// The object that a clang or gcc command with `-c` names.
pub fn named_object(arguments: &[String]) -> Option<&str> {
    if !arguments.iter().any(|word| word == "-c") {
        return None;
    }
    let position = arguments.iter().rposition(|word| word == "-o")?;
    arguments.get(position + 1).map(String::as_str)
}

/// The last level of optimisation that is named, as LLVM's pipelines spell it.
pub fn level(arguments: &[String], compiler: Compiler) -> Option<&str> {
    let mut levels = arguments.iter().filter_map(|argument| match (compiler, argument.as_str()) {
        (Compiler::Rustc, "-O") => Some("3"),
        (Compiler::Rustc, option) => {
            let (_, level) = option.split_once("opt-level=").or(option.split_once("opt_level="))?;
            Some(level)
        }
        (_, "-O" | "-Og") => Some("1"),
        (_, "-Ofast" | "-O4") => Some("3"),
        (_, option) => {
            // A level is one character, which rules out options such as `-ObjC`.
            let level = option.strip_prefix("-O")?.trim_start_matches('=');
            if level.len() == 1 { Some(level) } else { None }
        }
    });
    levels.next_back()
}

/// The options that reach LLVM, without those that choose the passes or their level.
pub fn for_llvm(arguments: &[String], compiler: Compiler) -> Vec<String> {
    let follows = |index: usize, options: &[&str]| index > 0 && options.contains(&&*arguments[index - 1]);
    let source = source_position(arguments, compiler);
    let mut options = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        match compiler {
            Compiler::Rustc => {
                let list = argument.strip_prefix("llvm-args=").unwrap_or_default();
                options.extend(list.split_whitespace().map(str::to_owned));
            }
            Compiler::Opt | Compiler::Llc => {
                let name = argument.trim_start_matches('-').split('=').next().unwrap_or_default();
                let is_choice = argument.starts_with('-') && (matches!(name, "passes" | "p") || name.starts_with('O'));
                let is_left_out = is_choice || follows(index, &["-passes", "--passes", "-p"]) || source == Some(index);
                if !is_left_out {
                    options.push(argument.clone());
                }
            }
            Compiler::Clang | Compiler::Gcc => {
                if follows(index, &["-mllvm"]) {
                    options.push(argument.clone());
                }
            }
        }
    }
    options
}

/// Removes `NAME VALUE` or `NAME=VALUE` from before any `--`.
pub fn take_option(arguments: &mut Vec<String>, name: &str) -> Option<String> {
    let mut own = arguments.iter().take_while(|&word| word != "--");
    let position = own.position(|word| word.split('=').next() == Some(name))?;
    match arguments.remove(position).split_once('=') {
        Some((_, value)) => Some(value.to_owned()),
        None if position < arguments.len() => Some(arguments.remove(position)),
        None => None,
    }
}

/// A list of sanitizers without control-flow integrity, which needs LTO. None if no other is left.
pub(super) fn without_cfi(sanitizers: &str) -> Option<String> {
    let others: Vec<&str> = sanitizers.split(',').filter(|name| !name.starts_with("cfi")).collect();
    if others.is_empty() { None } else { Some(others.join(",")) }
}

/// One of rustc's `-Z` options, as we can pass it on. None if it needs LTO, or writes a file.
fn rest_of_unstable(option: &str) -> Option<String> {
    const NEEDING_LTO: [&str; 3] = ["virtual-function-elimination", "split-lto-unit", "sanitizer-cfi-"];
    const OUTPUTS: [&str; 12] = [
        "dump-dep-graph",
        "dump-mir",
        "dump-mono-stats",
        "llvm-time-trace",
        "metrics-dir",
        "nll-facts",
        "print-codegen-stats-json",
        "profile-closures",
        "remark-dir",
        "self-profile",
        "split-dwarf-out-dir",
        "temps-dir",
    ];
    match option.strip_prefix("sanitizer=") {
        Some(list) => without_cfi(list).map(|list| format!("sanitizer={list}")),
        None if NEEDING_LTO.iter().chain(&OUTPUTS).any(|name| option.replace('_', "-").starts_with(name)) => None,
        None => Some(option.to_owned()),
    }
}

/// Removes rustc's output options. It also writes every codegen option that stays as two words, `-C` and `NAME=VALUE`.
pub fn without_rust_outputs(arguments: Vec<String>) -> FilteredArguments {
    const OPTIONS: [&str; 7] = ["-o", "--out-dir", "--emit", "--error-format", "--json", "--cap-lints", "--print"];
    const CODEGEN: [&str; 5] = ["incremental", "codegen-units", "split-debuginfo", "save-temps", "extra-filename"];
    let mut kept = FilteredArguments { arguments: Vec::new(), had_lto: false };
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
            kept.arguments.extend(rest_of_unstable(&option).map(|option| format!("-Z{option}")));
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
    use crate::compiler::outputs::without_c_outputs;

    fn kept(filter: fn(Vec<String>) -> FilteredArguments, line: &str) -> (String, bool) {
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
    fn the_last_level_counts() {
        let of = |line: &str, compiler| {
            level(&Vec::from_iter(line.split(' ').map(String::from)), compiler).map(String::from)
        };
        assert_eq!(of("-O2 -ObjC -Os a.c", Compiler::Clang).unwrap(), "s");
        assert_eq!(of("-O2 -O0", Compiler::Clang).unwrap(), "0");
        assert_eq!(of("-g a.c", Compiler::Clang), None);
        assert_eq!(of("-O a.rs", Compiler::Rustc).unwrap(), "3");
        assert_eq!(of("-C opt-level=z -g", Compiler::Rustc).unwrap(), "z");
    }

    #[test]
    fn the_preprocessor_keeps_its_other_options() {
        assert_eq!(kept(without_c_outputs, "-Wp,-MD,f,-DX -Wp,-DY,-MMD,g,-MP,-MT,t").0, "-Wp,-DX -Wp,-DY");
    }

    #[test]
    fn llvms_tools_lose_their_outputs_with_one_dash_or_two() {
        let line = "-S --passes=sroa a.ll -o b.ll --filetype obj -o=c -opt-bisect-limit=3 -disable-output -O2";
        assert_eq!(kept(without_tool_outputs, line).0, "--passes=sroa a.ll -O2");
    }

    #[test]
    fn llvms_own_options_are_found_in_each_kind_of_command() {
        for (compiler, line) in [
            (Compiler::Clang, "-O2 -mllvm -x=1 -DA a.c -mllvm -y"),
            (Compiler::Rustc, "a.rs -C llvm-args=-x=1 -C opt-level=3 -C llvm-args=-y"),
            (Compiler::Opt, "-x=1 -p sroa a.ll --passes=dse -O2 -y"),
        ] {
            assert_eq!(for_llvm(&Vec::from_iter(line.split(' ').map(str::to_owned)), compiler), ["-x=1", "-y"]);
        }
    }

    #[test]
    fn what_needs_lto_goes_with_it() {
        assert_eq!(kept(without_c_outputs, "-flto -fno-lto a.c"), ("a.c".into(), false));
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
