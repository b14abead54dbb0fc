//! Cutting a variable's scope and locations down to what a measure counts.

use super::Request;
use super::coverage::{Coverage, LocationRange};
use crate::audit::{Flaw, FunctionAudit};
use crate::dwarf::{Body, Row, steps_over};
use crate::model::{Ledger, Ledgers, LocationKind, Measure, Span, add, spans};

#[derive(Default)]
pub struct Trim<'p> {
    /// Empty between calls. It is a field only so that its allocation is reused.
    kept: Vec<LocationRange<'p>>,
}

impl<'p> Trim<'p> {
    /// Trims what `coverage` has just read and judged to the request's measure.
    pub fn apply(
        &mut self,
        request: Request,
        audit: &mut FunctionAudit<'_, 'p>,
        scope: &[Span],
        coverage: &mut Coverage<'p>,
    ) {
        coverage.ledgers = request.keeps_findings.then(|| ledgers(audit, scope, coverage));
        if request.measure == Measure::Located {
            return;
        }
        let is_backtrace = request.measure == Measure::Backtrace;
        let unusable = unusable(&coverage.flaws, is_backtrace || !request.counts_junk_at_calls);
        for range in &coverage.ranges {
            let part = |span| LocationRange { span, ..*range };
            for span in spans::outside(&unusable, range.span) {
                if is_backtrace {
                    self.kept.extend(audit.calls_in(span).iter().map(|call| part(Span::sized(call.last_byte, 1))));
                } else {
                    self.kept.push(part(span));
                }
            }
        }
        audit.steps += steps_over(self.kept.len());
        coverage.ranges.clear();
        coverage.ranges.append(&mut self.kept);
        if is_backtrace {
            coverage.scope_bytes = calls_in(audit, scope.iter().copied());
            coverage.is_counted = coverage.scope_bytes > 0;
        }
    }
}

/// The set of addresses at which these flaws make the location unusable.
fn unusable(flaws: &[Flaw], is_backtrace: bool) -> Vec<Span> {
    let mut spans = flaws.iter().filter(|it| is_backtrace || !it.is_only_in_backtrace()).map(|it| it.span).collect();
    spans::normalize(&mut spans);
    spans
}

fn ledgers(audit: &FunctionAudit<'_, '_>, scope: &[Span], coverage: &Coverage<'_>) -> Ledgers {
    // Most scopes are of small inlined functions, and have no call.
    let calls = calls_in(audit, scope.iter().copied());
    let ledger = |is_backtrace: bool| {
        let size = |span: Span| if is_backtrace { calls_in(audit, [span]) } else { span.length() };
        let mut ledger = Ledger {
            scope: if is_backtrace { calls } else { spans::length(scope) },
            claimed: coverage.ranges.iter().map(|it| size(it.span)).sum(),
            ..Ledger::default()
        };
        for flaw in coverage.flaws.iter().filter(|it| is_backtrace || !it.is_only_in_backtrace()) {
            add(&mut ledger.taken_off[flaw.cause() as usize], size(flaw.span));
        }
        let unusable = std::cell::LazyCell::new(|| unusable(&coverage.flaws, is_backtrace));
        let entry_values = coverage.ranges.iter().filter(|it| it.kind == LocationKind::EntryValue);
        ledger.depends_on_caller = entry_values.flat_map(|it| spans::outside(&unusable, it.span)).map(size).sum();
        ledger
    };
    Ledgers { usable: ledger(false), backtrace: if calls == 0 { Ledger::default() } else { ledger(true) } }
}

fn calls_in(audit: &FunctionAudit<'_, '_>, spans: impl IntoIterator<Item = Span>) -> u64 {
    spans.into_iter().map(|span| audit.calls_in(span).len() as u64).sum()
}

/// The line table as a backtrace meets it: one statement at the last byte of each call of the function.
pub fn rows_at_calls(audit: &FunctionAudit<'_, '_>, body: &Body<'_>, table: &[Row]) -> Vec<Row> {
    let calls = body.spans(0).iter().flat_map(|&span| audit.calls_in(span));
    let row_at = |address| {
        let row = table[..table.partition_point(|row| row.address <= address)].last()?;
        Some(Row { address, is_statement: true, ..*row })
    };
    calls.filter_map(|call| row_at(call.last_byte)).collect()
}
