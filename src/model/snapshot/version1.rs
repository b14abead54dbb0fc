//! Version 1, which is only read. These types are the format, field by field, and never change.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::decode_whole;
use crate::error::Result;
use crate::model::{self, GapKind, LocationKind};

pub fn read(body: &[u8]) -> Result<model::Build> {
    decode_whole::<Build>(body).map(Into::into)
}

#[derive(Deserialize)]
struct Build {
    units: Vec<Unit>,
    functions: Vec<Function>,
    line_table: LineTable,
    sections: BTreeMap<String, u64>,
    code_bytes: u64,
    discarded_functions: u64,
    folded_functions: u64,
    globals: Vec<(u64, bool)>,
    undescribed_symbols: Vec<String>,
    objects_without_debug_info: Vec<String>,
    gaps: Vec<Gap>,
    oddities: Oddities,
}

#[derive(Deserialize)]
struct Unit {
    path: String,
    directory: String,
    object: String,
    language: String,
    producer: String,
    code: Code,
    parameters: Counts,
    locals: Counts,
}

#[derive(Deserialize)]
struct Function {
    name: Box<str>,
    namespace_length: u32,
    symbol: Box<str>,
    file: Arc<str>,
    line: u32,
    by_unit: Vec<(u32, Code)>,
    variables: Vec<Variable>,
    lines: Vec<Mark>,
}

#[derive(Deserialize)]
struct Variable {
    name: Box<str>,
    file: Option<Arc<str>>,
    line: u32,
    ordinal: u32,
    is_parameter: bool,
    by_unit: Vec<(u32, Counts)>,
    lines: Vec<Mark>,
}

#[derive(Deserialize)]
struct Code {
    functions: u64,
    function_bytes: u64,
    inlined_instances: u64,
    call_sites: u64,
}

#[derive(Deserialize)]
struct Counts {
    omitted: u64,
    scope_bytes: u64,
    partial_bytes: u64,
    /// In the order of [`KINDS`].
    by_kind: [u64; 7],
    histogram: [u32; 12],
}

const KINDS: [LocationKind; 7] = [
    LocationKind::Constant,
    LocationKind::Register,
    LocationKind::Memory,
    LocationKind::Computed,
    LocationKind::SeveralRegisters,
    LocationKind::ImplicitPointer,
    LocationKind::EntryValue,
];

#[derive(Deserialize)]
struct Mark {
    line: u32,
    flags: u8,
}

#[derive(Deserialize)]
struct LineTable {
    rows: u64,
    statement_rows: u64,
    bytes: u64,
    line_zero_bytes: u64,
    lines: BTreeMap<Arc<str>, Vec<u32>>,
}

#[derive(Deserialize)]
enum Gap {
    Object(String),
    SplitUnit(String),
    SupplementaryFile(String),
    CorruptUnit(String),
}

#[derive(Deserialize)]
struct Oddities {
    reversed_ranges: u64,
    undecodable_expressions: u64,
    bad_file_indices: u64,
    broken_references: u64,
    oversized_functions: u64,
}

fn all<T: Into<U>, U>(stored: Vec<T>) -> Vec<U> {
    stored.into_iter().map(Into::into).collect()
}

fn shares<T: Into<U>, U>(stored: Vec<(u32, T)>) -> Vec<(u32, U)> {
    stored.into_iter().map(|(unit, share)| (unit, share.into())).collect()
}

fn line_set(stored: Vec<Mark>) -> model::LineSet {
    stored.into_iter().map(|Mark { line, flags }| model::LineMark::new(line, flags)).collect()
}

// Every field of the model is named below, so that whoever adds one has to say what an old snapshot holds for it.

impl From<Build> for model::Build {
    fn from(stored: Build) -> Self {
        let LineTable { rows, statement_rows, bytes, line_zero_bytes, lines } = stored.line_table;
        let lines = super::line_sets(lines, BTreeMap::new());
        let oddities = stored.oddities;
        Self {
            is_from_snapshot: false,
            code_checksum: None,
            untracked_functions: None,
            classes: Default::default(),
            name: String::new(),
            measure: model::Measure::Located,
            audited_bytes: 0,
            not_audited: BTreeMap::new(),
            units: all(stored.units),
            functions: all(stored.functions),
            filtered_out: Vec::new(),
            line_table: model::LineTable { rows, statement_rows, bytes, line_zero_bytes, lines, backward_steps: None },
            sections: stored.sections,
            code_bytes: stored.code_bytes,
            discarded_functions: stored.discarded_functions,
            folded_functions: stored.folded_functions,
            globals: stored.globals,
            undescribed_symbols: stored.undescribed_symbols,
            objects_without_debug_info: stored.objects_without_debug_info,
            provenance: None,
            gaps: all(stored.gaps),
            oddities: model::Oddities {
                reversed_ranges: oddities.reversed_ranges,
                undecodable_expressions: oddities.undecodable_expressions,
                bad_file_indices: oddities.bad_file_indices,
                broken_references: oddities.broken_references,
                oversized_functions: oddities.oversized_functions,
            },
        }
    }
}

impl From<Unit> for model::CompileUnit {
    fn from(Unit { path, directory, object, language, producer, code, parameters, locals }: Unit) -> Self {
        let tally = model::Tally { code: code.into(), parameters: parameters.into(), locals: locals.into() };
        Self { path, directory, object, language, producer, tally }
    }
}

impl From<Function> for model::SourceFunction {
    fn from(Function { name, namespace_length, symbol, file, line, by_unit, variables, lines }: Function) -> Self {
        Self {
            has_no_lines: false,
            id: model::FunctionId::default(),
            name,
            namespace_length,
            linkage_name: symbol,
            file,
            line,
            by_unit: shares(by_unit),
            variables: all(variables),
            lines: line_set(lines),
            findings: Vec::new(),
        }
    }
}

impl From<Variable> for model::SourceVariable {
    fn from(Variable { name, file, line, ordinal, is_parameter, by_unit, lines }: Variable) -> Self {
        Self {
            is_static_or_constant: false,
            is_untracked: false,
            class: None,
            assignments: None,
            id: model::VariableId::default(),
            name: name.into(),
            file,
            line,
            ordinal,
            is_parameter,
            by_unit: shares(by_unit).into_iter().collect(),
            lines: line_set(lines),
        }
    }
}

impl From<Code> for model::CodeCounts {
    fn from(Code { functions, function_bytes, inlined_instances, call_sites }: Code) -> Self {
        Self { functions, function_bytes, inlined_instances, call_sites }
    }
}

impl From<Counts> for model::Counts {
    fn from(Counts { omitted, scope_bytes, partial_bytes, by_kind, histogram }: Counts) -> Self {
        let mut counts =
            Self { omitted, scope_bytes, partial_bytes, by_kind: Default::default(), histogram, audit: None };
        for (kind, bytes) in KINDS.into_iter().zip(by_kind) {
            counts.by_kind[kind as usize] = bytes;
        }
        counts
    }
}

impl From<Gap> for model::Gap {
    fn from(stored: Gap) -> Self {
        let (kind, message) = match stored {
            Gap::Object(message) => (GapKind::Object, message),
            Gap::SplitUnit(message) => (GapKind::SplitUnit, message),
            Gap::SupplementaryFile(message) => (GapKind::SupplementaryFile, message),
            Gap::CorruptUnit(message) => (GapKind::CorruptUnit, message),
        };
        Self { kind, message }
    }
}
