//! The explorer of an audit, with a list of findings for each cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::build::{counts_of, with_variables};
use super::figures::{Figure, FigureColumn, Unit, figures, headings};
use super::lists::{Entry, Label, List};
use super::{Contents, Item, Kind, worst_first};
use crate::input::Sources;
use crate::model::paths::Root;
use crate::model::{Build, Cause, Finding, Ledgers, SourceFunction};
use crate::report::Explorer;
use crate::report::text::{grouped, printable};
use crate::view::audit::{amount, line_in_listing, target_of, variable_of};
use crate::view::listing::{Column, Listing, Remark};
use crate::view::marker::Marker;

/// How many addresses a remark names when it stands for several findings. The list for their cause has them all.
const ADDRESSES_NAMED: usize = 4;

pub fn of_audit(build: &Build, root: &Root, has_code: bool, sources: &Sources) -> Explorer {
    const COLUMNS: [FigureColumn<Ledgers>; 6] = [
        FigureColumn("Bytes in scope", Unit::Count, |it| Figure::Count(it.usable.scope)),
        FigureColumn("Taken off", Unit::Count, |it| Figure::Count(it.usable.all_taken_off())),
        FigureColumn("Claimed", Unit::Percent, |it| Figure::share(it.usable.claimed_share())),
        FigureColumn("Usable", Unit::Percent, |it| Figure::share(it.usable.usable_share())),
        FigureColumn("Backtrace", Unit::Percent, |it| Figure::share(it.backtrace.usable_share())),
        FigureColumn("Taken off at calls", Unit::Count, |it| Figure::Count(it.backtrace.all_taken_off())),
    ];
    // The last two are about calls, which are known only from the code.
    let columns = if has_code { &COLUMNS } else { &COLUMNS[..4] };
    let items = with_variables(build).map(|function| {
        let ledgers = counts_of(function).ledgers();
        let rank = Reverse((ledgers.usable.all_taken_off(), ledgers.backtrace.all_taken_off(), ledgers.usable.scope));
        (rank, Item::new(build, function, root, figures(columns, &ledgers), move || audited(function, root)))
    });
    let (headings, items) = (headings(columns, ["Taken off", "Taken off at calls"]), worst_first(items));
    let figures_of = &|column: &Column<'_>| figures(columns, &column.variable.counts().ledgers());
    let lists = Cause::ALL.map(|cause| findings_of(cause, build, root, has_code)).into();
    Contents { lists, ..Contents::new(Kind::Audit, build, headings, items, figures_of) }.explorer(sources)
}

/// The list of one cause's findings. Its columns add up to that cause's row in the summary.
fn findings_of<'a>(cause: Cause, build: &'a Build, root: &'a Root, has_code: bool) -> List<'a> {
    const COLUMNS: [FigureColumn<Finding>; 2] = [
        FigureColumn("Bytes", Unit::Count, |it| Figure::Count(it.bytes_taken_off())),
        FigureColumn("At calls", Unit::Count, |it| Figure::Count(it.calls)),
    ];
    let columns: &[FigureColumn<Finding>] = if has_code { &COLUMNS } else { &COLUMNS[..1] };
    let mut findings = Vec::new();
    for function in &build.functions {
        findings.extend(function.findings.iter().filter(|it| it.cause == cause).map(|finding| (function, finding)));
    }
    findings.sort_by_key(|(_, finding)| Reverse((finding.bytes_taken_off(), finding.calls)));
    let label = Label {
        name: cause.name(),
        title: cause.name().into(),
        noun: "finding",
        column: "",
        headings: headings(columns, ["Bytes", "At calls"]),
    };
    let entry = |&(function, finding): &(&SourceFunction, &Finding)| Entry {
        remark: format!("From {:#x}: {}", finding.address, printable(&finding.evidence)),
        ..Entry::new(target_of(root, function, finding), root.relative(&finding.file), finding.line)
    };
    List::new(label, findings, move |(_, finding)| figures(columns, finding), entry)
}

/// The function's listing, with a remark for each finding at the line where it starts, the largest first. Findings that
/// would read the same share one remark.
fn audited<'a>(function: &'a SourceFunction, root: &Root) -> Listing<'a> {
    let mut alike: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in &function.findings {
        let Some(variable) = variable_of(function, finding) else { continue };
        let key = (variable.id.index(), &finding.file, finding.line, finding.cause, &finding.evidence);
        alike.entry(key).or_default().push(finding);
    }
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_cached_key(|(_, same)| Reverse(same.iter().map(|it| it.bytes).sum::<u64>()));

    let mut listing = Listing::of(function);
    let mut told = BTreeSet::new();
    for ((position, file, own_line, cause, _), same) in alike {
        let (line, place) = match line_in_listing(function, same[0]) {
            Some(line) => (line, String::new()),
            None => (function.line, format!("at {}:{own_line}, ", root.relative(file))),
        };
        told.insert((position, line, cause));
        listing.columns[position].flag(line, Marker::Junk);
        listing.columns[position].remarks.push(Remark::new(line, place + &in_words(&same)));
    }
    // A finding can run on into later lines. Those have its cause but no remark yet, so they get a short one.
    for (position, column) in listing.columns.iter_mut().enumerate() {
        for &(line, mark) in &column.marks {
            if let Some(cause) = mark.cause
                && !told.contains(&(position, line, cause))
            {
                column.remarks.push(Remark::new(line, cause.meaning().into()));
            }
        }
    }
    listing
}

fn in_words(same: &[&Finding]) -> String {
    let amount = amount(same.iter().map(|it| it.bytes).sum(), same.iter().map(|it| it.calls).sum());
    let addresses: Vec<String> = same.iter().take(ADDRESSES_NAMED).map(|it| format!("{:#x}", it.address)).collect();
    let more = match same.len() - addresses.len() {
        0 => String::new(),
        more => format!(" and {} more", grouped(more as u64)),
    };
    format!("{}, for {amount} from {}{more}: {}", same[0].cause.meaning(), addresses.join(", "), same[0].evidence)
}
