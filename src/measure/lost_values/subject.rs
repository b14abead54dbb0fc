//! One variable instance whose value is sought, with its scope split into usable locations and gaps.
//!
//! An *instance* is one copy of a variable, such as that of one inlined call. A location is *usable* unless the audit,
//! which checks it against the machine code, finds a *flaw* in it. A *gap* is a part of the scope that has no usable
//! location.

use crate::audit::Flaw;
use crate::dwarf::{Body, Entry, Program, Variable};
use crate::measure::coverage::{Coverage, LocationRange};
use crate::model::{Cause, Span, spans};

pub struct Subject<'p> {
    pub variable: Variable<'p>,
    /// The entry that has its location.
    pub holder: Entry<'p>,
    /// Its size, if that is one which a register can hold. Values of other sizes are not followed.
    pub bytes: Option<u8>,
    /// The locations that the audit finds no flaw in, by address.
    pub usable: Vec<LocationRange<'p>>,
    /// The rest of its scope, as a set of addresses.
    pub gaps: Vec<Span>,
    /// What the audit has found wrong with its locations, by address.
    pub flaws: Vec<Flaw>,
    /// The parts of the gaps in which the compiler gives a location, and the audit finds a flaw in it.
    pub flawed: Vec<Span>,
    /// The parts of `flawed` in which a debugger would show a wrong value.
    pub junk: Vec<Span>,
    /// The parts of `junk` in which a call has overwritten the register, by address. Each is paired with the start
    /// address of the compiler's range that holds it, since the compiler means one value throughout a range.
    pub clobbered: Vec<(Span, u64)>,
}

impl<'p> Subject<'p> {
    /// `coverage` has read and judged the variable. Returns None if it has no gaps, or no location at all from which
    /// a value could be followed.
    pub fn new(
        program: &'p Program<'p>,
        body: &Body<'p>,
        variable: &Variable<'p>,
        coverage: &Coverage<'p>,
    ) -> Option<Self> {
        let holder = variable.location?;
        let covered: u64 = coverage.ranges.iter().map(|range| range.span.length()).sum();
        if covered == 0 || (covered == body.scope_bytes_of(variable) && coverage.flaws.is_empty()) {
            return None;
        }
        let flaws_where = |test: fn(Cause) -> bool| {
            let mut found = coverage.flaws.iter().filter(|flaw| test(flaw.cause())).map(|flaw| flaw.span).collect();
            spans::normalize(&mut found);
            found
        };
        let flawed: Vec<Span> = flaws_where(|_| true);
        let (mut usable, mut clobbered) = (Vec::new(), Vec::new());
        let overwritten = flaws_where(|cause| cause == Cause::ClobberedByCall);
        for range in &coverage.ranges {
            usable.extend(spans::outside(&flawed, range.span).map(|span| LocationRange { span, ..*range }));
            clobbered.extend(spans::within(&overwritten, range.span).map(|span| (span, range.span.start)));
        }
        let mut located = usable.iter().map(|range| range.span).collect();
        spans::normalize(&mut located);
        let gaps = body.scope_of(variable).iter().flat_map(|&span| spans::outside(&located, span)).collect();

        let bits = program.type_of(variable.entry).and_then(|of| program.types_for(variable.entry).size_in_bits(of));
        let bytes = bits.filter(|bits| [8, 16, 32, 64].contains(bits)).map(|bits| (bits / 8) as u8);
        let junk = flaws_where(Cause::shows_junk);
        Some(Self {
            variable: *variable,
            holder,
            bytes,
            usable,
            gaps,
            flaws: coverage.flaws.clone(),
            flawed,
            junk,
            clobbered,
        })
    }

    pub fn usable_at(&self, address: u64) -> Option<&LocationRange<'p>> {
        spans::item_at(&self.usable, |range| range.span, address)
    }

    /// If a call has overwritten the location at this address, returns the start of the compiler's range there.
    pub fn clobbered_range_at(&self, address: u64) -> Option<u64> {
        spans::item_at(&self.clobbered, |&(span, _)| span, address).map(|&(_, range_start)| range_start)
    }
}
