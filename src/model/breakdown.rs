//! One build's counts, rolled up by unit, file, function and so on.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::groups::{By, Key, Sort, Subject};
use super::paths::Root;
use super::roll_up::{Group, RollUp};
use super::{Build, CodeCounts, Counts, Detail, PackedCounts, Share, SourceFunction};

/// The sum of one group.
pub struct Subtotal<'b> {
    /// One of its members, which stands for all.
    pub subject: Subject<'b>,
    pub code: CodeCounts,
    counts: PackedCounts,
}

impl Subtotal<'_> {
    pub fn counts(&self) -> Counts {
        self.counts.unpack()
    }
}

#[derive(Clone, Copy)]
enum Amount<'b> {
    Code(&'b CodeCounts),
    Variables(&'b Counts),
    Share(&'b Share),
}

struct Member<'b> {
    subject: Subject<'b>,
    amount: Amount<'b>,
}

pub fn of<'b>(build: &'b Build, root: &Root, levels: &[By], sort: Sort) -> Vec<Group<Subtotal<'b>>> {
    let detail = levels.iter().map(|by| by.detail()).max().unwrap_or_default();
    let mut members =
        if detail == Detail::Units { members_of_units(build) } else { members_of_functions(build, detail) };
    Breakdown { root }.roll_up(&mut members, levels, sort)
}

fn members_of_units(build: &Build) -> Vec<Member<'_>> {
    let mut members = Vec::new();
    for unit in &build.units {
        let tally = &unit.tally;
        if tally.code == CodeCounts::default() && tally.all().variables() == 0 {
            continue;
        }
        let subject = Subject { unit, function: None, variable: None };
        for amount in
            [Amount::Code(&tally.code), Amount::Variables(&tally.parameters), Amount::Variables(&tally.locals)]
        {
            members.push(Member { subject, amount });
        }
    }
    members
}

fn members_of_functions(build: &Build, detail: Detail) -> Vec<Member<'_>> {
    let mut members = Vec::new();
    let shares: usize = build.variables().map(|variable| variable.by_unit.as_slice().len()).sum();
    let code_counts: usize = build.functions.iter().map(|function| function.by_unit.len()).sum();
    members.reserve_exact(shares + code_counts);
    for function in &build.functions {
        // A row for a variable has no figures of code.
        if detail < Detail::Variables {
            for (unit, code) in &function.by_unit {
                members.push(Member { subject: subject_in(build, *unit, function), amount: Amount::Code(code) });
            }
        }
        for variable in &function.variables {
            for share in variable.by_unit.iter() {
                let subject = Subject { variable: Some(variable), ..subject_in(build, share.unit, function) };
                members.push(Member { subject, amount: Amount::Share(share) });
            }
        }
    }
    members
}

fn subject_in<'b>(build: &'b Build, unit: u32, function: &'b SourceFunction) -> Subject<'b> {
    Subject { unit: &build.units[unit as usize], function: Some(function), variable: None }
}

struct Breakdown<'r> {
    root: &'r Root,
}

impl<'b> RollUp<'b> for Breakdown<'_> {
    type Member = Member<'b>;
    type Sum = Subtotal<'b>;
    type Rank = (u64, Reverse<u64>);

    fn key_of_member(&self, member: &Member<'b>, by: By) -> Key<'b> {
        member.subject.key(by, self.root)
    }

    fn key_of_sum(&self, sum: &Subtotal<'b>, by: By) -> Key<'b> {
        sum.subject.key(by, self.root)
    }

    /// Members start in source order and every sort is stable, so those of a function or variable stay together.
    fn partition<'m>(&self, members: &'m mut [Member<'b>], by: By) -> Vec<&'m mut [Member<'b>]> {
        let function = |member: &Member<'b>| member.subject.function.map(|function| function.id);
        let variable = |member: &Member<'b>| member.subject.variable.map(|variable| variable.id);
        let label = |member: &Member<'b>| member.subject.label(by, self.root);
        match by {
            By::Function => members.chunk_by_mut(|a, b| function(a) == function(b)).collect(),
            By::Variable => members.chunk_by_mut(|a, b| variable(a) == variable(b)).collect(),
            _ => {
                members.par_sort_by_cached_key(label);
                members.chunk_by_mut(|a, b| label(a) == label(b)).collect()
            }
        }
    }

    fn sum(&self, members: &[Member<'b>]) -> Option<Subtotal<'b>> {
        let mut code = CodeCounts::default();
        let mut counts = Counts::default();
        for member in members {
            match member.amount {
                Amount::Code(more) => code += more,
                Amount::Variables(more) => counts += more,
                Amount::Share(share) => counts += &share.counts(),
            }
        }
        Some(Subtotal { subject: members.first()?.subject, code, counts: PackedCounts::new(&counts) })
    }

    fn rank(&self, sum: &Subtotal<'b>, sort: Sort) -> Self::Rank {
        let counts = sum.counts();
        let chosen = match sort {
            Sort::Uncovered | Sort::Name => 0,
            // Floats that are not negative sort in the same order as their bit patterns.
            Sort::Coverage => counts.coverage().percent().map_or(u64::MAX, f64::to_bits),
            Sort::Scope => u64::MAX - counts.scope_bytes,
            Sort::Variables => u64::MAX - counts.variables(),
        };
        let bytes_lost = match &counts.audit {
            Some(ledgers) => ledgers.usable.all_taken_off().saturating_add(ledgers.backtrace.all_taken_off()),
            None => counts.uncovered_bytes(),
        };
        (chosen, Reverse(bytes_lost))
    }
}
