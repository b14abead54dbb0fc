//! Where in its scope a variable can be shown. This is the one definition of "covered".

use std::collections::BTreeSet;

use gimli::constants as dw;

use super::wholeness::Wholeness;
use crate::audit::{Claim, Flaw, FunctionAudit};
use crate::dwarf::{Damage, Entry, Program, Shape, Value, Variable, steps_over};
use crate::model::{Counts, Ledgers, LocationKind, Oddities, Span, add, spans};

/// Addresses over which one expression describes the variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocationRange<'p> {
    pub span: Span,
    pub kind: LocationKind,
    /// Whether some of the variable's data has no location.
    pub is_partial: bool,
    /// Empty for a constant given by `DW_AT_const_value`.
    pub expression: &'p [u8],
}

/// Refilled for each variable.
pub struct Coverage<'p> {
    program: &'p Program<'p>,
    /// Sorted, disjoint, and within the scope.
    pub ranges: Vec<LocationRange<'p>>,
    pub scope_bytes: u64,
    /// False if the measure leaves the variable out, as a backtrace does one whose scope has no call.
    pub is_counted: bool,
    /// Whether `drop_untracked_registers` has taken anything away.
    pub is_untracked: bool,
    /// By address. Only `judge` fills it.
    pub flaws: Vec<Flaw>,
    pub ledgers: Option<Ledgers>,
    pub oddities: Oddities,
    /// The entries of the variable's location list, before they are clipped to its scope.
    listed: Vec<LocationRange<'p>>,
    located_bits: Vec<Span>,
    wholeness: Wholeness<'p>,
    steps: u64,
}

impl<'p> Coverage<'p> {
    pub fn new(program: &'p Program<'p>) -> Self {
        Self {
            program,
            ranges: Vec::new(),
            scope_bytes: 0,
            is_counted: true,
            is_untracked: false,
            flaws: Vec::new(),
            ledgers: None,
            oddities: Oddities::default(),
            listed: Vec::new(),
            located_bits: Vec::new(),
            wholeness: Wholeness::new(program),
            steps: 0,
        }
    }

    #[inline]
    pub fn read(&mut self, variable: &Variable<'p>, scope: &[Span]) -> Result<(), Damage> {
        self.listed.clear();
        self.ranges.clear();
        self.is_untracked = false;
        let Some(holder) = variable.location else { return Ok(()) };
        let mut fallback = None;
        match holder.get(dw::DW_AT_location) {
            None => {
                fallback = Some(LocationRange {
                    span: Span::EVERYWHERE,
                    kind: LocationKind::Constant,
                    is_partial: false,
                    expression: &[],
                })
            }
            Some(Value::Block(expression)) if self.program.is_discarded_data(holder, expression) => {}
            Some(Value::Block(expression)) if !self.program.has_replaced_list(holder) => {
                fallback = self.range(holder, Span::EVERYWHERE, expression)
            }
            Some(list) => fallback = self.read_list(holder, list, variable.function_start)?,
        }
        resolve(&mut self.listed, fallback, scope, &mut self.ranges);
        self.steps += self.ranges.len() as u64;
        if self.steps < 1 << 16 { Ok(()) } else { self.program.spend(std::mem::take(&mut self.steps)) }
    }

    /// For a function that GCC did not track. There a register only holds the variable at some unknown point.
    pub fn drop_untracked_registers(&mut self) {
        self.is_untracked = self.ranges.iter().any(|range| range.kind.is_registers());
        self.ranges.retain(|range| !range.kind.is_registers());
    }

