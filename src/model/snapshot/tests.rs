//! The fixture was written from `rich` by the last release of version 1. Never make it again.

#![allow(clippy::needless_update, reason = "a figure that is added later has to be absent from these")]

use super::columns::Columns;
use super::*;
use crate::model::*;

/// Counts whose 22 figures follow `first`.
fn counts(first: u64) -> Counts {
    let mut counts =
        Counts { omitted: first + 1, scope_bytes: 20 * first, partial_bytes: first + 2, ..Counts::default() };
    use LocationKind::*;
    let kinds = [Constant, Register, Memory, Computed, SeveralRegisters, ImplicitPointer, EntryValue];
    kinds.into_iter().zip(first + 3..).for_each(|(kind, bytes)| counts.by_kind[kind as usize] = bytes);
    counts.histogram = std::array::from_fn(|bucket| first as u32 + 10 + bucket as u32);
    counts
}

fn code(first: u64) -> CodeCounts {
    CodeCounts { functions: first + 1, function_bytes: first + 2, inlined_instances: first + 3, call_sites: first + 4 }
}

fn unit(name: &str, first: u64) -> CompileUnit {
    CompileUnit {
        path: format!("/project/src/{name}.cc"),
        directory: format!("/project/build/{name}"),
        object: format!("{name}.o"),
        language: format!("language of {name}"),
        producer: format!("producer of {name}"),
        tally: Tally { code: code(first), parameters: counts(first + 100), locals: counts(first + 200) },
        ..CompileUnit::default()
    }
}

fn lines(marks: &[(u32, u8)]) -> LineSet {
    marks.iter().map(|&(line, flags)| LineMark::new(line, flags)).collect()
}

/// A build in which no figure is zero and no two are equal.
fn rich() -> Build {
    let (statement, available, at_any_row) = (LineMark::STATEMENT, LineMark::AVAILABLE, LineMark::AVAILABLE_AT_ANY_ROW);
    let parameter = SourceVariable {
        name: "size".into(),
        file: None,
        line: 41,
        ordinal: 2,
        is_parameter: true,
        by_unit: [(0, counts(3000)), (1, counts(3100))].into_iter().collect(),
        lines: lines(&[(42, statement | available | at_any_row), (43, at_any_row), (45, statement)]),
        ..SourceVariable::default()
    };
    let local = SourceVariable {
        id: VariableId { function: FunctionId(0), position: 1 },
        name: "slot".into(),
        file: Some("/project/src/macros.h".into()),
        line: 77,
        ordinal: 3,
        is_parameter: false,
        by_unit: [(1, counts(3200))].into_iter().collect(),
        lines: lines(&[(43, 0), (45, statement | at_any_row)]),
        ..SourceVariable::default()
    };
    let function = SourceFunction {
        name: "outer::inner::Table::grow".into(),
        namespace_length: 12,
        linkage_name: "_ZN5outer5inner5Table4growEi".into(),
        file: "/project/src/table.h".into(),
        line: 40,
        by_unit: vec![(0, code(4000)), (1, code(4100))],
        variables: vec![parameter, local],
        lines: lines(&[(42, statement), (43, 0), (45, statement)]),
        ..SourceFunction::default()
    };
    let by_file = [
        ("/project/src/a.cc", lines(&[(5, 0), (9, 0)])),
        ("/project/src/table.h", lines(&[(42, 0), (43, 0), (45, 0)])),
    ];
    let gap = |kind, message: &str| Gap { kind, message: message.into() };
    Build {
        units: vec![unit("a", 1000), unit("b", 2000)],
        functions: vec![function],
        line_table: LineTable {
            rows: 5004,
            statement_rows: 5003,
            bytes: 5002,
            line_zero_bytes: 5001,
            lines: by_file.into_iter().map(|(file, lines)| (file.into(), lines)).collect(),
            ..LineTable::default()
        },
        sections: [(".debug_info".into(), 6001), (".debug_line".into(), 6002)].into(),
        code_bytes: 7001,
        discarded_functions: 7002,
        folded_functions: 7003,
        globals: vec![(8001, true), (8002, false), (u64::MAX, true)],
        undescribed_symbols: vec!["_start".into(), "memcpy".into()],
        objects_without_debug_info: vec!["bare.o".into()],
        gaps: vec![
            gap(GapKind::Object, "an object"),
            gap(GapKind::SplitUnit, "a split unit"),
            gap(GapKind::SupplementaryFile, "a supplementary file"),
            gap(GapKind::CorruptUnit, "a corrupt unit"),
        ],
        oddities: Oddities {
            reversed_ranges: 9001,
            undecodable_expressions: 9002,
            bad_file_indices: 9003,
            broken_references: 9004,
            oversized_functions: 9005,
        },
        ..Build::default()
    }
}

#[test]
fn version_1_keeps_every_figure() {
    assert_eq!(read(include_bytes!("../../../tests/data/version-1-rich.dbgstats")).unwrap(), rich());
}

#[test]
fn what_is_written_is_read() {
    let mut build = Build { measure: Measure::Backtrace, ..rich() };
    let copied = LineMark { copies: Copies { all: 300, lacking: 7 }, ..LineMark::new(42, LineMark::STATEMENT) };
    let dead = LineMark { need: Some(Need::Dead), ..LineMark::new(99, 0) };
    build.functions[0].variables[0].lines = [copied, dead].into_iter().collect();
    build.line_table.backward_steps = Some(3);
    build.line_table.lines.insert("b.cc".into(), lines(&[(7, LineMark::STATEMENT), (8, 0)]));
    let (expected, mut file) = (build.clone(), Vec::new());
    write(&mut build, &mut file).unwrap();
    assert_eq!(read(&file).unwrap(), expected);
}

#[test]
fn a_body_that_packs_past_the_limit_is_padded_until_it_is_read() {
    let (strict, lax) = (Expansion { free_bytes: 100, times: 10 }, Expansion { free_bytes: 1 << 20, times: 10 });
    let body = vec![7; 100_000];
    assert_eq!(strict.unpack(&strict.pack(&body).unwrap()).unwrap(), body);
    assert!(strict.unpack(&lax.pack(&body).unwrap()).unwrap_err().to_string().contains("past the limit"));
}

#[test]
fn unknown_columns_are_passed_over_and_absent_figures_stay_unmeasured() {
    let mut writer = Columns::writer();
    writer.optional("newer", [&mut Some(5u64)]).unwrap();
    writer.optional("known", [&mut Some(6u64)]).unwrap();
    writer.field("rows", [&mut (1u64 << 40)]).unwrap();
    let body = writer.finish().unwrap();

    let (mut reader, mut known, mut absent) = (Columns::reader(&body).unwrap(), None::<u64>, None::<u64>);
    reader.optional("known", [&mut known]).unwrap();
    reader.optional("absent", [&mut absent]).unwrap();
    assert_eq!((known, absent), (Some(6), None));
    assert!(reader.field("required", [&mut 0u64]).is_err());
    assert!(reader.table("rows", [&mut Vec::<u64>::new()]).is_err());
}
