//! Whether a build can serve as the reference for another: it must be unoptimised, and of the same source.

use std::collections::BTreeMap;

use super::executable::Executable;
use crate::diff::Pairing;
use crate::error::{Error, Result};
use crate::measure::checksums;
use crate::model::SourceFunction;
use crate::model::paths::Root;

/// The paths of the reference's units that have variables and are optimised. The reference is refused if all of its
/// units are like that, or if the one with `main` is.
pub fn optimised_units(reference: &Executable<'_>) -> Result<Vec<String>> {
    let (build, root) = (&reference.build, Root::of(&reference.build));
    let programs = reference.binaries.iter().map(|binary| binary.program);
    let code_units = programs.flat_map(|program| program.code_units.iter().map(move |&id| (program, id)));
    let (mut optimised, mut has_unoptimised) = (Vec::new(), false);
    for ((program, id), unit) in code_units.zip(&build.units) {
        if unit.tally.all().variables() == 0 {
            continue;
        }
        if program.is_unoptimised(program.unit(id)) {
            has_unoptimised = true;
        } else {
            optimised.push(&unit.path);
        }
    }
    let refusal = |path: &str| {
        let path = root.relative(path);
        let cause = format_args!("is optimised ({path}), so it cannot be the reference; give a build with -O0 first");
        Error::in_file(&reference.name, cause)
    };
    let mains = build.functions.iter().filter(|function| &*function.name == "main");
    let copies_of_main = mains.flat_map(|function| &function.by_unit);
    let units_with_main: Vec<_> = copies_of_main.map(|(unit, _)| &build.units[*unit as usize].path).collect();
    if let Some(path) = optimised.iter().find(|path| units_with_main.contains(path)) {
        return Err(refusal(path));
    }
    if !has_unoptimised && let Some(path) = optimised.first() {
        return Err(refusal(path));
    }
    Ok(optimised.iter().map(|path| root.relative(path).to_owned()).collect())
}

/// Refuses a build that describes no variables. Call this once all its executables and shared libraries are known,
/// since all the variables may be in one that is loaded late.
pub fn check_variables(executable: &Executable<'_>, flags: &str) -> Result<()> {
    if executable.build.tally().all().variables() == 0 {
        return Err(Error::in_file(&executable.name, format_args!("describes no variables; build with {flags}")));
    }
    Ok(())
}

/// Refuses a reference whose source differs from the build's, where checksums or the lines of functions show that.
pub fn check_same_source(reference: &Executable<'_>, build: &Executable<'_>, pairing: &Pairing<'_>) -> Result<()> {
    // The pairs of functions, by file. A file whose path differs between the builds is left out, since each build may
    // have generated its own.
    let mut by_file: BTreeMap<&str, Vec<[&SourceFunction; 2]>> = BTreeMap::new();
    for pair in pairing.functions.pairs.iter().filter(|pair| !pair.is_uncertain) {
        let (old, new) = (&reference.build.functions[pair.old], &build.build.functions[pair.new]);
        let file = pairing.new_root.relative(&new.file);
        if pairing.old_root.relative(&old.file) == file && old.name == new.name {
            by_file.entry(file).or_default().push([old, new]);
        }
    }
    let (old_checksums, new_checksums) = (checksums_of(reference), checksums_of(build));
    // Lines can be compared only between builds by the same compilers. Others may have different headers, and may
    // choose different lines of a long declaration as the function's line.
    let has_same_compilers = reference.compilers() == build.compilers();
    for (file, functions) in by_file {
        let [old, new] = functions[0];
        let evidence = match (old_checksums.get(&*old.file), new_checksums.get(&*new.file)) {
            // The system's headers are not the user's source.
            _ if file.starts_with("/usr/") => None,
            (Some(old), Some(new)) if old != new => Some("their checksums differ".to_owned()),
            (Some(_), Some(_)) => None,
            _ if has_same_compilers => shifted_function(&functions),
            _ => None,
        };
        if let Some(evidence) = evidence {
            let cause = format_args!("is built from another version of {file} than {} ({evidence})", build.name);
            return Err(Error::in_file(&reference.name, format_args!("{cause}; build both from the same source")));
        }
    }
    Ok(())
}

pub fn checksums_of(executable: &Executable<'_>) -> BTreeMap<String, u64> {
    let of_modules = executable.binaries.iter().flat_map(|binary| checksums(binary.program));
    of_modules.map(|(path, checksum)| (executable.mapped(&path), checksum)).collect()
}

/// Looks for signs of an edit in a file without a checksum, and describes the function that it has moved.
///
/// One function at another line proves nothing, since `#ifdef` can choose another definition of it. An edit moves all
/// the functions below it. So the file's last two functions must have moved by the same amount. If the last is `main`,
/// which has one definition, it is enough that it has moved.
fn shifted_function(functions: &[[&SourceFunction; 2]]) -> Option<String> {
    let [old, new] = functions.last()?;
    let shift = |[old, new]: &[&SourceFunction; 2]| i64::from(new.line) - i64::from(old.line);
    let last_shift = shift(&[old, new]);
    let before_last = functions.iter().rfind(|[other, _]| other.line < old.line);
    let is_edit = last_shift != 0 && (&*old.name == "main" || before_last.is_some_and(|it| shift(it) == last_shift));
    if is_edit {
        Some(format!("{} is at line {} in one, and {} in the other", old.name, old.line, new.line))
    } else {
        None
    }
}
