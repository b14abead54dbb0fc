//! Where in its scope a variable can be shown. This is the one definition of "covered".

use std::collections::BTreeSet;

use gimli::constants as dw;

use super::wholeness::Wholeness;
use crate::audit::{Claim, Flaw, FunctionAudit};
use crate::dwarf::{Damage, Entry, Program, Shape, Value, Variable, steps_over};
use crate::model::{Counts, Ledgers, LocationKind, Oddities, Span, add, spans};

/// Addresses over which one expression describes the variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch<'p> {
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
    pub stretches: Vec<Stretch<'p>>,
    pub scope_bytes: u64,
    /// False if the measure never looks at the variable's scope.
    pub is_counted: bool,
    /// By address. Only `judge` fills it.
    pub flaws: Vec<Flaw>,
    pub ledgers: Option<Ledgers>,
    pub oddities: Oddities,
    listed: Vec<Stretch<'p>>,
    located_bits: Vec<Span>,
    wholeness: Wholeness<'p>,
    steps: u64,
}

impl<'p> Coverage<'p> {
    pub fn new(program: &'p Program<'p>) -> Self {
        Self {
            program,
            stretches: Vec::new(),
            scope_bytes: 0,
            is_counted: true,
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
        self.stretches.clear();
        let Some(holder) = variable.location else { return Ok(()) };
        let mut fallback = None;
        match holder.get(dw::DW_AT_location) {
            None => {
                fallback = Some(Stretch {
                    span: Span::EVERYWHERE,
                    kind: LocationKind::Constant,
                    is_partial: false,
                    expression: &[],
                })
            }
            Some(Value::Block(expression)) if self.program.is_discarded_data(holder, expression) => {}
            Some(Value::Block(expression)) => fallback = self.stretch(holder, Span::EVERYWHERE, expression),
            Some(list) => {
                let mut bytes = 0;
                let first_byte = Span::sized(variable.function_start, 1);
                let mut is_first_byte_taken = false;
                self.steps += holder.unit.each_location(list, |span, expression| {
                    bytes += expression.len();
                    match span {
                        None => fallback = self.stretch(holder, Span::EVERYWHERE, expression),
                        // GCC's way to say where a value is on entry. gdb takes the first that it finds.
                        Some(span) if span.start == first_byte.start && span.end == span.start => {
                            if !is_first_byte_taken && self.listed.iter().all(|it| it.span.start != span.start) {
                                let stretch = self.stretch(holder, first_byte, expression);
                                is_first_byte_taken = stretch.is_some();
                                self.listed.extend(stretch);
                            }
                            bytes += self.listed.len();
                        }
                        Some(span) if span.is_empty() => {
                            self.oddities.reversed_ranges += u64::from(span.end < span.start)
                        }
                        Some(mut span) => {
                            span.start += u64::from(is_first_byte_taken && span.start == first_byte.start);
                            let stretch = self.stretch(holder, span, expression);
                            // Even an entry that covers nothing keeps a default entry from applying.
                            self.listed.extend((!span.is_empty()).then(|| stretch.unwrap_or(Stretch { span, ..HOLE })));
                        }
                    }
                })? + steps_over(bytes);
            }
        }
        resolve(&mut self.listed, fallback, scope, &mut self.stretches);
        self.steps += self.stretches.len() as u64;
        if self.steps < 1 << 16 { Ok(()) } else { self.program.spend(std::mem::take(&mut self.steps)) }
    }

    #[inline]
    fn stretch(&mut self, holder: Entry<'p>, span: Span, expression: &'p [u8]) -> Option<Stretch<'p>> {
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
        Some(Stretch { span, kind, is_partial, expression })
    }

    /// Finds the flaws of the variable that was last read.
    pub fn judge(&mut self, audit: &mut FunctionAudit<'_, 'p>, variable: &Variable<'p>) {
        let claims = self.stretches.iter().map(|&Stretch { span, expression, .. }| {
            let entry = self.listed.get(self.listed.partition_point(|it| it.span.end <= span.start));
            let listed_end = entry.filter(|it| it.span.start <= span.start).map_or(u64::MAX, |it| it.span.end);
            Claim { span, listed_end, expression }
        });
        audit.judge(variable, claims, &mut self.flaws);
    }

    pub fn flaw_at(&self, address: u64) -> Option<&Flaw> {
        self.flaws
            .get(self.flaws.partition_point(|flaw| flaw.span.end <= address))
            .filter(|it| it.span.start <= address)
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
        for stretch in &self.stretches {
            let bytes = stretch.span.length();
            covered += bytes;
            add(&mut counts.by_kind[stretch.kind as usize], bytes);
            add(&mut counts.partial_bytes, if stretch.is_partial { bytes } else { 0 });
        }
        add(&mut counts.scope_bytes, self.scope_bytes);
        counts.omitted += u64::from(variable.is_omitted);
        counts.histogram[Counts::bucket(covered, self.scope_bytes)] += 1;
    }