    /// Fills `listed` from a location list, and returns its default entry.
    #[inline]
    fn read_list(
        &mut self,
        holder: Entry<'p>,
        list: Value<'p>,
        function_start: u64,
    ) -> Result<Option<LocationRange<'p>>, Damage> {
        let mut default = None;
        let mut work = 0;
        // GCC gives a value's location on entry as an empty range at the function's start. gdb uses the first such
        // entry there, so it is counted as covering one byte.
        let mut has_entry_location = false;
        let entries = self.program.each_location(holder, list, |span, expression| {
            work += expression.len();
            match span {
                None => default = self.range(holder, Span::EVERYWHERE, expression),
                Some(span) if span.start == function_start && span.end == function_start => {
                    if !has_entry_location && self.listed.iter().all(|listed| listed.span.start != function_start) {
                        let on_entry = self.range(holder, Span::sized(function_start, 1), expression);
                        if let Some(range) = on_entry {
                            has_entry_location = true;
                            self.listed.push(range);
                        }
                    }
                    work += self.listed.len();
                }
                Some(span) if span.is_empty() => self.oddities.reversed_ranges += u64::from(span.end < span.start),
                Some(mut span) => {
                    if has_entry_location && span.start == function_start {
                        span.start += 1;
                    }
                    // An entry without a location is kept as a hole, since it stops a default entry from applying.
                    let listed = self.range(holder, span, expression).unwrap_or(LocationRange { span, ..HOLE });
                    if !span.is_empty() {
                        self.listed.push(listed);
                    }
                }
            }
        })?;
        self.steps += entries + steps_over(work);
        Ok(default)
    }

    #[inline]
    fn range(&mut self, holder: Entry<'p>, span: Span, expression: &'p [u8]) -> Option<LocationRange<'p>> {
        let (kind, is_partial) = match holder.unit.shape(expression, &mut self.located_bits) {
            Shape::Whole(kind) => (kind, false),
            Shape::Value { kind, bits } => (kind, self.wholeness.is_value_short(holder, expression, kind, bits)),
            Shape::Pieces { kind, has_holes } => {
                (kind, self.wholeness.lacks_data(holder, expression, &mut self.located_bits).unwrap_or(has_holes))
            }
            Shape::Nothing => return None,
            Shape::Undecodable => {
                self.oddities.undecodable_expressions += 1;
                return None;
            }
        };
        Some(LocationRange { span, kind, is_partial, expression })
    }

    /// Finds the flaws of the variable that was last read.
    pub fn judge(&mut self, audit: &mut FunctionAudit<'_, 'p>, variable: &Variable<'p>) {
        let claims = self.ranges.iter().map(|&LocationRange { span, expression, .. }| {
            let entry = self.listed.get(self.listed.partition_point(|it| it.span.end <= span.start));
            let listed_end = entry.filter(|it| it.span.start <= span.start).map_or(u64::MAX, |it| it.span.end);
            Claim { span, listed_end, expression }
        });
        audit.judge(variable, claims, &mut self.flaws);
    }

    pub fn flaw_at(&self, address: u64) -> Option<&Flaw> {
        spans::item_at(&self.flaws, |flaw| flaw.span, address)
    }

    /// Counts the variable that was last read.
    #[inline]
    pub fn add_to(&self, counts: &mut Counts, variable: &Variable<'_>) {
        if !self.is_counted {
            return;
        }
        if let Some(ledgers) = &self.ledgers {
            **counts.audit.get_or_insert_default() += ledgers;
        }
        let mut covered = 0;
        for range in &self.ranges {
            let bytes = range.span.length();
            covered += bytes;
            add(&mut counts.by_kind[range.kind as usize], bytes);
            add(&mut counts.partial_bytes, if range.is_partial { bytes } else { 0 });
        }
        add(&mut counts.scope_bytes, self.scope_bytes);
        counts.omitted += u64::from(variable.is_omitted);
        counts.histogram[Counts::bucket(covered, self.scope_bytes)] += 1;
    }

    pub fn at(&self, address: u64) -> Option<&LocationRange<'p>> {
        spans::item_at(&self.ranges, |range| range.span, address)
    }
}

/// A list entry that says the variable has no location. No real constant is partial and has no expression.
const HOLE: LocationRange<'static> =
    LocationRange { span: Span::EVERYWHERE, kind: LocationKind::Constant, is_partial: true, expression: &[] };

