//! Where a variable has no usable location, how often its value is still in a register or a stack slot. A compiler
//! could give a location there just by tracking values better, unless the source assigns the variable again.

use std::sync::{Mutex, PoisonError};

use crate::input::{Image, Member, Search};
use crate::measure::describe::{describe_frame, describe_variable};
use crate::measure::lost_values::{AuditedFunction, Subject, last_known};
use crate::measure::{Hooks, Request, measure_image};
use crate::model::{Detail, Measure, Ratio, SourceFunction, SourceVariable, spans};

/// Of the bytes in which the wanted variable has no usable location, the share in which its last known value is in a
/// register or a stack slot. None if it has no known value to follow, or the object's code cannot be followed.
pub fn share_in_machine(
    object: &Member,
    is_wanted: impl Fn(&SourceFunction, &SourceVariable) -> bool + Sync,
) -> Option<Ratio> {
    let share = Mutex::new(None);
    let add = |&AuditedFunction { program, body, audit, subjects, .. }: &AuditedFunction<'_, '_>| {
        let is_instance = |subject: &&Subject<'_>| {
            let function = describe_frame(program, body, subject.variable.frame);
            is_wanted(&function, &describe_variable(program, subject.variable.entry, &function.file))
        };
        let instances = Vec::from_iter(subjects.iter().filter(|it| it.bytes.is_some()).filter(is_instance));
        if !instances.is_empty()
            && let Some(places) = audit.places()
        {
            let found = last_known(body, &places, &instances).locations;
            let in_machine = found.iter().flatten().map(|found| found.span.length()).sum();
            let lost = instances.iter().map(|subject| spans::length(&subject.gaps)).sum();
            let mut share = share.lock().unwrap_or_else(PoisonError::into_inner);
            *share.get_or_insert_default() += Ratio::new(in_machine, lost);
        }
        Ok(())
    };
    let image = Image::load(object, &Search::default()).ok()?;
    let request = Request { measure: Measure::Usable, ..Detail::Units.into() };
    measure_image(&image, request, Hooks { inspect: Some(&add), ..Hooks::default() }).ok()?;
    share.into_inner().unwrap_or_else(PoisonError::into_inner)
}
