//! Reading how an image was made: checksums, command lines, and the code that has no variable information.

use std::collections::BTreeMap;

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dwarf::{Program, Unit, UnitId};
use crate::input::{FileSymbols, Image, Symbol};
use crate::model::provenance::{Provenance, SymbolOnlyFunction, crate_of_part, short_checksum};
use crate::model::toolchain::Toolchain;
use crate::model::{Build, CompileUnit, Span, add, paths, spans};

/// Functions that the C runtime, the linker or the compiler adds, which no flag of the user's describes.
const RUNTIME_FUNCTIONS: [&str; 14] = [
    "_start",
    "_init",
    "_fini",
    "deregister_tm_clones",
    "register_tm_clones",
    "__do_global_dtors_aux",
    "frame_dummy",
    "call_weak_fn",
    "_dl_relocate_static_pie",
    "__libc_csu_init",
    "__libc_csu_fini",
    "__stack_chk_fail_local",
    "__clang_call_terminate",
    "atexit",
];
/// Prefixes of more such symbols: thunks, outlined code, and the labels of ARM's mapping symbols.
const RUNTIME_PREFIXES: [&str; 7] = ["_ZTh", "_ZTv", "_ZTc", "__x86.get_pc_thunk", "OUTLINED_FUNCTION_", "$", ".L"];
/// The crates of Rust's standard library, some of which come without debug info, and the compiler's own shims.
const STANDARD_CRATES: [&str; 19] = [
    "__rustc",
    "addr2line",
    "adler",
    "adler2",
    "alloc",
    "compiler_builtins",
    "core",
    "gimli",
    "hashbrown",
    "libc",
    "memchr",
    "miniz_oxide",
    "object",
    "panic_abort",
    "panic_unwind",
    "rustc_demangle",
    "std",
    "std_detect",
    "unwind",
];

/// What the symbol table says, which can be read while the debug info is.
pub struct Symbols {
    pub functions: Vec<Symbol>,
    files: FileSymbols,
}

impl Symbols {
    pub fn of(image: &Image) -> Self {
        Self { functions: image.symbols(), files: image.file_symbols() }
    }
}

/// `listed` are the build's units, and `described` is the set of addresses of its functions.
///
/// `described` is None if other files have supplied some of this image's code. The code that is left over then
/// need not lack debug info, so no symbols are counted.
pub fn read(
    program: &Program<'_>,
    listed: &[UnitId],
    build: &Build,
    symbols: Symbols,
    described: Option<&[Span]>,
) -> Provenance {
    let units: Vec<_> = listed.iter().map(|&id| program.unit(id)).zip(&build.units).collect();
    let mut provenance = Provenance {
        checksums: checksums_of_declaring_files(&units, build),
        command_lines: command_lines(program, &units),
        ..Provenance::default()
    };
    let has_variables = |(unit, summary): &&(&Unit<'_>, &CompileUnit)| {
        program.will_read(&unit.header);
        !lacks_variable_information(unit, summary)
    };
    // A source may have several units. It counts as lines-only if none of them has variable information.
    let with_variables: FxHashSet<&str> = units.par_iter().filter(has_variables).map(|(_, it)| it.source()).collect();
    let (mut lines_only_code, mut ranges) = (Vec::new(), Vec::new());
    for (unit, summary) in units.iter().filter(|(_, summary)| !with_variables.contains(summary.source())) {
        let bytes = provenance.lines_only_sources.entry(summary.source().to_owned()).or_default();
        add(bytes, summary.tally.code.function_bytes);
        // A split unit leaves its ranges with its skeleton.
        let root = unit.skeleton.map_or(*unit, |id| program.unit(id)).root();
        if root.is_ok_and(|root| program.live_ranges(&root, &mut ranges).is_ok()) {
            lines_only_code.extend(ranges.iter().map(|&span| (span, summary.source())));
        }
    }
    lines_only_code.sort_unstable_by_key(|(span, _)| span.start);
    if let Some(described) = described {
        add_symbols(&mut provenance, program.image, symbols, &build.units, described, &lines_only_code);
    }
    provenance
}