    pub fn at(&self, address: u64) -> Option<&Stretch<'p>> {
        let index = self.stretches.partition_point(|stretch| stretch.span.end <= address);
        self.stretches.get(index).filter(|stretch| stretch.span.start <= address)
    }
}

/// A list entry that says the variable has no location. No real constant is partial and has no expression.
const HOLE: Stretch<'static> =
    Stretch { span: Span::EVERYWHERE, kind: LocationKind::Constant, is_partial: true, expression: &[] };

impl Stretch<'_> {
    fn is_hole(&self) -> bool {
        self.is_partial && self.expression.is_empty()
    }

    /// Where entries overlap, a debugger is best served by the least.
    fn rank(&self) -> (bool, bool, bool, LocationKind) {
        (self.is_hole(), self.kind == LocationKind::EntryValue, self.is_partial, self.kind)
    }
}

/// Gives each address in `scope` its best listed entry, or else the fallback.
#[inline]
fn resolve<'p>(
    listed: &mut Vec<Stretch<'p>>,
    fallback: Option<Stretch<'p>>,
    scope: &[Span],
    out: &mut Vec<Stretch<'p>>,
) {
    if !listed.is_sorted_by(|a, b| a.span.end <= b.span.start) {
        listed.sort_by_key(|stretch| stretch.span);
        if !listed.is_sorted_by(|a, b| a.span.end <= b.span.start) {
            *listed = without_overlaps(listed);
        }
    }
    let mut emit =
        |stretch: &Stretch<'p>, span| out.extend(spans::within(scope, span).map(|span| Stretch { span, ..*stretch }));
    let mut done = 0;
    for stretch in listed.iter() {
        if let Some(fallback) = &fallback {
            emit(fallback, Span { start: done, end: stretch.span.start });
        }
        if !stretch.is_hole() {
            emit(stretch, stretch.span);
        }
        done = stretch.span.end;
    }
    if let Some(fallback) = &fallback {
        emit(fallback, Span { start: done, end: u64::MAX });
    }
}

fn without_overlaps<'p>(listed: &[Stretch<'p>]) -> Vec<Stretch<'p>> {
    let edges = listed.iter().enumerate().flat_map(|(index, it)| [(it.span.start, index), (it.span.end, index)]);
    let mut edges: Vec<(u64, usize)> = edges.collect();
    edges.sort_unstable();
    let mut active = BTreeSet::new();
    let mut disjoint = Vec::new();
    for pair in edges.windows(2) {
        let ((start, index), (end, _)) = (pair[0], pair[1]);
        let key = (listed[index].rank(), index);
        if !active.remove(&key) {
            active.insert(key);
        }
        if let Some(&(_, best)) = active.first().filter(|_| start < end) {
            disjoint.push(Stretch { span: Span { start, end }, ..listed[best] });
        }
    }
    disjoint
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::{addresses, any_span, seeded};

    fn any_stretch() -> impl Strategy<Value = Stretch<'static>> {
        let span = any_span().prop_filter("not empty", |span| !span.is_empty());
        (span, 0..8usize, any::<bool>()).prop_map(|(span, kind, is_partial)| match LocationKind::ALL.get(kind) {
            Some(&(kind, ..)) => Stretch { span, kind, is_partial, expression: b"x" },
            None => Stretch { span, ..HOLE },
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_address_in_scope_gets_its_best_entry_once(
            listed in prop::collection::vec(any_stretch(), 0..7),
            fallback in prop::option::of(any_stretch().prop_filter("located", |it| !it.is_hole())),
            mut scope in prop::collection::vec(any_span(), 0..5),
        ) {
            spans::normalize(&mut scope);
            let mut out = Vec::new();
            resolve(&mut listed.clone(), fallback, &scope, &mut out);

            prop_assert!(out.is_sorted_by(|a, b| a.span.end <= b.span.start));
            prop_assert!(out.iter().map(|it| it.span.length()).sum::<u64>() <= spans::length(&scope));
            let in_scope = addresses(&scope);
            for address in 0..61 {
                let holds = |it: &&Stretch<'_>| (it.span.start..it.span.end).contains(&address);
                let best = listed.iter().filter(holds).min_by_key(|it| it.rank()).or(fallback.as_ref());
                let expected = best.filter(|it| !it.is_hole() && in_scope.contains(&address));
                prop_assert_eq!(out.iter().find(holds).map(Stretch::rank), expected.map(Stretch::rank));
            }
        }
    }
}
