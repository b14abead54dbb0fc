//! Finding a variable's value in a register or stack slot, at addresses where the variable has no usable location.
//!
//! Such addresses are the variable's *gaps*, and a variable that has some is a [`Subject`]. The audit and `explain`
//! report what is found here, and `repair` writes it.

mod subject;
mod tracer;

pub use self::subject::Subject;
pub use self::tracer::{Followed, Found, Ground, Statement, Traced, Tracer};
use crate::audit::{FunctionAudit, Places, Recipe};
use crate::dwarf::{Body, Damage, Program, Row, steps_over};
use crate::model::{Cause, Span, spans};

/// A function that has just been measured and audited.
pub struct AuditedFunction<'a, 'p> {
    pub program: &'p Program<'p>,
    pub body: &'a Body<'p>,
    pub audit: &'a FunctionAudit<'a, 'p>,
    /// The rows of its unit, by address, if the measurement keeps lines.
    pub rows: &'a [Row],
    /// Its variables that have a location somewhere, and lack a usable one elsewhere.
    pub subjects: &'a [Subject<'p>],
}

/// Finds, throughout each subject's gaps, the place that still holds the last value it is known to have had.
pub fn last_known<'p>(body: &Body<'p>, places: &Places<'_>, subjects: &[&Subject<'p>]) -> Traced {
    let followed: Vec<_> =
        subjects.iter().map(|subject| Followed { subject, ground: Some(Ground::LastKnown) }).collect();
    Tracer::new(body, places, &[]).trace(&followed)
}

/// How to read the subject's last known value at this address, if that is in a gap and the value is still there.
pub fn last_known_at<'p>(
    body: &Body<'p>,
    audit: &FunctionAudit<'_, 'p>,
    subject: &Subject<'p>,
    address: u64,
) -> Option<Recipe> {
    if !spans::contains(&subject.gaps, address) {
        return None;
    }
    let places = audit.places()?;
    let found = last_known(body, &places, &[subject]).locations.pop()?;
    let here = spans::item_at(&found, |found| found.span, address)?;
    places.recipe(here.placed, subject.bytes?, address)
}

impl AuditedFunction<'_, '_> {
    /// For each subject, the set of addresses at which it has no usable location and its last known value is still in
    /// the machine. None for a subject that is not followed.
    ///
    /// A variable whose only flaws are in its stack slot is not followed. It has lost no value: nothing has stored
    /// one yet, or its frame does not exist.
    pub fn in_machine(&self) -> Result<Vec<Option<Vec<Span>>>, Damage> {
        let is_followed = |subject: &Subject<'_>| {
            let has_lost_value =
                subject.flaws.iter().any(|it| !matches!(it.cause(), Cause::Unwritten | Cause::NoFrame));
            subject.bytes.is_some() && has_lost_value
        };
        let mut in_machine = vec![None; self.subjects.len()];
        let (indices, followed): (Vec<usize>, Vec<&Subject<'_>>) =
            self.subjects.iter().enumerate().filter(|(_, subject)| is_followed(subject)).unzip();
        if followed.is_empty() {
            return Ok(in_machine);
        }
        let Some(places) = self.audit.places() else { return Ok(in_machine) };
        let traced = last_known(self.body, &places, &followed);
        self.program.spend(steps_over(traced.steps))?;
        for (index, found) in indices.into_iter().zip(traced.locations) {
            let mut addresses = found.iter().map(|found| found.span).collect();
            spans::normalize(&mut addresses);
            in_machine[index] = Some(addresses);
        }
        Ok(in_machine)
    }
}
