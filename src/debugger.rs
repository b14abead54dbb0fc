//! Whether the gdb on this machine misses locations that a build has.
//!
//! In split DWARF 5, LLVM writes a location list as a base address and offsets from it. gdb 13 leaves the base out, so
//! such an entry does not match. A version number cannot be trusted to tell, so gdb is asked about parameters whose
//! locations cover their whole function. It is at fault only if it misses more of them than it finds.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use gimli::constants as dw;
use wait_timeout::ChildExt;

use crate::dwarf::{Body, Program, Value};
use crate::load::Loader;
use crate::measure::coverage::Coverage;
use crate::measure::plan::Plan;
use crate::model::{Build, Detail, LocationKind};

/// One failure could be an accident, such as another function of the same name.
const MIN_MISSED: usize = 2;
const MAX_SAMPLES: usize = 12;
const GDB_TIMEOUT: Duration = Duration::from_secs(5);

pub struct MisreadLists {
    pub gdb_version: String,
    pub parameters_tried: usize,
    pub parameters_missed: usize,
}

/// A parameter with a location list that has no gap, so that it does not matter where gdb looks.
struct Sample {
    symbol: String,
    parameter: String,
}

/// Returns None unless gdb is seen to miss locations. Only for split DWARF 5 from LLVM is the file read again and
/// gdb started.
pub fn misread_lists(build: &Build, path: &Path, loader: &Loader) -> Option<MisreadLists> {
    // rustc's producer starts with "clang LLVM" too.
    let is_affected = build.sections.contains_key(".debug_loclists.dwo")
        && build.units.iter().any(|unit| unit.producer.contains("clang"));
    if !is_affected || build.is_from_snapshot || path.is_dir() {
        return None;
    }
    let (images, _) = loader.images(path).ok()?;
    let [image] = &images[..] else { return None };
    let samples = samples(&Program::open(image));
    if samples.len() < MIN_MISSED {
        return None;
    }
    let answer = ask_gdb(path, &samples)?;
    // Any other answer, as for a location that gdb cannot translate, says nothing either way.
    let missed = answer.matches("has been optimized out").count();
    let found = answer.matches("Scope: 0x").count();
    if missed < MIN_MISSED || missed <= found {
        return None;
    }
    let version = answer.lines().find(|line| line.starts_with("GNU gdb"))?.split_whitespace().last()?;
    Some(MisreadLists { gdb_version: version.to_owned(), parameters_tried: samples.len(), parameters_missed: missed })
}

fn samples(program: &Program<'_>) -> Vec<Sample> {
    let mut found = Vec::new();
    let (mut body, mut coverage) = (Body::new(program), Coverage::new(program));
    for &id in &program.code_units {
        let unit = program.unit(id);
        if unit.skeleton.is_none() || unit.header.version() < 5 || unit.is_from_gcc() {
            continue;
        }
        for function in Plan::new(program, &[id], Detail::Units).units.iter().flat_map(|unit| &unit.functions) {
            if body.read(function.id).is_ok() {
                found.extend(sample_of(program, &body, &mut coverage));
            }
            if found.len() == MAX_SAMPLES {
                return found;
            }
        }
    }
    found
}

fn sample_of<'p>(program: &'p Program<'p>, body: &Body<'p>, coverage: &mut Coverage<'p>) -> Option<Sample> {
    let function = body.frames[0].entry;
    // gdb would also look in its inlined copies, where the parameter may really be missing.
    if function.has(dw::DW_AT_abstract_origin) {
        return None;
    }
    let symbol = program.linkage_name(function).or_else(|| program.name(function))?;
    for variable in body.variables.iter().filter(|it| it.frame == 0 && it.is_parameter()) {
        let location = variable.location.and_then(|holder| holder.get(dw::DW_AT_location));
        if matches!(location, None | Some(Value::Block(_))) {
            continue;
        }
        coverage.read(variable, body.scope_of(variable)).ok()?;
        let plain = coverage.ranges.iter().filter(|range| {
            !range.is_partial
                && matches!(range.kind, LocationKind::Register | LocationKind::Memory | LocationKind::EntryValue)
        });
        let covered: u64 = plain.map(|range| range.span.end - range.span.start).sum();
        if covered == body.scope_bytes_of(variable)
            && let Some(parameter) = program.name(variable.entry)
            && is_one_word(&symbol)
            && is_one_word(&parameter)
            // gdb could take an inner variable of that name, which may really be missing.
            && body.variables.iter().filter(|it| program.name(it.entry).as_ref() == Some(&parameter)).count() == 1
        {
            return Some(Sample { symbol: symbol.into_owned(), parameter: parameter.into_owned() });
        }
    }
    None
}

/// Names come from the user's file and go into a gdb command, so they must hold nothing that gdb could run.
fn is_one_word(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// All that gdb prints. None if there is no gdb, or it takes too long.
fn ask_gdb(path: &Path, samples: &[Sample]) -> Option<String> {
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off"]);
    gdb.args(["-ex", "show version"]);
    for Sample { symbol, parameter } in samples {
        // This looks a location up as `print` does, and needs no running program.
        gdb.arg("-ex").arg(format!("maint agent-eval -at {symbol}, {parameter}"));
    }
    let mut printed = tempfile::tempfile().ok()?;
    gdb.arg(std::path::absolute(path).ok()?).env("LC_ALL", "C").stdin(Stdio::null());
    let mut child = gdb.stdout(printed.try_clone().ok()?).stderr(printed.try_clone().ok()?).spawn().ok()?;
    if !matches!(child.wait_timeout(GDB_TIMEOUT), Ok(Some(_))) {
        child.kill().and_then(|()| child.wait()).ok()?;
        return None;
    }
    let mut answer = String::new();
    printed.rewind().and_then(|()| printed.read_to_string(&mut answer)).ok()?;
    Some(answer)
}