fn checksums_of_declaring_files(units: &[(&Unit<'_>, &CompileUnit)], build: &Build) -> BTreeMap<String, u64> {
    if !units.iter().any(|(unit, _)| unit.has_checksums()) {
        return BTreeMap::new();
    }
    let declaring: FxHashSet<&str> = build.functions.iter().map(|function| &*function.file).collect();
    let is_declaring = |path: &str| declaring.contains(path);
    units.par_iter().filter_map(|(unit, _)| checksums_in(unit, is_declaring)).flatten_iter().collect()
}

/// Half of the MD5 of each file for which a line table has it.
pub fn checksums(program: &Program<'_>) -> BTreeMap<String, u64> {
    program.code_units.iter().filter_map(|&id| checksums_in(program.unit(id), |_| true)).flatten().collect()
}

fn checksums_in(unit: &Unit<'_>, is_wanted: impl Fn(&str) -> bool) -> Option<Vec<(String, u64)>> {
    if !unit.has_checksums() {
        return None;
    }
    let program = unit.line_program()?.ok()?;
    // Only version 5 has checksums, and it counts files from 0.
    let files = (0..).zip(program.header().file_names()).filter_map(|(index, file)| {
        let path = unit.file_path(index).filter(|path| is_wanted(path))?;
        Some((path.to_string(), short_checksum(*file.md5())))
    });
    Some(files.filter(|&(_, checksum)| checksum != 0).collect())
}

/// Matches the recorded command lines to units. A line belongs to the unit whose file it names. If there is only
/// one line, it also belongs to every unit whose producer it starts with.
fn command_lines(program: &Program<'_>, units: &[(&Unit<'_>, &CompileUnit)]) -> BTreeMap<String, String> {
    let lines = program.image.command_lines();
    let by_word: FxHashMap<&str, &String> =
        lines.iter().flat_map(|line| line.split(' ').map(move |word| (word, line))).collect();
    let line_of = |unit: &Unit<'_>, summary: &CompileUnit| {
        program.will_read(&unit.header);
        if let Some(flags) = unit.root_string(dw::DW_AT_APPLE_flags) {
            return Some(String::from_utf8_lossy(flags).into_owned());
        }
        let named = by_word.get(&*String::from_utf8_lossy(unit.name)).or(by_word.get(summary.path.as_str()));
        match (named, &lines[..]) {
            (Some(&line), _) => Some(line.clone()),
            (None, [only]) if only.starts_with(&summary.producer) => Some(only.clone()),
            (None, _) => None,
        }
    };
    let with_source = |(unit, summary): &(&Unit<'_>, &CompileUnit)| {
        let line = line_of(unit, summary)?;
        Some((summary.source().to_owned(), line))
    };
    units.par_iter().filter_map(with_source).collect()
}

/// Whether the unit is lines-only: built with `-g1` or `-gline-tables-only`.
///
/// Having no variables is not enough, since the source may declare none. Full debug info also shows in types and
/// prototypes, in GCC's flags, and in the frame base that clang gives every function.
fn lacks_variable_information(unit: &Unit<'_>, summary: &CompileUnit) -> bool {
    let is_clang = summary.producer.contains("clang version");
    let shows_full_information = || {
        let mut cursor = unit.root().and_then(|root| root.descendants()).ok()?;
        while let Some((entry, _)) = cursor.next().ok()? {
            // Even with lines only, clang declares the callees of its call sites, as prototyped.
            let is_typed =
                entry.has(dw::DW_AT_type) || (entry.has(dw::DW_AT_prototyped) && !entry.has(dw::DW_AT_declaration));
            // dwz may have moved all that has a type to a unit which this one imports.
            let is_shared = entry.tag() == dw::DW_TAG_imported_unit && summary.tally.all().variables() > 0;
            if is_typed || is_shared || (is_clang && entry.has(dw::DW_AT_frame_base)) {
                return Some(true);
            }
        }
        Some(false)
    };
    // GCC's LTO puts the code of all sources in artificial units, and their types in units of their own.
    summary.language != "Assembly"
        && !unit.is_artificial()
        && shows_full_information() == Some(false)
        && !Toolchain::new(&summary.producer, None).asks_for_variables()
}

/// Whether some code can come from Rust's standard library, or from rustc itself. A program that links the library
/// dynamically has none of its units, and still has the `main` that rustc writes.
fn has_rust_library(units: &[CompileUnit]) -> bool {
    units.iter().any(|unit| unit.is_prebuilt() || unit.language == "Rust")
}

/// Whether a symbol is part of Rust's standard library, by the crate that the symbol table files it under, or else
/// by the start of its path.
fn is_standard(symbol: &str, file: &str) -> bool {
    let path = rustc_demangle::try_demangle(symbol).map(|path| format!("{path:#}")).unwrap_or_default();
    let before_colons = path.split("::").next().unwrap_or_default();
    let first_crate = before_colons.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    // Only the standard library has methods of `<str>` and its like.
    let is_standard_path = STANDARD_CRATES.contains(&first_crate) || before_colons.ends_with('>');
    // rustc writes the `main` that starts the runtime, and the shims in `__rustc`.
    symbol == "main"
        || first_crate == "__rustc"
        || STANDARD_CRATES.contains(&file)
        // Fat LTO files the standard library's code under the program's own crate.
        || (is_standard_path && (file.is_empty() || is_prebuilt_symbol(symbol)))
}