impl LocationRange<'_> {
    fn is_hole(&self) -> bool {
        self.is_partial && self.expression.is_empty()
    }

    /// Where entries overlap, the one with the least rank serves a debugger best.
    fn rank(&self) -> (bool, bool, bool, LocationKind) {
        (self.is_hole(), self.kind == LocationKind::EntryValue, self.is_partial, self.kind)
    }
}

/// Gives each address in `scope` its best listed entry, or else the fallback.
#[inline]
fn resolve<'p>(
    listed: &mut Vec<LocationRange<'p>>,
    fallback: Option<LocationRange<'p>>,
    scope: &[Span],
    out: &mut Vec<LocationRange<'p>>,
) {
    if !listed.is_sorted_by(|a, b| a.span.end <= b.span.start) {
        listed.sort_by_key(|range| range.span);
        if !listed.is_sorted_by(|a, b| a.span.end <= b.span.start) {
            *listed = without_overlaps(listed);
        }
    }
    let mut emit = |range: &LocationRange<'p>, span| {
        out.extend(spans::within(scope, span).map(|span| LocationRange { span, ..*range }))
    };
    // The addresses below this have been dealt with.
    let mut done = 0;
    for range in listed.iter() {
        if let Some(fallback) = &fallback {
            emit(fallback, Span { start: done, end: range.span.start });
        }
        if !range.is_hole() {
            emit(range, range.span);
        }
        done = range.span.end;
    }
    if let Some(fallback) = &fallback {
        emit(fallback, Span { start: done, end: u64::MAX });
    }
}

/// Sweeps over the starts and ends of the entries, and gives each span between two the best entry that is open.
fn without_overlaps<'p>(listed: &[LocationRange<'p>]) -> Vec<LocationRange<'p>> {
    let edges = listed.iter().enumerate().flat_map(|(index, it)| [(it.span.start, index), (it.span.end, index)]);
    let mut edges: Vec<(u64, usize)> = edges.collect();
    edges.sort_unstable();
    let mut active = BTreeSet::new();
    let mut disjoint = Vec::new();
    for pair in edges.windows(2) {
        let ((start, index), (end, _)) = (pair[0], pair[1]);
        let key = (listed[index].rank(), index);
        // An entry's first edge opens it, and its second closes it.
        if !active.remove(&key) {
            active.insert(key);
        }
        if start < end
            && let Some(&(_, best)) = active.first()
        {
            disjoint.push(LocationRange { span: Span { start, end }, ..listed[best] });
        }
    }
    disjoint
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::{addresses, any_span, seeded};

    fn any_range() -> impl Strategy<Value = LocationRange<'static>> {
        let span = any_span().prop_filter("not empty", |span| !span.is_empty());
        (span, 0..8usize, any::<bool>()).prop_map(|(span, kind, is_partial)| match LocationKind::ALL.get(kind) {
            Some(&(kind, ..)) => LocationRange { span, kind, is_partial, expression: b"x" },
            None => LocationRange { span, ..HOLE },
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_address_in_scope_gets_its_best_entry_once(
            listed in prop::collection::vec(any_range(), 0..7),
            fallback in prop::option::of(any_range().prop_filter("located", |it| !it.is_hole())),
            mut scope in prop::collection::vec(any_span(), 0..5),
        ) {
            spans::normalize(&mut scope);
            let mut out = Vec::new();
            resolve(&mut listed.clone(), fallback, &scope, &mut out);

            prop_assert!(out.is_sorted_by(|a, b| a.span.end <= b.span.start));
            prop_assert!(out.iter().map(|it| it.span.length()).sum::<u64>() <= spans::length(&scope));
            let in_scope = addresses(&scope);
            for address in 0..61 {
                let holds = |it: &&LocationRange<'_>| (it.span.start..it.span.end).contains(&address);
                let best = listed.iter().filter(holds).min_by_key(|it| it.rank()).or(fallback.as_ref());
                let expected = best.filter(|it| !it.is_hole() && in_scope.contains(&address));
                prop_assert_eq!(out.iter().find(holds).map(LocationRange::rank), expected.map(LocationRange::rank));
            }
        }
    }
}
