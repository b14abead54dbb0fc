//! The entry point of the loader's fuzz target: everything that reads an object or a snapshot, its code and
//! call frame information included.

use crate::diff::{Comparable, Diff};
use crate::explain::Target;
use crate::input::{Bytes, Image, Input, Member, Search};
use crate::load::Loader;
use crate::measure::Request;
use crate::model::{Detail, Filter, Measure, snapshot};

/// Errors are fine; a panic, a hang or a huge allocation is a bug.
pub fn fuzz_loader(data: &[u8]) {
    let _ = snapshot::read(data);
    let (member, search) = (Member { bytes: Bytes::new(data.to_vec()), ..Member::default() }, Search::default());
    let _ = crate::compat::statistics(&member);
    let Ok(input) = Input::of_file("fuzz".into(), member.clone(), &search) else { return };
    let Ok(build) = crate::measure::measure(&input, &search, Detail::Lines) else { return };
    let all = build.tally().all();
    for measure in [Measure::Usable, Measure::Backtrace] {
        let request = Request { measure, keeps_findings: true, ..Detail::Lines.into() };
        let Ok(audited) = crate::measure::measure(&input, &search, request) else { continue };
        let counts = audited.tally().all();
        let ledger = if measure == Measure::Usable { counts.ledgers().usable } else { counts.ledgers().backtrace };
        assert_eq!(counts.coverage(), ledger.usable_share());
    }
    assert!(all.covered_bytes() <= all.scope_bytes);
    Diff::new(&Comparable::borrowing(&build, &build), &Filter::default(), &[]);

    let (Ok(image), Some((file, lines))) = (Image::load(&member, &search), build.line_table.lines.iter().next()) else {
        return;
    };
    let (images, loader) = ([image], Loader::default());
    let target = Target::new("fuzz".into(), &images, Vec::new(), &loader);
    lines.numbers().take(4).for_each(|line| drop(target.at_line(file, line, 2)));
}