/// Whether a symbol of the standard library is one that came compiled, as opposed to a generic function that one of
/// the user's crates instantiated. The library is mangled by scheme v0, in which a symbol names every crate involved.
fn is_prebuilt_symbol(symbol: &str) -> bool {
    let Ok(demangled) = rustc_demangle::try_demangle(symbol) else { return false };
    // Each crate is written `name[hash]`.
    let with_hashes = demangled.to_string();
    let before_hashes = with_hashes.rsplit('[').skip(1);
    let mut crates = before_hashes.filter_map(|text| text.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    symbol.starts_with("_R") && crates.all(|name| name.is_empty() || STANDARD_CRATES.contains(&name))
}

/// Counts each function that has a symbol and no entry. One that lies in a lines-only source adds to that source.
fn add_symbols(
    provenance: &mut Provenance,
    image: &Image,
    Symbols { functions: mut symbols, files }: Symbols,
    units: &[CompileUnit],
    described: &[Span],
    lines_only_code: &[(Span, &str)],
) {
    provenance.lacks_symbols = symbols.is_empty() && image.code.size > spans::length(described);

    symbols.sort_by_key(|symbol| (symbol.address, std::cmp::Reverse(symbol.size)));
    let sharing_code = symbols.chunk_by(|a, b| a.address == b.address).filter(|same| same.len() > 1);
    provenance.symbols_sharing_code =
        sharing_code.map(|same| same.iter().map(|it| it.name.clone()).collect()).collect();
    symbols.dedup_by_key(|symbol| symbol.address);
    let has_standard_library = has_rust_library(units);
    // Mach-O and COFF record no sizes, so there a function ends where the next begins.
    let is_sized = symbols.iter().any(|symbol| symbol.size > 0);
    for (index, symbol) in symbols.iter().enumerate() {
        let is_runtime = RUNTIME_FUNCTIONS.contains(&symbol.name.as_str())
            || RUNTIME_PREFIXES.iter().any(|prefix| symbol.name.starts_with(prefix));
        let next = symbols.get(index + 1).map_or(u64::MAX, |next| next.address);
        let end = if is_sized { next.min(symbol.address.saturating_add(symbol.size)) } else { next };
        let bytes = image.code.length_of_first_range_in(Span { start: symbol.address, end });
        if is_runtime || bytes == 0 || spans::contains(described, symbol.address) {
            continue;
        }
        let before = lines_only_code.partition_point(|(span, _)| span.start <= symbol.address);
        match lines_only_code[..before].last().filter(|(span, _)| symbol.address < span.end) {
            Some((_, source)) => add(provenance.lines_only_sources.entry((*source).to_owned()).or_default(), bytes),
            None => {
                let file =
                    files.owners.get(&symbol.address).map_or_else(String::new, |&it| short_name(&files.names[it]));
                if !(has_standard_library && is_standard(&symbol.name, &file)) {
                    provenance.symbol_only_functions.push(SymbolOnlyFunction {
                        symbol: symbol.name.clone(),
                        file,
                        bytes,
                    });
                }
            }
        }
    }

    provenance.symbol_only_files = files_without_units(&files, units);
}

/// The name of a file without its folders, or of a crate without the hash and number of its part.
fn short_name(file: &str) -> String {
    crate_of_part(file).unwrap_or(paths::file_name(file)).to_owned()
}

/// The files and crates that the symbol table names and no unit does.
fn files_without_units(files: &FileSymbols, units: &[CompileUnit]) -> Vec<String> {
    let has_standard_library = has_rust_library(units);
    let mut found = Vec::new();
    // Two files may share a name, so each unit accounts for one symbol.
    let mut unmatched: FxHashMap<&str, usize> = FxHashMap::default();
    for unit in units {
        *unmatched.entry(paths::file_name(&unit.path)).or_default() += 1;
    }
    let crates: FxHashSet<&str> = units.iter().filter_map(CompileUnit::crate_name).collect();
    let mut crates_found = FxHashSet::default();
    // rustc names the part that holds its shims by a hash.
    let is_hash = |name: &str| has_standard_library && !name.contains('.');
    for name in files.names.iter().filter(|name| !name.is_empty() && *name != "crtstuff.c" && !is_hash(name)) {
        let lacks_unit = match (crate_of_part(name), unmatched.get_mut(paths::file_name(name))) {
            (Some(name), _) => !crates.contains(name) && !STANDARD_CRATES.contains(&name) && crates_found.insert(name),
            (None, Some(count @ 1..)) => {
                *count -= 1;
                false
            }
            (None, _) => true,
        };
        if lacks_unit {
            found.push(short_name(name));
        }
    }
    found
}
